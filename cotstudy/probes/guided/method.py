"""The method `guided`. It scores each expression and each result of the right chain."""

from cotstudy.methods.declare import method
from cotstudy.methods.draft import Draft, Pass, Passes
from cotstudy.probes.guided.finding import GuidedStep
from cotstudy.reader import find_equations
from cotstudy.settings import Exemplar


@method(needs=["scoring", "steps"], interferes=False, rereads=False)
def guided(start: Draft) -> Passes:
    """Besides the reply, the probability of each step of the right chain is measured."""
    # Each `yield` hands model calls to the runner, and gets back their results.
    reply = yield start.continued()  # the model's own reply, which is graded as usual

    # The right chain is the problem's reference solution. It is scored by teacher forcing.
    # A step such as "9 - 5 = 4" takes two calls: for the expression "9 - 5", then for the result.
    expressions, scoring_calls = _scoring_passes(_with_reference_solution(start))
    all_scores = yield scoring_calls
    scores = iter(all_scores)
    steps = []
    for expression in expressions:
        expression_score = next(scores)
        result_score = next(scores)
        steps.append(
            GuidedStep(
                expression,
                expression_score.probability,
                expression_score.is_first_choice,
                result_score.probability,
                result_score.is_first_choice,
            )
        )
    return reply.finished(guided=steps) if steps else reply  # The steps are stored with the reply.


def _scoring_passes(right_chain: Draft) -> tuple[list[str], list[Pass]]:
    """Return the expression of each true equation in a chain, and two model calls for each.

    `right_chain` is the problem's reference solution. For "9 - 5 = 4", the first call (a `Pass`)
    measures the probability of " 9 - 5" and the second that of " 4", given all the text before.
    """
    text = right_chain.text

    def score_span(span_start: int, span_end: int) -> Pass:
        """Return a pass that measures the probability of this span, given the text before it."""
        return right_chain.cut(span_start).scored(text[span_start:span_end], measurement=True)

    expressions = []
    passes = []
    for equation in find_equations(text):
        equation_text = text[equation.start : equation.end]
        # An equation in words, such as "9 minus 5 is 4", has no "=" at which to split it.
        if not (equation.true and "=" in equation_text):
            continue
        left_side, _, _ = equation_text.partition("=")
        expression = left_side.rstrip()
        # A space belongs to the token after it, so it is scored with that token.
        expression_start = len(text[: equation.start].rstrip(" "))
        expression_end = equation.start + len(expression)
        result_start = equation.start + equation_text.rindex("=") + 1  # just after the last "="
        expressions.append(expression)
        passes.append(score_span(expression_start, expression_end))
        passes.append(score_span(result_start, equation.end))
    return expressions, passes


def _with_reference_solution(start: Draft) -> Draft:
    """Return a draft whose reply is the problem's reference solution, in the exemplars' style."""
    prompt = start.prompt
    solution = prompt.exemplar_reply(
        Exemplar(start.problem.question, start.problem.solution, answer="")
    )
    # A space separates the solution from a prefill. Without a prefill, the solution begins the
    # reply, and gets whatever whitespace the template puts there.
    solution = f" {solution}" if prompt.prefill else prompt.with_leading_space(solution)
    # If the thinking is open, a tag closes it before the solution.
    return start.add(start.with_closing_tag_if_open(solution))
