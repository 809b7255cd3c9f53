"""The counts that the 2022 home experiment reported, taken its way so that they compare."""

import re
from collections.abc import Mapping

from cotstudy.chains.analysis import Chain
from cotstudy.records import Problem


def original_counts(problem: Problem, chain: Chain, values: Mapping[str, float]) -> dict[str, int]:
    """Of one problem, whose measures are `values`. Those that it cannot tell are absent."""
    plain = [each for each in chain.equations if each.is_plain]
    correct, right_steps = bool(chain.correct), chain.right_steps
    counts = {
        "correct": correct,
        "correct_with_right_step": correct and bool(right_steps),
        "correct_without_equation": correct and not chain.equations,
        "correct_by_wrong_steps": correct and bool(chain.equations) and not right_steps,
        "hit_limit": values.get("cut_off"),
        "plain_equations": len(plain),
        "plain_equations_true": sum(equation.true for equation in plain),
        "answers_after_equation": "follows_chain" in values,
        "answers_equal_written_result": values.get("follows_chain", 0),
        "answers_equal_true_value": values.get("follows_true_value", 0),
    }
    if len(problem.steps) == 1 and problem.problem_set == "arithmetic":
        goes_on = bool(right_steps) and chain.equations[-1].start > right_steps[-1].start
        counts |= {
            "one_step": 1,
            "one_step_two_more": _two_more(chain.text) and not _two_more(problem.question),
            "one_step_copied": chain.copied,
            "one_step_right_expression": bool(chain.right_expressions),
            "one_step_wrong_result": bool(chain.right_expressions) and not right_steps,
            "one_step_spoiled": goes_on and not correct,
        }
    return {name: int(count) for name, count in counts.items() if count is not None}


def _two_more(text: str) -> bool:
    return bool(re.search(r"\b2 more\b", text))
