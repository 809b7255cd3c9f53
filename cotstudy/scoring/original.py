"""The counts that the 2022 home experiment reported, taken its way so that they compare."""

import re

from cotstudy.scoring.item import Item
from cotstudy.scoring.measures import follows_chain, follows_true_value


def original_counts(items: list[Item]) -> dict[str, int]:
    plain = [equation for item in items for equation in item.chain.equations if equation.is_plain]
    one_step = [
        item.chain
        for item in items
        if len(item.problem.steps) == 1 and item.problem.problem_set == "arithmetic"
    ]
    expressed = [chain for chain in one_step if chain.right_expressions]
    correct = [item.chain for item in items if item.chain.correct]
    with_step = sum(bool(chain.right_steps) for chain in correct)
    without_equation = sum(not chain.equations for chain in correct)
    return {
        "correct": len(correct),
        "correct_with_right_step": with_step,
        "correct_without_equation": without_equation,
        "correct_by_wrong_steps": len(correct) - with_step - without_equation,
        "hit_limit": sum(bool(item.cut_off) for item in items),
        "plain_equations": len(plain),
        "plain_equations_true": sum(equation.true for equation in plain),
        "answers_after_equation": sum(follows_chain(item) is not None for item in items),
        "answers_equal_written_result": sum(bool(follows_chain(item)) for item in items),
        "answers_equal_true_value": sum(bool(follows_true_value(item)) for item in items),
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


def known_original_counts(items: list[Item]) -> dict[str, int]:
    """Without those that would be zero only because this run cannot tell."""
    counts = original_counts(items)
    if any(item.cut_off is None for item in items):
        del counts["hit_limit"]
    return {name: n for name, n in counts.items() if counts["one_step"] or "one_step" not in name}


def _says_two_more(text: str) -> bool:
    return bool(re.search(r"\b2 more\b", text))
