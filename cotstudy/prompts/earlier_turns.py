"""Prepares the conversation before a problem's question for a chat model or for a base model."""

from itertools import groupby, takewhile

Messages = tuple[tuple[str, str], ...]  # each a role and its text


def split_off_system(turns: Messages) -> tuple[str, Messages]:
    """Return the text of the system turns that open a conversation, and the turns after them."""
    system_turns = list(takewhile(lambda turn: _role(turn) == "system", turns))
    system_text = "\n\n".join(text for _, text in system_turns)
    return system_text, turns[len(system_turns) :]


def as_questions_and_replies(turns: Messages) -> list[tuple[str, str]]:
    """Pair what the user said with what the assistant replied, for a prompt that has no roles.

    Turns in a row from one side are joined, and a system turn counts as the user's. An opening
    greeting has "" as its question, and an unanswered last message has "" as its reply.
    """
    pairs = []
    question = ""
    for is_reply, same_side_turns in groupby(turns, key=lambda turn: _role(turn) == "assistant"):
        joined_text = "\n".join(text for _, text in same_side_turns)
        if is_reply:
            pairs.append((question, joined_text))
            question = ""
        else:
            question = joined_text
    return [*pairs, (question, "")] if question else pairs


def _role(turn: tuple[str, str]) -> str:
    role, _ = turn
    return role
