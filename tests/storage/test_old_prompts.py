"""Runs whose chat prompts release 3 got wrong are made again, and give no verdict until then."""

import pytest
from helpers import write
from scripted_runs import compared, reply, right, run, verdict

from cotstudy.experiment.load import load_experiment
from cotstudy.settings import Selection
from cotstudy.storage.file import Run
from cotstudy.storage.outdated import is_outdated

LOCAL = {"engine": "fast"}
VLLM = {"engine": "server", "server": "vLLM"}
CACHED_VLLM = {"engine": "server", "model_revision": "m"}
CACHED_LLAMA = {"engine": "server", "model_revision": "m.gguf (1024 bytes)"}


def stored_run(params, keys, scorer="6", name="m"):
    path = write(
        "e.yaml",
        f"models: [{{name: {name}, chat_template: true}}]\nproblems: [arithmetic]\n"
        f"conditions: {{c: {{{keys}}}}}",
    )
    experiment = load_experiment(path)
    settings = experiment.run_settings(experiment.models[0], "c", Selection())
    params = {"model": "m", "condition": "c", "version/scorer": scorer} | params
    return Run(experiment="e", owner="o", started=1, params=params, asked=settings)


@pytest.mark.parametrize(
    ("params", "keys", "is_made_again"),
    [
        (VLLM, "budget: 8", True),
        (VLLM, "method: resample", True),
        (VLLM, "thinking: true", False),
        (VLLM | {"model": "DeepSeek-V3.1"}, "thinking: true", True),
        (CACHED_VLLM, "method: two-pass", True),
        (CACHED_LLAMA, "method: two-pass", False),
        (LOCAL, "thinking: true, prefill: So", True),
        (LOCAL, "thinking: true, budget: 8", False),
        (LOCAL, "thinking: false, prefill: So", False),
        (LOCAL, "prefill: So", False),
        (LOCAL | {"model": "openai/gpt-oss-20b"}, "prefill: So", True),
    ],
)
def test_an_old_run_is_made_again_only_if_its_prompts_may_differ(params, keys, is_made_again):
    assert is_outdated(stored_run(params, keys)) == is_made_again
    assert not is_outdated(stored_run(params, keys, scorer="7"))


def test_a_label_does_not_hide_the_models_family():
    old_run = stored_run(LOCAL | {"model": "big"}, "prefill: So", name="openai/gpt-oss-20b")
    assert is_outdated(old_run)


@pytest.mark.parametrize("model_thinks", [True, False])
def test_an_old_vllm_run_gives_no_verdict_if_its_model_thinks(model_thinks):
    old_run = stored_run(VLLM, "method: two-pass")
    thinking = "<think>Hm.</think>" if model_thinks else ""
    control = run("plain", lambda number: reply(thinking + right(number).text))
    two_pass = run("c", right, params=old_run.params, asked=old_run.settings)
    is_doubted = verdict(compared(control, two_pass)) == "prefill misplaced"
    assert is_doubted == model_thinks
