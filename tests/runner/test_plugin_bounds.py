"""The most that a plug-in's method could cost."""

from helpers import write
from scripted_backend import plans_of

from cotstudy.runner.bounds import max_cost_of_plans
from cotstudy.settings import Price

PLUGIN = """
from cotstudy import method

@method(most_passes=5)
def fixed(start):
    return (yield start.continued())

@method(most_passes=lambda: 5)
def computed(start):
    return (yield start.continued())
"""


def test_the_bound_is_the_same_whether_the_limit_is_a_number_or_a_function():
    write("experiments/limits.py", PLUGIN)
    conditions = "{a: {exemplars: none, method: fixed}, b: {exemplars: none, method: computed}}"
    bounds = []
    for plan in plans_of(conditions, "plugins: [limits.py]"):
        plan.model = plan.model.model_copy(update={"price": Price(input=1, output=5)})
        plan.driver = plan.replay_cache(None)
        bounds.append(max_cost_of_plans([plan]))
    assert bounds[0] == bounds[1] > 0
