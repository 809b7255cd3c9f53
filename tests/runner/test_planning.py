"""What is said, shown and refused before anything is generated."""

import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import generations, tiny_experiment, write
from huggingface_hub import hf_hub_download

from cotstudy import StudyError, load_runs, run_experiment
from cotstudy.engines.transcript import Transcript
from cotstudy.experiment.load import load_experiment
from cotstudy.runner.planning import plan_models
from cotstudy.runner.preview import preview
from cotstudy.settings import Options
from cotstudy.stats.power import smallest_difference
from cotstudy.storage.tracking.tracker import Tracker
from cotstudy.tasks.sets import load_problems

CHAT = "{% for m in messages %}<{{ m.role }}>{{ m.content }}</s>{% endfor %}<assistant>"


def dry_run(limit=None):
    return "\n".join(preview(load_experiment("tiny"), limit, Options(device="cpu"), fresh=False))


def chat_model(model, template=CHAT):
    write(shutil.copytree(model, "chat") + "/chat_template.jinja", template)
    return "../chat"


@pytest.mark.slow
def test_every_pass_is_shown_and_nothing_is_stored(tiny_model):
    method = "{name: two-pass, trigger: Slowly now.}"
    tiny_experiment(tiny_model, extra=f"  two: {{exemplars: none, prefill: So, method: {method}}}")
    shown = dry_run()
    assert "have now?\nA: So Slowly now.\n----- generates until '\\n\\nQ:' or" in shown
    assert "(arabic numerals) is\n----- generates until '\\n' or 16 tokens" in shown
    assert re.search(r"two: about \d+ s, from a short trial of 6 replies", shown)
    assert re.search(r"nothing to download, \d\.\d GiB of memory", shown)
    assert not Path("mlruns").exists()


@pytest.mark.slow
def test_the_time_comes_from_stored_replies_if_there_are_enough(tiny_model, store, monkeypatch):
    tiny_experiment(tiny_model, per_step=8)
    run_experiment("tiny", limit=12, device="cpu")
    monkeypatch.delattr("cotstudy.engines.local.backend.LocalBackend.load")
    shown = dry_run()
    assert shown.count("from stored timings of 12 replies") == 2
    assert f"in five, is {100 * smallest_difference(24, 1):.0f} points" in shown


def test_models_under_one_condition_are_tested_against_the_first(tiny_model, monkeypatch):
    monkeypatch.setattr(
        "cotstudy.runner.preview._describe_resources", lambda *_: []
    )  # spares the trials
    rest = "problems: [{source: arithmetic, per_step: 10}]\nconditions: {only: {exemplars: none}}"
    models = [f"{{name: {tiny_model}, label: {label}}}" for label in "abc"]
    write("experiments/tiny.yaml", f"models: [{', '.join(models)}]\n{rest}")
    points = 100 * smallest_difference(30, 2)
    assert f"in 2 test(s), four times in five, is {points:.0f} points" in dry_run()
    write("experiments/tiny.yaml", f"models: [{models[0]}]\n{rest}")
    assert "smallest difference" not in dry_run()


@pytest.mark.slow
def test_a_sample_too_small_for_any_finding_gets_a_warning(tiny_model, caplog):
    tiny_experiment(tiny_model)
    for limit, warnings in (6, 0), (5, 1):  # six gains of six have p = 0.03, and five have 0.06
        dry_run(limit)
        assert caplog.text.count("no outcome could reach significance") == warnings


@pytest.mark.slow
def test_conditions_that_ask_the_same_get_a_warning(tiny_model, caplog):
    same = "  a: {exemplars: none, style: answer}\n  b: {exemplars: none, decoding: {seed: 4}}\n"
    tiny_experiment(tiny_model, extra=same + "  c: {exemplars: none, instruction: Think.}")
    dry_run(limit=1)
    assert re.findall("conditions (.*) ask exactly the same", caplog.text) == ["a and b"]


@pytest.mark.slow
def test_a_chat_model_gets_a_hint_until_it_is_asked_as_one(tiny_model, store, caplog):
    extra = "  said: {exemplars: none, system: Be exact., prefill: It is}"
    tiny_experiment(chat_model(tiny_model), extra=extra)
    run_experiment("tiny", conditions=["said"], limit=1, chat=True)
    assert "--chat" not in caplog.text
    assert load_runs("tiny", chat=True).text[0].startswith("It is")
    with pytest.raises(StudyError, match=r"No finished run .* Some do with --chat"):
        load_runs("tiny")
    with pytest.raises(StudyError, match=r"No finished run .* Run: cotstudy run tiny"):
        load_runs("tiny", engine="reference")
    dry_run(limit=1)
    assert "has a chat template, and is run without it. Pass --chat" in caplog.text


@pytest.mark.slow
def test_thinking_that_the_template_opens_is_read_as_thinking(tiny_model, store):
    tiny_experiment(chat_model(tiny_model, CHAT + "<think>\n"))
    run_experiment("tiny", conditions=["cot"], limit=2, chat=True)
    rows = load_runs("tiny", chat=True)
    assert [text[:7] for text in rows.text] == ["<think>"] * 2
    assert set(rows.error_kind) == {"unfinished"}


def chat_plans(model, template, *conditions):
    named = {f"c{n}": f"{{exemplars: none, {each}}}" for n, each in enumerate(conditions)}
    write(
        "experiments/e.yaml",
        f"models: [{{name: {chat_model(model, template)}, chat_template: true}}]\n"
        "problems: [{source: arithmetic, steps: [1], per_step: 1}]\nconditions:\n"
        + "".join(f"  {name}: {each}\n" for name, each in named.items()),
    )
    experiment = load_experiment("e")
    plans, failures = plan_models(
        experiment, load_problems(experiment.problems).limited_per_set(1), Options(device="cpu")
    )
    assert not failures
    return plans[0]


def played(plan, text):
    """The record's reply and the requests, if the model writes `text` and then " 4." each time."""

    def generate(requests):
        for request in requests:
            transcript = Transcript(request)
            for character in " 4." if asked else text:
                if not transcript.stop_reason:
                    transcript.add(character)
            transcript.stop_reason = transcript.stop_reason or "length"
            asked.append(request)
            yield request, transcript.finish("")

    asked = []
    plan.driver = plan.replay_cache(generation_cache=None)
    list(plan.driver.generate(SimpleNamespace(generate=generate)))
    return plan.record().replies[0][0].text, asked


@pytest.mark.slow
def test_a_prefill_hides_no_thinking_and_only_then_does_the_key_change(tiny_model):
    stop = 'decoding: {stop: "\\n", max_new_tokens: 50}'
    conditions = f"prefill: So, {stop}", stop, "prefill: So", f"prefill: </think>It is, {stop}"
    plans = chat_plans(tiny_model, CHAT + "<think>\n", *conditions)
    assert [plan.first_request().missing_mark for plan in plans] == ["</think>", "", "", ""]
    assert played(plans[0], " 3\nor 4</think>\n4\nQ")[0] == "<think>So 3\nor 4</think>\n4"
    assert played(plans[3], " 4\nQ")[0] == "<think></think>It is 4"


@pytest.mark.slow
def test_smollm3s_template(save_random_model):
    template = Path(hf_hub_download("HuggingFaceTB/SmolLM3-3B", "chat_template.jinja")).read_text()
    model = save_random_model(n_positions=4096)
    stop, twice = 'decoding: {stop: "\\n"}', "method: two-pass"
    conditions = stop, f"thinking: false, {stop}", twice, f"thinking: false, {twice}"
    on, off, twice_on, twice_off = chat_plans(model, template, *conditions)
    assert played(on, "<think>\nHm\n</think>\n4\nQ")[0] == "<think>\nHm\n</think>\n4"
    assert played(off, "4\nQ")[0] == "4"
    assert "Hm\n</think>\n\nTherefore" in played(twice_on, "<think>Hm")[1][1].prompt
    assert "think>" not in played(twice_off, "Hm")[0]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["once", "calculator", "two-pass", "trace"])
def test_the_default_limit_is_what_the_context_leaves(save_random_model, method):
    (plan,) = chat_plans(save_random_model(n_positions=400), CHAT, f"method: {method}")
    request = plan.first_request()
    left = 400 - plan.backend.count_tokens(request)
    assert request.max_new_tokens == left if method == "once" else request.max_new_tokens > left / 5
    rounds = plan.driver = plan.replay_cache(generation_cache=None)
    plan.backend.prepare(list(rounds.pending))
    list(rounds.generate(plan.backend.load()))
    assert plan.record().replies[0][0].text


@pytest.mark.parametrize(
    ("condition", "gold", "message"),
    [
        (
            f"method: {{name: two-pass, trigger: {'Think. ' * 200}}}",
            "1",
            "over the model's context",
        ),
        ("thinking: false", "1", "'thinking' needs a chat template"),
        ("method: guided", "1", "needs problems whose steps are known"),
        ("method: calculator", "yes", "of kind yes-no, but 'calculator' needs numbers"),
        ("variant: more", "1", "more"),
    ],
)
def test_what_cannot_be_done_is_refused_first(tiny_model, store, condition, gold, message):
    tiny_experiment(tiny_model, extra=f"  x: {{exemplars: none, {condition}}}")
    with pytest.raises(StudyError, match=message):
        run_experiment("tiny", problems=write("p.csv", f"question,answer\nWhy?,{gold}"))
    assert not (Tracker().runs() or generations())


@pytest.mark.slow
def test_traces_and_variants_reuse_and_pair(tiny_model, store, caplog):
    shown = "exemplars: {from: wei2022, count: 1}"
    methods = "method: trace", "method: guided", "variant: numbers"
    extra = "".join(f"  {key.split()[1]}: {{{shown}, {key}}}\n" for key in methods)
    tiny_experiment(tiny_model, per_step=1, extra=extra)
    run_experiment("tiny")
    rows = dict(list(load_runs("tiny").groupby("condition")))
    assert list(rows["trace"].text) == list(rows["guided"].text) == list(rows["cot"].text)
    assert [points[0]["end"] for points in rows["trace"].trace] == [0, 0, 0]
    assert [len(steps) for steps in rows["guided"].guided] == [1, 2, 3]
    assert list(rows["numbers"].id) == list(rows["cot"].id)
    assert not set(rows["numbers"].question) & set(rows["cot"].question)


def test_python_checks_its_options_as_the_command_line_does():
    for options, message in ({"dtype": "bf16"}, "bfloat16"), ({"memory": 5}, "with its unit"):
        with pytest.raises(StudyError, match=message):
            run_experiment("baseline", **options)
