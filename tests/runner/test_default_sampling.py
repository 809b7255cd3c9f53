"""A model that can think is sampled as its publisher says, unless the file says otherwise."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from helpers import cli, write
from scripted_backend import ScriptedBackend, experiment_with, plans_of

from cotstudy.engines.publisher import sampling_in, template_has_thinking
from cotstudy.runner.plan import Plan
from cotstudy.runner.provenance import run_params
from cotstudy.settings import ModelFacts
from cotstudy.storage.spec import RunSpec
from cotstudy.storage.status import OTHER_BUDGET, OTHER_SAMPLING, _change_in_condition

OFF = "{quick: {exemplars: none, thinking: false}}"
ON_SERVER = "chat_template: true, endpoint: 'http://server.invalid/v1'"
PUBLISHED = ModelFacts(True, "publisher", 0.6, 20, 0.95)


def sampling_of(plan):
    request = plan.first_request()
    return request.temperature, request.top_k, request.top_p, request.server_sampling


@pytest.mark.parametrize(
    ("decoding", "thinks", "model", "expected"),
    [
        ("{}", True, "chat_template: true", (0.6, 20, 0.95, False)),
        ("{top_p: 1}", True, "chat_template: true", (0.6, 20, 1, False)),
        ("{temperature: 0}", True, "chat_template: true", (0, 0, 1, False)),
        ("{temperature: 1}", True, "chat_template: true", (1, 0, 1, False)),
        ("{}", False, "chat_template: true", (0, 0, 1, False)),
        ("{}", True, "chat_template: false", (0, 0, 1, False)),
        ("{}", True, ON_SERVER, (0, 0, 1, True)),
        ("{temperature: 0}", True, ON_SERVER, (0, 0, 1, False)),
        ("{}", False, ON_SERVER, (0, 0, 1, False)),
    ],
)
def test_who_decides_the_sampling(decoding, thinks, model, expected):
    backend = ScriptedBackend(thinks=thinks)
    (plan,) = plans_of("{c: {exemplars: none}}", f"decoding: {decoding}", backend, model)
    assert sampling_of(plan) == expected


def test_a_model_that_thinks_only_when_asked_is_sampled_alike_in_every_condition():
    conditions = OFF.replace("}}", "}, slow: {exemplars: none, thinking: high}}")
    (plan,) = plans_of(conditions, model=ON_SERVER, only=["quick"])
    params = run_params(plan)
    assert plan.first_request().server_sampling
    assert params["sampled_by"] == "server" and "temperature" not in params


def test_what_was_used_is_logged(caplog):
    caplog.set_level("INFO", "cotstudy")
    params = run_params(plans_of(OFF, backend=ScriptedBackend(thinks=True))[0])
    assert (params["sampled_by"], params["temperature"]) == ("publisher", "0.6")
    assert "temperature 0.6, top_p 0.95, top_k 20" in caplog.text


def test_a_lone_condition_such_as_a_judges_is_sampled_too():
    (plan,) = plans_of(OFF, backend=ScriptedBackend(thinks=True))
    condition = experiment_with(OFF).conditions["quick"]
    lone_plan = Plan(plan.experiment, plan.model, plan.backend, condition, plan.loaded)
    assert sampling_of(lone_plan) == sampling_of(plan) == (0.6, 20, 0.95, False)


def test_a_vote_needs_no_temperature_only_from_a_model_that_can_think():
    vote = "{c: {exemplars: none, method: {name: vote, samples: 3}}}"
    assert plans_of(vote, backend=ScriptedBackend(thinks=True))[0].samples_per_problem == 3
    assert "every greedy sample is the same" in plans_of(vote)


@pytest.mark.parametrize(
    ("config", "sampling"),
    [
        ({"do_sample": True, "temperature": 0.6, "top_p": 0.95}, (0.6, 0, 0.95)),
        ({"do_sample": True}, (1, 0, 1)),
        ({"temperature": 0.7, "top_k": -1, "top_p": None}, (0.7, 0, 1)),
        ({"do_sample": False, "temperature": 0.6}, ()),
        ({"eos_token_id": 2}, ()),
    ],
)
def test_a_generation_config_is_read(config, sampling):
    assert tuple(sampling_in(config).values()) == sampling


def test_a_template_shows_whether_its_model_thinks():
    assert template_has_thinking("{% if enable_thinking %}/think{% endif %}")
    assert template_has_thinking("{{ content.split('</think>')[-1] }}")
    assert not template_has_thinking("You are thinking of helping. {{ messages[0].content }}")


@pytest.mark.parametrize(
    ("keys", "facts", "reason"),
    [
        ("budget: 8", ModelFacts(), None),
        ("budget: 8", PUBLISHED, OTHER_SAMPLING),
        ("budget: 8, decoding: {temperature: 0}", PUBLISHED, OTHER_BUDGET),
        ("budget: {tokens: 8, then: answer}, decoding: {temperature: 0}", PUBLISHED, None),
    ],
)
def test_an_earlier_releases_run_is_stale_only_if_the_file_now_asks_otherwise(keys, facts, reason):
    stored = replace(experiment_with("{c: {exemplars: none}}").conditions["c"], budget=8)
    wanted = experiment_with(f"{{c: {{exemplars: none, {keys}}}}}").conditions["c"]
    change = _change_in_condition(
        RunSpec(condition=stored, chat_template=True), RunSpec(condition=wanted, model_facts=facts)
    )
    assert (change.reason if change else None) == reason


def test_a_gpus_default_token_limit_comes_from_its_own_memory(monkeypatch):
    from cotstudy.engines.local.backend import LocalBackend
    from cotstudy.engines.settings import EngineSettings

    gpu = SimpleNamespace(total_memory=80 * 2**30)
    monkeypatch.setattr("torch.cuda.get_device_properties", lambda device: gpu)

    def gibibytes(device, **settings):
        backend = SimpleNamespace(device=device, settings=EngineSettings(**settings))
        return LocalBackend._nominal_memory_bytes(backend) / 2**30

    assert [gibibytes("cuda"), gibibytes("cpu"), gibibytes("cuda", memory=2**30)] == [80, 5, 1]


@pytest.mark.slow
def test_a_local_model_that_thinks_from_its_files_to_its_stored_runs(store, save_random_model):
    from cotstudy import load_runs

    folder = save_random_model()
    write(folder / "chat_template.jinja", "{{ messages[-1].content }}<think>")
    write(folder / "generation_config.json", json.dumps({"do_sample": True, "temperature": 0.6}))

    def run(decoding):
        write(
            "experiments/e.yaml",
            f"models: [{{name: {folder}, chat_template: true}}]\n"
            "problems: [{source: arithmetic, steps: [1], per_step: 2}]\n"
            f"decoding: {{max_new_tokens: 12, {decoding}}}\n"
            "conditions: {all: {exemplars: none}}",
        )
        return cli("run", "e").err

    run("temperature: 0")
    greedy_texts = set(load_runs("e").text)
    log = run("")
    assert "temperature 0.6" in log and OTHER_SAMPLING in log
    assert not greedy_texts & set(load_runs("e").text)
    assert "up to date" in run("")
    assert "2 generated" not in run("temperature: 0")
    assert set(load_runs("e").text) == greedy_texts
