"""A user's own methods, and `{column}` in an instruction."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import ROOT, artifact, prompt_of, stale_ids, write
from scripted_server import delta, scripted_server

from cotstudy import StudyError, compare_runs, load_runs, run_experiment
from cotstudy.experiment.load import load_experiment
from cotstudy.methods.declare import METHODS
from cotstudy.methods.lookup import traits_of
from cotstudy.records import Generation
from cotstudy.runner.planning import plan_models
from cotstudy.runner.preview import preview
from cotstudy.scoring.attempt import vote_winners_in
from cotstudy.settings import Exemplar, Options
from cotstudy.storage.file import RunFile
from cotstudy.tasks.sets import load_problems

PAGE = (ROOT / "docs/extending.md").read_text()
SECTION = PAGE.partition("## A method")[2]
CHECK, EXPERIMENT = re.findall(r"```\w+\n(.*?)```", SECTION, re.DOTALL)[:2]
HEAD = "from cotstudy import method\n"
GO = "    return (yield reply.continued())\n"
SUMS = "question,answer,Topic\nWhat is 2 + 2?,4,sums\n"


@pytest.fixture
def server():
    with scripted_server() as server:
        yield server


def experiment(code, condition="method: mine", model="gpt2", rows=SUMS, problems="p.csv"):
    write("mine.py", code)
    write("p.csv", rows)
    text = f"plugins: mine.py\nmodels: [{model}]\nproblems: [{problems}]\n"
    return load_experiment(
        write("e.yaml", f"{text}conditions: {{c: {{exemplars: none, {condition}}}}}")
    )


def on(server):
    return f"{{name: m, endpoint: '{server.url}', chat_template: true}}"


def planned(loaded):
    plans, failures = plan_models(loaded, load_problems(loaded.problems), Options())
    if failures:
        raise StudyError(failures[0])
    return plans[0][0]


def played(loaded, *texts):
    """The attempt and the requests, if the model writes these texts in turn."""
    plan, asked = planned(loaded), []

    def generate(requests):
        for request in requests:
            text = texts[min(len(asked), len(texts) - 1)]
            asked.append(request)
            ends = list(range(1, len(text) + 1))
            yield request, Generation(text, "stop", ends, [1.0] * len(text), 0, "")

    plan.driver = plan.replay_cache(generation_cache=None)
    list(plan.driver.generate(SimpleNamespace(generate=generate)))
    return vote_winners_in(plan.record())[0], asked


@pytest.mark.slow
def test_the_example_runs_as_printed_and_its_runs_follow_its_code(server, store):
    assert len(CHECK.splitlines()) <= 20
    write("mine.py", CHECK)
    model = "{name: HuggingFaceTB/SmolLM2-135M-Instruct, chat_template: true}"
    write("e.yaml", EXPERIMENT.replace(model, on(server)))  # a server that takes no prefill
    ids = run_experiment("e.yaml", limit=1)
    told = sorted(body["messages"][-1]["content"] for body in server.seen[1:])  # sent at once
    assert told == ["Are you sure? Answer again.", "Check your answer, and then state it again."]
    assert server.seen[1]["messages"][1] == {"role": "assistant", "content": "2 + 2 = 5"}
    params = RunFile.parse(artifact(ids[2]).read_bytes()).run.params
    assert (params["method"], params["method/request"]) == ("check", told[0])

    write("mine.py", f"# A note\n{CHECK}")
    assert run_experiment("e.yaml", limit=1) == ids
    write("mine.py", CHECK.replace("first.follow_up(request)", "first.follow_up(request[:])"))
    again = run_experiment("e.yaml", limit=1)
    assert (again[0], stale_ids(), len(server.seen)) == (ids[0], set(ids[1:]), 3)

    Path("mine.py").unlink()
    assert len(compare_runs("e.yaml")["runs"]) == 3
    assert list(load_runs("e.yaml").answer) == [5, 5, 5]
    condition = RunFile.parse(artifact(again[2]).read_bytes()).run.asked.condition
    assert "check" not in METHODS
    assert traits_of(condition).description.endswith("“Are you sure? Answer again.”")


@pytest.mark.parametrize(
    ("rows", "texts", "answer"),
    [
        (SUMS, ["The answer is 5.", "4"], 4),
        (SUMS, ["The answer is 4.", "Yes."], None),
        (SUMS, ["<think>Hm</think>The answer is 5.", "<think>It is 7</think>So 4."], 4),
        (SUMS, ["<think>Hm</think>The answer is 4.", "<think>The answer is 4"], None),
        ("question,answer\nIs it?,yes\n", ["No.", "Yes, it is."], "yes"),
        ("question,answer\nA?,bill\nB?,post\n", ["post", "", "bill"], "bill"),
    ],
)
def test_only_the_last_turn_answers_but_every_turn_costs(server, rows, texts, answer):
    problems = "{source: p.csv, kind: label}" if "bill" in rows else "p.csv"
    loaded = experiment(CHECK, "method: check", on(server), rows, problems)
    attempt, asked = played(loaded, *texts)
    assert attempt.chain.answer == answer
    assert "think>" not in str(asked[-1].messages)
    paid = sum(len(each.token_ends) for each in attempt.reply.passes)
    assert paid == len(texts[0] + texts[-1])


def test_a_base_model_is_followed_up_in_its_template_and_keeps_its_prefill(tiny_model):
    loaded = experiment(CHECK, "prefill: So, method: {name: check, request: 'Sure?'}", tiny_model)
    attempt, asked = played(loaded, " 5.", " 4.")
    assert asked[1].prompt == "Q: What is 2 + 2?\nA: So 5.\n\nQ: Sure?\nA: So"
    assert (attempt.reply.earlier_turns, attempt.reply.text) == ([" So 5."], " So 4.")


def test_a_cut_reply_keeps_its_tokens_times_and_closes_its_thinking(tiny_model):
    body = "    reply = yield reply.continued()\n    return (yield reply.cut(n).answered())"
    loaded = experiment(f"{HEAD}@method\ndef mine(reply, n=9):\n{body}", model=tiny_model)
    (reply,) = played(loaded, "<think>Hm, it is", " 4")[0].replies
    assert reply.text == "<think>Hm\n</think>\n\nThe answer is 4"
    assert sum(reply.segments[0].token_seconds) == 9


@pytest.mark.slow
def test_a_method_that_outgrows_the_context_ends_as_cut_off(save_random_model):
    body = "    while True:\n        reply = yield reply.add(' Wait,').continued()"
    model = save_random_model(n_positions=100)
    condition = "method: mine, decoding: {max_new_tokens: 30}"
    plan = planned(experiment(f"{HEAD}@method\ndef mine(reply):\n{body}", condition, model))
    rounds = plan.driver = plan.replay_cache(generation_cache=None)
    plan.backend.prepare(list(rounds.pending))
    assert len(list(rounds.generate(plan.backend.load()))) > 0
    assert plan.record().replies[0][0].segments[-1].stop_reason == "length"


@pytest.mark.parametrize(
    ("step", "ability"), [("add('So').continued()", "continue"), ("scored('4')", "score")]
)
def test_a_need_that_was_not_declared_is_refused_first(server, step, ability):
    code = f"{HEAD}@method\ndef mine(reply):\n    yield reply.{step}\n{GO}"
    with pytest.raises(StudyError, match=f"cannot {ability} .* the method 'mine' needs"):
        planned(experiment(code, model=on(server)))
    assert not server.seen


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("@method\ndef mine(reply):\n    return reply", "line 2: a method takes .* yields"),
        ("@method\ndef mine(reply)\n    pass", "line 3: SyntaxError"),
        (f"@method(needs='prefil')\ndef mine(reply):\n{GO}", "line 2: .* mean 'prefill'"),
        (f"@method(need='prefill')\ndef mine(reply):\n{GO}", "line 2: .*'need'"),
        (f"@method\ndef vote(reply):\n{GO}", "line 2: there is a method called 'vote'"),
        (f"@method\ndef mine(reply, name=1):\n{GO}", "line 2: .* cannot be called 'name'"),
        ("@method\ndef mine(reply):\n    yield 'Check it.'", "line 4: a method cannot yield"),
        ("@method\ndef mine(reply):\n    yield reply.continued", "line 4: a method cannot yield"),
        ("@method\ndef mine(reply):\n    yield reply.continued()", "line 2: a method must return"),
        ("@method\ndef mine(r):\n    yield r.continued()\n    return r", "line 2: .* must return"),
        ("@method\ndef mine(r):\n    r = yield r.continued()\n    r.txt", "line 5: AttributeError"),
        ("@method\ndef mine(r):\n    yield r.continued(tokens='a')", "line 4: ValueError"),
    ],
)
def test_a_mistake_names_its_file_and_line(server, code, message):
    with pytest.raises(StudyError, match=f"mine.py, {message}"):
        planned(experiment(HEAD + code, model=on(server)))


def test_an_error_that_only_a_real_reply_brings_out_names_its_line(server, store):
    body = "    reply = yield reply.continued()\n    assert reply.answer\n    return reply"
    experiment(f"{HEAD}@method\ndef mine(reply):\n{body}", model=on(server))
    server.script = [[delta("No idea."), delta("", "stop")]]
    with pytest.raises(StudyError, match=r"mine\.py, line 5: AssertionError"):
        run_experiment("e.yaml")


@pytest.mark.parametrize(
    ("given", "outcome"),
    [
        ("name: My_Own, times: 3, words: [a]", {"times": 3, "words": ["a"]}),
        ("name: my-own, Times: 2", {}),
        ("name: my-own, time: 3", "conditions.c.method: 'time' .* Did you mean 'times'"),
        ("name: my-own, times: many", "conditions.c.method: times: .* integer"),
        ("name: myown", "conditions.c.method: .* Did you mean 'my-own'"),
    ],
)
def test_options_are_checked(given, outcome):
    code = f"{HEAD}@method\ndef my_own(reply, times=2, words: tuple[str, ...] = ()):\n{GO}"
    if isinstance(outcome, str):
        with pytest.raises(StudyError, match=f"e.yaml: {outcome}"):
            experiment(code, f"method: {{{given}}}")
    else:
        assert experiment(code, f"method: {{{given}}}").conditions["c"].method.options == outcome


def test_a_method_belongs_to_its_experiment():
    experiment(CHECK, "method: check")
    other = "extends: baseline\nconditions: {c: {exemplars: none, method: check}}"
    with pytest.raises(StudyError, match="the method 'check' is unknown"):
        load_experiment(write("other.yaml", other))


HELPERS = f"""{HEAD}from pathlib import Path
LIMIT, WORDS = 5, {{"a": "Wait"}}
WORDS["b"] = Path("words.txt").read_text()
OTHER = LIMIT + 1
def word(): return WORDS["a"] * LIMIT
def unused(): return OTHER
print("loaded", word())
@method
def mine(reply, times=2):
    return (yield reply.add(word()).continued())
"""


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("= 5", "= 6", True),
        ('"Wait"', '"Hm"', True),
        ("* LIMIT", "+ str(LIMIT)", True),
        ("times=2", "times=3", True),
        ("@method", "@method(interferes=False)", True),
        ("Path(", "Path('words.txt').write_text('new') and Path(", True),
        ("LIMIT + 1", "LIMIT + 2", False),
        ("return OTHER", "return 0", False),
        ("import method", "import measure, method\n@measure\ndef n(a) -> int: return LIMIT", False),
        ("def word(): ", "# Why\n\ndef word():\n    ", False),
    ],
)
def test_which_edits_change_a_method(old, new, counts):
    write("words.txt", "old")
    before, after = (
        experiment(c).conditions["c"].plugin for c in (HELPERS, HELPERS.replace(old, new))
    )
    assert (before != after) == counts


def test_the_pages_examples_work_side_by_side():
    code = "".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
    sets = "{source: median, per_step: 1, largest: 500}, {source: p.csv, kind: clock}"
    loaded = experiment(code, "method: check", rows="question,answer\nWhen?,2:30 pm", problems=sets)
    *medians, train = load_problems(loaded.problems).problems
    assert ([each.columns["count"] for each in medians], train.gold) == ([3, 5, 7], "14:30")


def test_the_decorators_import_nothing_heavy():
    code = "import sys; from cotstudy import kind, measure, method, task; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "mlflow", "pandas", "scipy"} & set(modules)


@pytest.mark.parametrize(
    ("instruction", "sent"),
    [
        ("It is about { Topic }.", "It is about {size}."),
        ('Say {"n": {size}, "a": {answer}}', 'Say {"n": 3, "a": {answer}}'),
        (r"\boxed{} \text{size} \frac{1}{size} {{size}} {a, b}", None),
    ],
)
def test_columns_fill_an_instruction(instruction, sent):
    prompt = prompt_of([Exemplar("Why?", "", "7")], "answer", instruction=f"{instruction}\nGo.")
    shown = "Go." if sent else f"{instruction}\nGo."
    assert prompt.request("How?", {"topic": "{size}", "size": 3}).prompt == (
        f"Q: Why?\n{shown}\nA: The answer is 7.\n\nQ: How?\n{sent or instruction}\nGo.\nA:"
    )


def test_a_doubtful_column_is_named(server, caplog):
    def dry_run(instruction, rows=SUMS):
        loaded = experiment("", f"instruction: {json.dumps(instruction)}", on(server), rows)
        return "\n".join(preview(loaded, None, Options(), fresh=False))

    assert "What is 2 + 2?\nOn sums." in dry_run("On {topic}.")
    with pytest.raises(StudyError, match=r"c.instruction: \{topc\} .* Did you mean \{topic\}"):
        dry_run("On {topc}.")
    with pytest.raises(StudyError, match=r"1 of the 2 problems have nothing for \{topic\}.*'Why"):
        dry_run("On {topic}.", SUMS + "Why?,1,\n")
    assert "On {genre}." in dry_run("On {genre}. Say {answer}.")
    assert re.findall(r"(\S+) is none of the problems'", caplog.text) == ["{genre}"]


@pytest.mark.slow
def test_a_run_follows_the_columns_in_its_instruction(server, store):
    for topic in "sums", "sums", "maths":
        experiment("", "instruction: 'On {topic}.'", on(server), SUMS.replace("sums", topic))
        run_experiment("e.yaml")
    assert [body["messages"][0]["content"][-6:] for body in server.seen] == [" sums.", "maths."]
