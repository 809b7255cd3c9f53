"""Given the right steps so far: can the model plan the next one, and can it compute it?"""

from cotstudy.chains.arithmetic.equations import find_equations
from cotstudy.methods.declare import method
from cotstudy.methods.draft import Draft, Passes
from cotstudy.records import GuidedStep
from cotstudy.settings import Exemplar


@method(needs=["scoring", "steps"], interferes=False, rereads=False)
def guided(start: Draft) -> Passes:
    """Besides the reply, the probability of each step of the right chain is measured."""
    reply = yield start.continued()  # so that its accuracy and other measures are real
    written = start.prompt.styled(Exemplar(start.problem.question, start.problem.solution, ""))
    written = f" {written}" if start.prompt.prefill else start.prompt.opening(written)
    right = start.add(start.past_thinking(written))
    chain, expressions, asked = right.text, [], []
    for equation in find_equations(chain):
        text = chain[equation.start : equation.end]
        if equation.true and "=" in text:
            # A space belongs to the token after it, so it is scored with that token.
            lead_end = len(chain[: equation.start].rstrip(" "))
            expression_end = equation.start + len(text.partition("=")[0].rstrip())
            equals_end = equation.start + text.rindex("=") + 1
            expressions.append(chain[equation.start : expression_end])
            asked.append(right.cut(lead_end).scored(chain[lead_end:expression_end]))
            asked.append(right.cut(equals_end).scored(chain[equals_end : equation.end]))
    scores = yield asked
    steps = [
        GuidedStep(
            text, step.probability, step.is_first_choice, result.probability, result.is_first_choice
        )
        for text, step, result in zip(expressions, scores[::2], scores[1::2], strict=True)
    ]
    return reply.finished(guided=steps or None)
