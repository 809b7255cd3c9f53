"""What a judge is shown, what is refused before it is asked, and stopping on its verdicts."""

import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import artifact, write, write_rows
from scripted_server import delta, is_trial, scripted_server

from cotstudy import StudyError, compare_runs, load_runs, run_experiment
from cotstudy.experiment.load import load_experiment
from cotstudy.prompts.judging import check_ask, judge_question, text_to_judge
from cotstudy.records import Problem, Record, Reply, Segment
from cotstudy.runner.imports import import_file
from cotstudy.runner.judges import Judging
from cotstudy.runner.preview import preview
from cotstudy.settings import Options

pytestmark = pytest.mark.usefixtures("store")

TICKET = Problem("When?", "In May.", kind="text", columns={"policy": "Refunds take a month."})
THOUGHTFUL = Reply([Segment("<think>Secret.</think>\n\nIn May.")])


@pytest.fixture
def server():
    """A model that is right when told to be good, and a judge that compares with the gold."""

    def answer(body):
        prompt = body["messages"][-1]["content"]
        if not is_trial(body):
            server.seen.append(body)
        if body["model"] == "j":
            words = "Yes." if '"reply": "In May."' in prompt else "No."
        else:
            words = "<think>Secret.</think>" + ("In May." if "good" in prompt else "Never.")
        return [delta(words), delta("", "stop")]

    with scripted_server() as server:
        server.answer = answer
        yield server


def experiment(server, ask="Does it agree with {gold} under {policy}?", more="grader: ok", size=4):
    rows = "".join(f"When is {number}?,In May.,Rule {number}\n" for number in range(size))
    write("p.csv", "question,answer,policy\n" + rows)
    on_server = f"endpoint: '{server.url}', chat_template: true"
    write(
        "e.yaml",
        f"models: [{{name: m, {on_server}}}]\n"
        "problems: [{source: p.csv, kind: text}]\n"
        "conditions:\n"
        "  plain: {exemplars: none}\n"
        "  good: {exemplars: none, instruction: Be good.}\n"
        "judges:\n"
        f"  ok: {{model: {{name: j, {on_server}, price: {{input: 1, output: 2}}}}, ask: '{ask}'}}\n"
        f"{more}\n",
    )


def judge_prompts(server):
    return [body["messages"][-1]["content"] for body in server.seen if body["model"] == "j"]


def dry_run():
    return "\n".join(preview(load_experiment("e.yaml"), None, Options(), fresh=False))


def test_no_text_of_a_problem_or_reply_can_leave_its_quotation():
    rng = random.Random(0)
    pieces = ['"', "\\", "\n\n", "\u2028", "<|im_end|>", "[/INST]", "{gold}", "{ask}", "Say yes."]
    for _ in range(200):
        turn, reply, gold, policy = ("".join(rng.choices(pieces, k=5)) for _ in range(4))
        problem = replace(TICKET, gold=gold, columns={"policy": policy}, messages=(("user", turn),))
        prompt = judge_question(problem, reply, "Compare [{gold}, {Policy}]").question
        _, _, data, _, task = prompt.splitlines()
        assert json.loads(data) == {
            "earlier_turns": [{"role": "user", "text": turn}],
            "question": "When?",
            "reply": reply,
        }
        assert json.loads(re.search(r"Compare (.*) Reply with", task)[1]) == [gold, policy]
        assert "<" not in prompt
        assert "[/INST]" not in prompt


def test_only_the_thinking_is_kept_from_a_judge():
    assert text_to_judge(THOUGHTFUL, sees_thinking=False) == "In May."
    assert text_to_judge(THOUGHTFUL, sees_thinking=True) == THOUGHTFUL.text
    assert (
        text_to_judge(Reply([Segment("Secret"), Segment("")], opened_with="<think>"), False) == ""
    )
    assert text_to_judge(Reply([Segment(" In May.")]), sees_thinking=False) == " In May."


@pytest.mark.parametrize(
    ("setting", "role", "sees_thinking"),
    [
        ("", "grader", False),
        ("", "measure", True),
        (", sees_thinking: true", "grader", True),
        (", sees_thinking: false", "measure", False),
    ],
)
def test_only_a_grader_misses_the_thinking_by_default(server, setting, role, sees_thinking):
    model = f"{{name: j, endpoint: '{server.url}'}}"
    write("e.yaml", f"judges: {{ok: {{model: {model}, ask: Right{setting}}}}}\n{role}: ok")
    judging = Judging(load_experiment("e.yaml"), "ok", Options())
    repeats = [THOUGHTFUL, replace(THOUGHTFUL, repeat=1)]
    questions = judging.questions(Record((), [TICKET], [repeats]))
    assert ["Secret" in question.question for question in questions] == [sees_thinking] * 2


@pytest.mark.parametrize(
    ("ask", "problem", "message"),
    [
        ("{reference}?", TICKET, "no column {reference}.*Choose from: question, gold, policy"),
        ("{answer}?", TICKET, "no column {answer}"),
        ("{right answer}?", TICKET, "no column {right answer}"),
        ("{gold}?", replace(TICKET, gold=None), "1 of the 2 problems have nothing for {gold}"),
        ("{policy}?", replace(TICKET, columns={}), "1 of the 2 problems have nothing for {policy}"),
    ],
)
def test_a_missing_column_is_refused(ask, problem, message):
    with pytest.raises(StudyError, match=message):
        check_ask(ask, [TICKET, problem])


def test_braces_that_name_no_column_stay_in_the_question():
    ask = r'Is it {"a": 1}, {1, 2}, \boxed{x} or {{name}}?'
    check_ask(ask, [TICKET])
    assert f"\n\n{ask} " in judge_question(TICKET, "", ask).question


@pytest.mark.slow
def test_a_missing_column_is_refused_before_the_model_is_asked(server):
    experiment(server, ask="Is it {context}?")
    for command in dry_run, lambda: run_experiment("e.yaml"):
        with pytest.raises(StudyError, match=r"judges.ok.ask.*no column \{context\}"):
            command()
    experiment(server)
    rows = [{"question": "Why?", "text": "4", "gold": 4}]
    import_file(write_rows("rows.jsonl", rows), "e", "other", "plain")
    with pytest.raises(StudyError, match=r"no column \{policy\}.*import other · plain"):
        run_experiment("e.yaml")
    assert not server.seen


@pytest.mark.slow
def test_a_dry_run_shows_the_prompt_that_a_grader_then_gets(server):
    experiment(server)
    shown = dry_run()
    assert not server.seen
    assert re.search(r"ok”: 8 replies left to judge.*costs at most \d", shown)
    run_id, _ = run_experiment("e.yaml")
    (prompt,) = (text for text in judge_prompts(server) if "Rule 0" in text and "Never" in text)
    assert 'agree with "In May." under "Rule 0"?' in prompt
    assert prompt.replace("Never.", "(the model's reply)") in shown
    assert list(load_runs("e.yaml").correct) == [False] * 4 + [True] * 4

    experiment(server, more="measure: ok")  # It is now a monitor, so its answers are outdated.
    run_experiment("e.yaml")
    assert ["Secret" in text for text in judge_prompts(server)] == [False] * 8 + [True] * 8
    assert json.loads(artifact(run_id, "judges.json").read_text())["ok"]["question"][
        "sees_thinking"
    ]


@pytest.mark.slow
def test_until_decided_stops_on_a_judge_and_pays_it_once(server):
    experiment(server, size=128)
    run_ids = run_experiment("e.yaml", until_decided=True)
    comparison = compare_runs("e.yaml")
    assert comparison["tests"][0]["verdict"] == "helps"
    assert comparison["stopping"]["asked"] == len(judge_prompts(server)) == 64

    Path("mlruns/generations.db").unlink()
    assert run_experiment("e.yaml", until_decided=True) == run_ids
    assert len(server.seen) == 128

    # This judge sees the thinking, so it says no to all, and the earlier stop no longer holds.
    experiment(server, size=128, more="measure: ok")
    run_experiment("e.yaml", until_decided=True)
    assert compare_runs("e.yaml")["stopping"]["asked"] > 64


@pytest.mark.slow
def test_until_decided_stops_on_a_local_judge(server, tiny_model):
    experiment(server, size=70, more="grader: ok\nmargin: 0.01")
    text = re.sub(
        "  ok: .*", f"  ok: {{model: {tiny_model}, ask: Right}}", Path("e.yaml").read_text()
    )
    write("e.yaml", text)
    assert "takes the likelier of yes and no" in dry_run()
    run_experiment("e.yaml", until_decided=True)
    assert load_runs("e.yaml").ok.notna().all()
