from contextlib import closing
from pathlib import Path

import pytest

from cotstudy.engines.local.fast.packed import PackedModel
from cotstudy.experiment.load import load_experiment
from cotstudy.runner.generating import generate, group_for_engine
from cotstudy.runner.planning import plan_models
from cotstudy.runner.progress import Progress
from cotstudy.settings import Options
from cotstudy.storage.generations import GenerationCache
from cotstudy.tasks.sets import load_problems

STUDY = """
models: [{model}]
problems: [{{source: arithmetic, steps: [1], per_step: 3}}]
decoding: {{max_new_tokens: {limit}, temperature: 1, top_k: 3}}
conditions:
  plain: {{exemplars: none}}
  short: {{exemplars: none, budget: 20}}
  reseeded: {{exemplars: none, decoding: {{seed: 1}}}}
  other-prefix: {{exemplars: none, template: "Question: {{question}} {{reply}}"}}
control: plain
"""


def begun(model, store, limit, study=STUDY):
    Path("study.yaml").write_text(study.format(model=model, limit=limit))
    experiment = load_experiment("study.yaml")
    (plans,), _ = plan_models(experiment, load_problems(experiment.problems), Options(device="cpu"))
    for plan in plans:
        plan.driver = plan.replay_cache(store)
    return plans


@pytest.mark.parametrize(
    ("limit", "short_prefix", "sizes"), [(100, 2000, [2, 1, 1]), (600, 2000, [4]), (600, 5, [3, 1])]
)
def test_what_goes_to_the_engine_together(tiny_model, limit, short_prefix, sizes, monkeypatch):
    monkeypatch.setattr("cotstudy.runner.generating.SHORT_PREFIX_CHARACTERS", short_prefix)
    assert [len(group) for group in group_for_engine(begun(tiny_model, None, limit))] == sizes


def test_budgets_that_are_added_later_share_one_batch(tiny_model):
    more_budgets = STUDY.replace("budget: 20", "sweep: {{budget: [5, 10]}}")
    with closing(GenerationCache()) as store:
        plain = begun(tiny_model, store, 30)[0]
        generate([plain], plain.backend.load(), store, Progress("", [plain]))
        groups = group_for_engine(begun(tiny_model, store, 30, more_budgets))
    assert [plan.condition.name for plan in groups[1]] == ["short-5", "short-10"]


@pytest.mark.slow
def test_a_kill_keeps_the_unfinished_replies(tiny_model, monkeypatch):
    monkeypatch.setattr("cotstudy.engines.local.fast.engine.REPORT_SECONDS", -1)
    monkeypatch.setattr("cotstudy.runner.generating.MIN_TOKENS_TO_CACHE", 1)
    forward, steps = PackedModel.forward, []

    def texts(store, dies_at=None):
        def counted(*arguments):
            steps.append(None)
            if len(steps) == dies_at:
                raise KeyboardInterrupt
            return forward(*arguments)

        steps.clear()
        monkeypatch.setattr(PackedModel, "forward", counted)
        plan = begun(tiny_model, store, 60)[0]
        generate([plan], plan.backend.load(), store, Progress("", [plan]))
        return [reply.text for (reply,) in plan.record().replies]

    with closing(GenerationCache()) as store:
        unbroken, all_steps = texts(store), len(steps)
    Path("mlruns/generations.db").unlink()
    with closing(GenerationCache()) as store, pytest.raises(KeyboardInterrupt):
        texts(store, dies_at=all_steps - 5)
    with closing(GenerationCache()) as store:
        assert texts(store) == unbroken
        assert len(steps) < 10 < all_steps
        assert not store._db.execute("SELECT * FROM unfinished").fetchall()
