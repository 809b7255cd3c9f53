"""How a method goes on with a reply, which may be in the middle of its thinking."""

from dataclasses import replace

from cotstudy.chains.thinking import find_thinking
from cotstudy.records import Request

ANSWER_TOKENS = 16  # for a pass that asks only for the answer


def continued(request: Request, text: str) -> Request:
    """The request for the rest of a reply that goes on with `text`."""
    thinking = find_thinking(text)
    missing_mark = thinking.missing_mark if thinking else request.missing_mark
    return replace(request, prompt=request.prompt + text, missing_mark=missing_mark)


def past_thinking(request: Request, text: str, words: str) -> str:
    """`words` as they must follow `text` to stand outside the thinking."""
    mark = continued(request, text).missing_mark
    return f"\n{mark}\n\n{words.lstrip()}" if mark else words


def lead_of(answer_phrase: str) -> str:
    """The words that ask for the answer. A space after them belongs to the answer's token."""
    return answer_phrase.partition("{answer}")[0].rstrip()
