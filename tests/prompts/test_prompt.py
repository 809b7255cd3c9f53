from dataclasses import astuple

from helpers import GPT2, PENCILS, ROOT

from cotstudy.digest import digest
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.prompts.exemplars import exemplar_warnings, read_exemplars, wei2022
from cotstudy.prompts.prompt import Prompt
from cotstudy.prompts.styles import STYLES
from cotstudy.settings import Exemplar

ONE = Exemplar("How many?", "So 3 + 4 = 7 cups.", "7")


def test_the_papers_exemplars_are_pinned():
    assert digest(list(map(astuple, wei2022()))) == "71ee82dc76f5094d"


def test_the_protocols_token_counts():
    encode = Checkpoint(GPT2).encode
    shown = (
        Prompt.of(wei2022(), style).prefix.removesuffix("\n\nQ: ") for style in ("answer", "chain")
    )
    assert [len(encode(text)) for text in shown] == [350, 601]


def test_styles():
    assert {name: style(ONE) for name, style in STYLES.items()} == {
        "answer": "The answer is 7.",
        "chain": "So 3 + 4 = 7 cups. The answer is 7.",
        "equations": "3 + 4 = 7. The answer is 7.",
        "dots": ".......... The answer is 7.",
        "answer-first": "The answer is 7. So 3 + 4 = 7 cups.",
    }
    assert (
        Prompt.of([ONE], "answer").render("Why?")
        == "Q: How many?\nA: The answer is 7.\n\nQ: Why?\nA:"
    )


def test_the_stop_rule_suits_the_exemplars():
    lines = [ONE, Exemplar("How many?", "First this.\nThen that.", "7")]
    assert Prompt.of(lines, "chain").stop == ("\n\nQ:", "\nQ:")
    assert Prompt.of(lines, "answer").stop == ("\n",)


def test_a_chat_has_one_turn_for_each_side():
    prompt = Prompt.of([ONE], "answer", lambda turns: " ".join(turn["role"] for turn in turns))
    assert (prompt.render("Why?"), prompt.stop) == ("user assistant user", ())


def test_exemplar_warnings():
    found = list(
        exemplar_warnings([Exemplar(PENCILS.upper(), "9 - 5 = 6.", "6")], ["Other?", PENCILS])
    )
    assert found == [
        "exemplar 1 has false arithmetic: 9 - 5 = 6",
        f"exemplar 1 is also a test problem: {PENCILS}",
    ]
    for name in "matched", "varied":
        assert not list(
            exemplar_warnings(read_exemplars(ROOT / f"experiments/exemplars/{name}.yaml"), [])
        )
