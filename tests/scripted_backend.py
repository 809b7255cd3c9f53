"""A backend whose tokens are words and whose replies a test chooses, for real plans to use."""

import re
from itertools import accumulate
from unittest.mock import patch

from helpers import write

from cotstudy.experiment.load import load_experiment
from cotstudy.records import Generation
from cotstudy.runner.planning import plan_models
from cotstudy.settings import Options, Selection
from cotstudy.tasks.sets import load_problems

CHAIN = "He has 9 pens. Then 9 - 5 = 4. The answer is 4."


class ScriptedBackend:
    source = {"engine": "scripted"}
    publisher_sampling = {"temperature": 0.6, "top_k": 20, "top_p": 0.95}
    context = None
    longest_reply = None
    has_chat_template = True

    def __init__(self, reply_to=lambda request: CHAIN, abilities=("prefill",), thinks=False):
        self.thinks = thinks
        self.reply_to = reply_to
        self.abilities = frozenset(abilities)
        self.requests = []

    def can_think(self, requests):
        return self.thinks

    def open_thinking_tag(self, request):
        return ""

    def opening_before_prefill(self, request):
        return ""

    def render(self, request):
        return request

    def count_tokens(self, request):
        return None

    def generate(self, requests):
        for request in requests:
            self.requests.append(request)
            words = re.findall(r"\s*\S+", self.reply_to(request))
            reason = "length" if len(words) >= request.max_new_tokens else "eos"
            words = words[: request.max_new_tokens]
            ends = list(accumulate(map(len, words)))
            yield request, Generation("".join(words), reason, ends, [1.0] * len(ends), 0, "")


def experiment_with(conditions, more="", model="chat_template: true"):
    write(
        "experiments/e.yaml",
        f"models: [{{name: m, {model}}}]\n"
        "problems: [{source: arithmetic, steps: [1], per_step: 2}]\n"
        f"conditions: {conditions}\n{more}",
    )
    return load_experiment("e")


def plans_of(conditions, more="", backend=None, model="chat_template: true", only=()):
    """Return the checked plans, or the message with which they were refused."""
    experiment = experiment_with(conditions, more, model).narrowed(Selection(conditions=only))
    with patch("cotstudy.runner.planning.open_backend", return_value=backend or ScriptedBackend()):
        plans, failures = plan_models(experiment, load_problems(experiment.problems), Options())
    return failures[0] if failures else plans[0]


def finished(plan):
    plan.driver = plan.replay_cache(None)
    list(plan.driver.generate(plan.backend))
    return plan.record()
