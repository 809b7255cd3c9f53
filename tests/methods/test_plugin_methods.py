"""What a user's method can do, with a scripted model whose tokens are words."""

import ast
import re
from types import SimpleNamespace

import pytest
from helpers import PENCILS, ROOT, arm_of, write, write_rows

import cotstudy
from cotstudy import StudyError
from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.engines.transcript import Transcript
from cotstudy.experiment.load import load_experiment
from cotstudy.records import Generation
from cotstudy.report.answer import headline_verdicts
from cotstudy.report.explorer import explorer_data
from cotstudy.runner.planning import plan_models
from cotstudy.settings import Options
from cotstudy.tasks.sets import load_problems

EARLY, WAIT, SETTLED = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/ablations.md").read_text(), re.DOTALL
)
THOUGHT = " Sam has 9. He loses 5. So 9 - 5 = 4. Let me check that. Four and five make nine. Good."
TEMPLATE = "{{ messages[-1].content }}{% if enable_thinking is false %} [off]{% endif %} =>"


@pytest.fixture(scope="module")
def model(save_random_model):
    folder = save_random_model(n_positions=8192)
    write(folder / "chat_template.jinja", TEMPLATE)
    return folder


def scripted_text(prompt, tags):
    """What the model would write after this prompt, if nothing stopped it."""
    opening, closing = tags
    begun = prompt.rpartition("=>")[2]
    whole = f"{opening}{THOUGHT}{closing} The answer is 4."
    if begun.endswith("{"):
        return "4}" if "= 4" in begun else "9}"
    if begun.endswith("Wait"):
        return f", is it so? Yes.{closing} The answer is 4."
    if "[off]" in prompt or not whole.startswith(begun):
        return " The answer is 4."
    return whole.removeprefix(begun)


def run(model, code, conditions, tags=("<think>", "</think>"), problems=1, **study):
    """Compare conditions, of which the first is the control. Returns the requests too."""
    requests = []

    def generate(batch):
        for request in batch:
            requests.append(request)
            if request.continuation:
                score = -1 / len(request.prompt + request.continuation) * 40
                yield request, Generation("", "stop", [], [], 0, "", score, True)
                continue
            transcript = Transcript(request)
            words = re.findall(r"\s*\S+", scripted_text(request.prompt, tags))
            for number, word in enumerate(words, start=1):
                transcript.add(word, eos=number == len(words))
                if transcript.stop_reason:
                    break
            yield request, transcript.finish("cpu")

    write("mine.py", code)
    write_rows(
        "p.jsonl", [{"question": f"{PENCILS} {'!' * n}", "answer": 4} for n in range(problems)]
    )
    entries = "".join(
        f"  {name}: {{exemplars: none, {keys}}}\n" for name, keys in conditions.items()
    )
    text = (
        f"plugins: mine.py\nmodels: [{{name: {model}, chat_template: true}}]\nproblems: p.jsonl\n"
    )
    experiment = load_experiment(write("e.yaml", f"{text}conditions:\n{entries}"))
    by_model, failures = plan_models(experiment, load_problems(experiment.problems), Options())
    if failures:
        raise StudyError(failures[0])
    arms = []
    for plan in by_model[0]:
        plan.driver = plan.replay_cache(generation_cache=None)
        list(plan.driver.generate(SimpleNamespace(generate=generate)))
        assert plan.driver.cut_off_count == 0
        arms.append(arm_of("m", plan.condition.name, plan.record()))
    control, *others = conditions
    study = Study("e", arms, control, tuple(others), conditions=experiment.conditions, **study)
    return compare_study(study), requests


def only_result(comparison, condition):
    return comparison.arm("m", condition).results[0]


def cards(comparison):
    return next(explorer_data(comparison)["problems"])["replies"]


FINDING = """
from cotstudy import measure, method

@method
def sure(start):
    reply = yield start.continued()
    return reply.marked(7, 11, "here").finished(confidence=0.3, steps=[{"n": 1}], text="mine")

@measure(scale="share")
def confidence(attempt):
    return attempt.findings.get("confidence")
"""


def test_a_finding_is_stored_measured_and_shown(model):
    comparison, _ = run(model, FINDING, {"c": "method: sure"})
    result = only_result(comparison, "c")
    assert result.values["confidence"] == 0.3
    assert (result.as_dict()["steps"], result.as_dict()["text_finding"]) == ([{"n": 1}], "mine")
    (sample,) = cards(comparison)[0]["samples"]
    assert sample["panels"][:2] == [
        {"note": "confidence: 0.3"},
        {"title": "steps", "headings": ["n"], "rows": [["1"]]},
    ]
    marked = [(p["text"].strip(), p["notes"]) for p in sample["pieces"] if p.get("isMarked")]
    assert marked == [("Sam", ["here"])]


@pytest.mark.parametrize(
    ("ending", "message"),
    [("reply.finished(odd=object())", "'odd' cannot be stored"), ("reply.marked(0, 9999)", "mark")],
)
def test_a_finding_or_mark_that_makes_no_sense_names_its_line(model, ending, message):
    code = FINDING.replace("reply.marked(", f"{ending} # ")
    with pytest.raises(StudyError, match=f"mine.py, line 7: .*{message}"):
        run(model, code, {"c": "method: sure"})


def test_a_limit_that_a_method_sets_above_the_conditions_cuts_nothing_off(model):
    code = (
        "from cotstudy import method\n"
        "@method\ndef longer(start): return (yield start.continued(tokens=6))"
    )
    comparison, _ = run(model, code, {"c": "method: longer, decoding: {max_new_tokens: 3}"})
    result = only_result(comparison, "c")
    assert (result.values["tokens"], result.values["cut_off"]) == (6, False)


def test_the_thinking_of_a_dropped_pass_counts_as_thinking(model):
    code = (
        "from cotstudy import method\n"
        "@method\ndef twice(start):\n"
        "    yield start.continued(sample=1, temperature=1)\n"
        "    return (yield start.continued())"
    )
    comparison, _ = run(model, code, {"plain": "", "twice": "method: twice"})
    once, twice = (only_result(comparison, name).cost for name in ("plain", "twice"))
    assert 0 < once["thinking_tokens"] < once["useful_tokens"]
    assert twice["thinking_tokens"] == 2 * once["thinking_tokens"]
    assert twice["useful_tokens"] == 2 * once["useful_tokens"]


@pytest.mark.slow
def test_side_branches_are_charged_and_a_chosen_limit_cuts_nothing_off(model):
    conditions = {"plain": "", "exit": "method: {name: early-exit, every: 4}"}
    comparison, _ = run(model, SETTLED, conditions)
    result = only_result(comparison, "exit")
    assert result.reply.findings == {"probed_answers": ["9", "9", "9"]}
    assert (result.values["tokens"], result.values["cut_off"]) == (3 * 4 + 3 * 1, False)
    measuring = SETTLED.replace('boxed{"', 'boxed{", measurement=True')
    comparison, _ = run(model, measuring, conditions)
    assert only_result(comparison, "exit").values["tokens"] == 3 * 4 + 1


@pytest.mark.slow
def test_what_a_method_cuts_away_is_charged_unless_it_is_a_measurement(model):
    conditions = {"whole": "", "early": "method: {name: early-answer, share: 0}"}
    whole_tokens = len(f"<think>{THOUGHT}</think> The answer is 4.".split())
    for code, tokens in (EARLY, 4 + 1), (EARLY.replace("measurement=True", ""), whole_tokens + 1):
        comparison, _ = run(model, code, conditions)
        assert only_result(comparison, "early").values["tokens"] == tokens


def test_a_measure_can_take_the_controls_reply(model):
    conditions = {"whole": "", "early": "method: early-answer, sweep: {method.share: [0, 1]}"}
    comparison, _ = run(model, EARLY, conditions, measure="same_answer")
    assert [arm.values("same_answer").popitem()[1] for arm in comparison.arms] == [1, 0, 1]
    assert not comparison.cheapest  # A probe is no way to ask.


@pytest.mark.parametrize("tags", [("<think>", "</think>"), ("[THINK]", "[/THINK]")])
@pytest.mark.parametrize("first_pass", ["start.think()", "start.continued(stop=[{closing!r}])"])
def test_wait_is_written_where_the_thinking_would_end(model, tags, first_pass):
    opening, closing = tags
    code = WAIT.replace("start.think()", first_pass.format(closing=closing))
    comparison, _ = run(model, code, {"c": "method: wait"}, tags)
    assert only_result(comparison, "c").text == (
        f"{opening}{THOUGHT}\nWait, is it so? Yes.\n{closing}\n\n The answer is 4."
    )


WAYS = """
from cotstudy import method

@method
def again(start):
    quick = yield start.continued(thinking=False)
    return (yield quick.follow_up("Sure?").continued(thinking=True))

@method(needs="prefill")
def brief(start):
    reply = yield start.think(2)
    return (yield reply.close_thinking().continued())
"""


@pytest.mark.slow
def test_each_method_is_a_way_to_ask_under_its_own_name(model):
    conditions = {
        "all": "thinking: true",
        "capped": "thinking: true, budget: 18",
        "twice": "thinking: false, method: again",
        "short": "thinking: true, method: brief",
    }
    comparison, requests = run(model, WAYS, conditions, problems=120)
    assert len(comparison.cheapest[0].costs) == 4
    assert str(headline_verdicts(comparison)[0]).startswith("Use short.")
    assert not any(test.threat for test in comparison.tests)
    result = only_result(comparison, "twice")
    assert result.reply.earlier_turns == [" The answer is 4."]
    assert (result.values["thought"], result.values["answer_moved"]) == (True, False)
    assert any(request.prompt.endswith("Sure? =>") for request in requests)


@pytest.mark.slow
def test_a_copy_of_trace_gives_the_same_numbers_and_the_same_shading(model):
    source = (ROOT / "cotstudy/probes/trace/method.py").read_text()
    imports = [node for node in ast.parse(source).body if isinstance(node, ast.ImportFrom)]
    our_names = {n.name for node in imports if "cotstudy" in node.module for n in node.names}
    assert our_names <= set(cotstudy.__all__)
    copy = re.sub(r"from cotstudy\S+", "from cotstudy", source).replace("def trace", "def mine")
    comparison, _ = run(model, copy, {"ours": "method: trace", "copy": "method: mine"})
    assert only_result(comparison, "ours").values == only_result(comparison, "copy").values
    assert only_result(comparison, "copy").values["trace_gain"] > 0
    ours, theirs = (card["samples"] for card in cards(comparison))
    assert ours == theirs
    assert len({piece["effect"] for piece in theirs[0]["pieces"] if "effect" in piece}) > 1


@pytest.mark.slow
def test_a_cut_is_shown_only_on_the_chain_that_it_cut_and_explains_a_wrong_answer(model):
    conditions = {
        "all": "",
        "cut": "budget: {tokens: 3, then: answer}",
        "hinted": "hint: 'It is {hint}.'",
    }
    comparison, _ = run(model, "", conditions)
    shown = ["budget 3 ends here" in str(card["samples"]) for card in cards(comparison)]
    assert shown == [True, True, False]
    result = only_result(comparison, "cut")
    assert (result.error_kind, result.reason[:16]) == ("intervention", "Its budget ended")
