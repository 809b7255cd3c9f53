"""Guesses a looping sequence's next tokens, for the model to confirm as a block in one step."""

LONGEST_DRAFT = 24
MATCHED_TOKENS = 4  # a shorter repeat is often no loop, and a wrong draft costs time


def draft(generated: list[int], limit: int) -> list[int]:
    """Continue the period of the tail, by fewer tokens than have already repeated."""
    end = len(generated)
    repeated, period = 0, 0
    for shift in range(1, end - MATCHED_TOKENS + 1):
        length = 0
        while length < end - shift and generated[-1 - length] == generated[-1 - length - shift]:
            length += 1
        if length > repeated:
            repeated, period = length, shift
        if repeated > LONGEST_DRAFT + 1:
            break
    if repeated < MATCHED_TOKENS:
        return []
    count = min(repeated - 2, LONGEST_DRAFT, limit)
    return [generated[end - period + index % period] for index in range(count)]
