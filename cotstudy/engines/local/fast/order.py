"""Chooses the order in which the fast engine starts its requests. No text depends on it.

Two things make an order fast. Prompts that begin alike should be neighbours, so that they share
cache slots. And long replies should start first, or the batch ends with a few that run alone.
"""

from itertools import pairwise
from statistics import fmean

from cotstudy.engines.base import LONG_LIMIT
from cotstudy.engines.local.decoding import Decoder
from cotstudy.engines.local.fast.scheduler import common_length

# Two prompts stay together if they share this many more tokens than all the prompts do.
RELATED_TOKENS = 32


def sorted_by_prompt(decoders: list[Decoder]) -> list[Decoder]:
    """Return the decoders in an order that brings together the prompts that begin alike."""
    return sorted(decoders, key=lambda decoder: decoder.prompt.tobytes())


def starting_order(decoders: list[Decoder]) -> list[Decoder]:
    """Return the decoders with those first whose replies are likely to be longest.

    Only the prompts are known, and a longer question tends to get a longer reply. Replies with a
    low token limit cannot delay the end for long. They come last, unless they share a prompt's
    beginning with a long one.
    """
    ordered = []
    # Prompts usually branch twice: by their condition's instructions, and then by their question.
    for branch in _branches_longest_first(sorted_by_prompt(decoders)):
        for sub_branch in _branches_longest_first(branch):
            ordered += sub_branch
    return ordered


def _branches_longest_first(decoders: list[Decoder]) -> list[list[Decoder]]:
    """Split decoders into branches where their prompts diverge, with the longest prompts first.

    The decoders must be sorted by prompt. Neighbours stay in one branch if they share a much longer
    prefix than all the prompts do, as the repeats of a problem or the questions on one passage may.
    """
    shared_lengths = [
        common_length(first.prompt, second.prompt) for first, second in pairwise(decoders)
    ]
    if not shared_lengths:  # There are fewer than two decoders.
        return [decoders]
    related_length = min(shared_lengths) + RELATED_TOKENS
    branches = [[decoders[0]]]
    for decoder, shared_length in zip(decoders[1:], shared_lengths, strict=True):
        if shared_length < related_length:
            branches.append([])
        branches[-1].append(decoder)
    return sorted(branches, key=_prompt_length_of_long_replies, reverse=True)


def _prompt_length_of_long_replies(decoders: list[Decoder]) -> float:
    """Return the mean prompt length of the decoders with a high token limit, or 0 if none has."""
    lengths = [len(decoder.prompt) for decoder in decoders if decoder.limit > LONG_LIMIT]
    return fmean(lengths) if lengths else 0
