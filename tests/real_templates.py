"""Models' real chat templates, read from the installed `trl`, and what each model writes."""

from importlib.metadata import distribution
from typing import NamedTuple

from helpers import write

from cotstudy.experiment.load import load_experiment
from cotstudy.methods.draft import Draft
from cotstudy.records import Generation, Segment
from cotstudy.runner.planning import plan_models
from cotstudy.settings import Options
from cotstudy.tasks.sets import load_problems

ANALYSIS = "<|channel|>analysis<|message|>"
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
DEEPSEEK_TURN = "<｜Assistant｜>"
QWEN_TURN = "<|im_start|>assistant\n"


class Family(NamedTuple):
    turn: str  # how the template begins the model's turn
    template_opening: str  # what the template then writes, with thinking on
    model_opening: str  # what the model then writes
    closing_tag: str
    when_off: str | None  # what follows the turn with thinking off, if it can be switched off

    @property
    def thinking(self):
        """The end of a prompt that is followed by the first word of the thinking."""
        return self.turn + self.template_opening + self.model_opening


FAMILIES = {
    "qwen3": Family(QWEN_TURN, "", "<think>\n", "</think>", "<think>\n\n</think>\n\n"),
    "qwen3_thinking_2507": Family(QWEN_TURN, "<think>\n", "", "</think>", None),
    "qwen3_6": Family(QWEN_TURN, "<think>\n", "", "</think>", "<think>\n\n</think>\n\n"),
    "smollm3": Family(QWEN_TURN, "", "<think>\n", "</think>", "<think>\n\n</think>\n"),
    "deepseek_r1_distill": Family(DEEPSEEK_TURN, "<think>\n", "", "</think>", None),
    "deepseekv3_v2": Family(DEEPSEEK_TURN, "", "<think>\n", "</think>", None),  # R1-0528
    "deepseekv3_v5": Family(DEEPSEEK_TURN, "<think>", "", "</think>", "</think>"),  # V3.1
    "gptoss": Family("<|end|><|start|>assistant", "", ANALYSIS, FINAL, None),
    "gemma4": Family("<|turn>model\n", "", "<|channel>thought\n", "<channel|>", ""),
    "gemma4_v10": Family(  # Gemma 4 31B
        "<|turn>model\n", "", "<|channel>thought\n", "<channel|>", "<|channel>thought\n<channel|>"
    ),
}


def template_path(name):
    return distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")


def plan_and_failures(model, condition):
    """Plans one problem for a chat model, given as its keys in YAML, under one condition."""
    write(
        "e.yaml",
        f"models: [{{{model}, chat_template: true}}]\n"
        "problems: [{source: arithmetic, steps: [1], per_step: 1}]\n"
        f"conditions: {{c: {{exemplars: none, {condition}}}}}",
    )
    experiment = load_experiment("e.yaml")
    problems = load_problems(experiment.problems)
    plans, failures = plan_models(experiment, problems, Options())
    return (plans[0][0] if plans else None), failures


def plan_for(model, condition):
    plan, failures = plan_and_failures(model, condition)
    assert not failures, failures
    return plan


def first_draft(plan):
    return Draft.begin(plan.prompt, plan.example_problem)


def answer(plan, model_pass):
    """Has the plan's model answer one pass, and returns the longer draft."""
    request = plan.backend.render(model_pass.request)
    with plan.backend.start() as engine:
        [(_request, generation)] = engine.generate([request])
    assert isinstance(generation, Generation), generation
    return model_pass.draft.add(Segment.of(generation))
