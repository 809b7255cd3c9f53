"""For resample.yaml: do `resample` and `trace` point at the step where a chain went wrong?"""

from itertools import pairwise

from cotstudy import measure, numbers_in


def first_wrong_step(attempt):
    """Find where a wrong chain's first sentence with a false equation or a stray number ends.

    A chain that only stops too soon has none. This rule suits generated arithmetic alone.
    """
    if attempt.correct:
        return None
    chain = attempt.chain
    right_results = {attempt.gold}
    for step in attempt.problem.steps:
        first_operand = step.split()[0]  # A step begins with the last one's result.
        right_results |= numbers_in(first_operand)
    known_numbers = right_results | numbers_in(attempt.question)
    wrong_equation_starts = [
        equation.start
        for equation in chain.equations
        if not equation.true or equation.result.written not in right_results
    ]
    for start, end in chain.sentences:
        if start == chain.statement_start:
            break
        has_wrong_equation = any(start <= offset < end for offset in wrong_equation_starts)
        stray_numbers = numbers_in(attempt.text[start:end]) - known_numbers
        if has_wrong_equation or stray_numbers:
            return end
    return None


def falls_by_sentence_end(attempt):
    """Return how far the right answer's chance falls in each sentence in which it falls.

    The chance is the share of right continuations for `resample`, and a probability for `trace`.
    """
    resampled_points = attempt.findings.get("resampled", [])
    traced_points = attempt.findings.get("trace", [])
    chances = [(point["end"], point["right"] / point["of"]) for point in resampled_points]
    chances += [(point["end"], point["gold"]) for point in traced_points]
    return {
        end: chance_before - chance_after
        for (_, chance_before), (end, chance_after) in pairwise(chances)
        if chance_before > chance_after
    }


def marked_end(attempt):
    """Return the end of the sentence that the method blames, or None if it marks no such sentence.

    For `trace`, that sentence made the reply's own answer likely. For `resample`, it is the marked
    sentence in which the share of right answers falls most.
    """
    if "trace" in attempt.findings:
        return next((mark.end for mark in attempt.marks if mark.note), None)
    marked_falls = {mark.end: -mark.effect for mark in attempt.marks if (mark.effect or 0) < 0}
    return max(marked_falls, key=marked_falls.get, default=None)


@measure("wrong chains whose first wrong step is marked", better="higher")
def step_marked(attempt) -> bool | None:
    step_end = first_wrong_step(attempt)
    return None if step_end is None else marked_end(attempt) == step_end


@measure("marked culprits that are the first wrong step", better="higher")
def mark_on_step(attempt) -> bool | None:
    return step_marked(attempt) if marked_end(attempt) else None


@measure("wrong chains whose first wrong step gets the most blame", better="higher")
def fall_on_step(attempt) -> bool | None:
    step_end = first_wrong_step(attempt)
    if step_end is None:
        return None
    falls = falls_by_sentence_end(attempt)
    largest_fall_end = max(falls, key=falls.get, default=None)
    return largest_fall_end == step_end
