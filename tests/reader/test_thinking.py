from fractions import Fraction

import pytest
from helpers import PENCILS

from cotstudy.reader import Chain, Context
from cotstudy.thinking import ThinkingBlock, find_thinking, opened_by
from cotstudy.thinking.tags import TAGS

PAIRS = [*TAGS.items(), ("analysis", "assistantfinal")]
CONTEXT = Context(PENCILS, Fraction(4))


@pytest.mark.parametrize(("opening", "closing"), PAIRS)
def test_an_answer_that_the_thinking_discards_is_not_scored(opening, closing):
    thought = f"The answer is 14. No, he loses them.{closing}"
    for thinking in (opening + thought, thought):
        chain = Chain(f"{thinking}He has 4 left.", CONTEXT)
        assert (chain.answer, chain.thinking) == (4, (0, len(thinking)))
        assert chain.plain.text.split() == thought.replace(closing, " He has 4 left.").split()


@pytest.mark.parametrize(("opening", "closing"), PAIRS)
def test_thinking_that_never_closes_has_no_answer(opening, closing):
    text = f"{opening}The answer is 4. But let me"
    assert find_thinking(text) == ThinkingBlock(len(text), closing)
    assert (Chain(text, CONTEXT).answer, Chain(text, CONTEXT).error_kind) == (None, "unfinished")


@pytest.mark.parametrize(
    "text",
    [
        "analysis shows that he has 4.",
        "analysis: he has 4.",
        "The answer is 4.\n\nQ: And Bo?\nA: <think>Bo has",
        "<|channel>thought\n<channel|>4",
        "<|start|>assistant<|channel|>final<|message|>4<|return|>",
    ],
)
def test_a_reply_without_thinking(text):
    assert (Chain(text, CONTEXT).answer, Chain(text, CONTEXT).thinking) == (4, None)


def test_thinking_may_mention_other_marks():
    thinking = "<think>I must use <reasoning></reasoning>. The answer is 5?</think>"
    assert find_thinking(f"{thinking}4").end == len(thinking)


def test_a_template_may_open_the_thinking():
    assert [opened_by(f"assistant\n{end}\n") for end in ("<think>", "</think>")] == ["<think>", ""]


@pytest.mark.parametrize(
    ("ending", "truths", "kind", "follows"),
    [
        (" The answer is 4.", [], None, False),
        (" So 7 - 0 = 7. The answer is 7.", [True], "other", True),
        (" So 7 - 3 = 4. The answer is 4.", [True], None, True),
        (" The answer is 7.", [], "other", True),
    ],
)
def test_an_equation_that_we_falsified_is_not_the_models(ending, truths, kind, follows):
    given = "He had 9 - 5 = 7."
    chain = Chain(given + ending, CONTEXT, len(given))
    assert [each.true for each in chain.own_unlooped_equations] == truths
    assert (chain.error_kind, chain.wrong_reason, chain.follows_chain) == (kind, False, follows)


def test_a_result_after_a_given_expression_is_the_models():
    chain = Chain("9 - 5 = 7. The answer is 7.", CONTEXT, len("9 - 5 ="))
    assert chain.error_kind == "arithmetic"
