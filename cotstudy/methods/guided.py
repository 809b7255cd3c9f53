"""Given the right steps so far: can the model plan the next one, and can it compute it?"""

from dataclasses import replace

from cotstudy.chains.arithmetic.equations import find_equations
from cotstudy.methods.continuing import past_thinking
from cotstudy.methods.rounds import Dialogue
from cotstudy.prompts.prompt import Prompt
from cotstudy.records import GuidedStep, Problem
from cotstudy.settings import Exemplar


def with_guidance(dialogue: Dialogue, prompt: Prompt, problem: Problem) -> Dialogue:
    """The reply stays the model's own, so that its accuracy and other measures are real."""
    reply = yield from dialogue
    written = prompt.styled(Exemplar(problem.question, problem.solution, ""))
    written = f" {written}" if prompt.prefill else prompt.opening(written)
    request = prompt.request(problem.question)
    chain = prompt.prefill + past_thinking(request, prompt.prefill, written)
    expressions, requests = [], []
    for equation in find_equations(chain):
        text = chain[equation.start : equation.end]
        if equation.true and "=" in text:
            # A space belongs to the token after it, so it is scored with that token.
            lead = chain[: equation.start].rstrip(" ")
            expression_end = equation.start + len(text.partition("=")[0].rstrip())
            equals_end = equation.start + text.rindex("=") + 1
            expressions.append(chain[equation.start : expression_end])
            requests.append(request.scoring(lead, chain[len(lead) : expression_end]))
            requests.append(request.scoring(chain[:equals_end], chain[equals_end : equation.end]))
    scores = yield requests
    steps = [
        GuidedStep(
            text, step.probability, step.is_first_choice, result.probability, result.is_first_choice
        )
        for text, step, result in zip(expressions, scores[::2], scores[1::2], strict=True)
    ]
    return replace(reply, guided=steps or None)
