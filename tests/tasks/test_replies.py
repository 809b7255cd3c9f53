"""What a file says of its replies: their thinking, how they ended and what they cost."""

import pytest

from cotstudy.chains.unopened import opened_unseen

CLOSED, OPENED, PLAIN = "3 + 4 = 7.</think>It is 7.", "<think>3 + 4 = 7.</think>It is 7.", "7"


@pytest.mark.parametrize(
    ("texts", "mark"),
    [
        ([CLOSED] * 3 + [PLAIN], "<think>"),
        ([CLOSED] * 2 + [PLAIN] * 18 + [""] * 50, "<think>"),
        (["Hm.[/THINK]7"] * 2, "[THINK]"),
        ([CLOSED, PLAIN], ""),
        ([CLOSED] * 2 + [PLAIN] * 98, ""),
        ([CLOSED] * 2 + [OPENED] * 8, ""),
        ([], ""),
    ],
)
def test_many_replies_that_only_close_their_thinking_show_the_mark_that_opened_it(texts, mark):
    assert opened_unseen(texts) == mark
