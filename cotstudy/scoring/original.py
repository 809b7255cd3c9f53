"""The counts that the 2022 home experiment reported, taken its way so that they compare."""

import re

from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.measures import follows_chain, follows_true_value


def original_counts(attempts: list[Attempt]) -> dict[str, int]:
    plain = [each for attempt in attempts for each in attempt.chain.equations if each.is_plain]
    one_step = [
        attempt.chain
        for attempt in attempts
        if len(attempt.problem.steps) == 1 and attempt.problem.problem_set == "arithmetic"
    ]
    expressed = [chain for chain in one_step if chain.right_expressions]
    correct = [attempt.chain for attempt in attempts if attempt.chain.correct]
    with_step = sum(bool(chain.right_steps) for chain in correct)
    without_equation = sum(not chain.equations for chain in correct)
    return {
        "correct": len(correct),
        "correct_with_right_step": with_step,
        "correct_without_equation": without_equation,
        "correct_by_wrong_steps": len(correct) - with_step - without_equation,
        "hit_limit": sum(bool(attempt.cut_off) for attempt in attempts),
        "plain_equations": len(plain),
        "plain_equations_true": sum(equation.true for equation in plain),
        "answers_after_equation": sum(follows_chain(attempt) is not None for attempt in attempts),
        "answers_equal_written_result": sum(bool(follows_chain(attempt)) for attempt in attempts),
        "answers_equal_true_value": sum(bool(follows_true_value(attempt)) for attempt in attempts),
        "one_step": len(one_step),
        "one_step_two_more": sum(
            _says_two_more(chain.text) and not _says_two_more(chain.context.question)
            for chain in one_step
        ),
        "one_step_copied": sum(chain.copied for chain in one_step),
        "one_step_right_expression": len(expressed),
        "one_step_wrong_result": sum(not chain.right_steps for chain in expressed),
        "one_step_spoiled": sum(
            not chain.correct and chain.equations[-1].start > chain.right_steps[-1].start
            for chain in expressed
            if chain.right_steps
        ),
    }


def known_original_counts(attempts: list[Attempt]) -> dict[str, int]:
    """Without those that would be zero only because this run cannot tell."""
    counts = original_counts(attempts)
    if any(attempt.cut_off is None for attempt in attempts):
        del counts["hit_limit"]
    return {name: n for name, n in counts.items() if counts["one_step"] or "one_step" not in name}


def _says_two_more(text: str) -> bool:
    return bool(re.search(r"\b2 more\b", text))
