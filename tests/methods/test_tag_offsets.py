"""The offsets of thinking's tags, by which a budget cuts a chain."""

import pytest

from cotstudy.thinking import opening_tag_end, thought_length
from cotstudy.thinking.tags import TAGS


@pytest.mark.parametrize(("opening", "closing"), TAGS.items())
def test_a_mentioned_closing_tag_is_part_of_the_thought(opening, closing):
    thought = f"{opening}Some write [/THINK] or </thought> here."
    assert thought_length(f"{thought}\n{closing}") == len(thought)
    assert thought_length(f"{opening}\n{closing}") is None


@pytest.mark.parametrize("whitespace", ["", " ", "\n\n"])
@pytest.mark.parametrize("tag", ["analysis", "<think>"])
def test_an_opening_tag_may_follow_whitespace(whitespace, tag):
    assert opening_tag_end(f"{whitespace}{tag}We add.") == len(whitespace + tag)
