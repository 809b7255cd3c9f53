"""Continuous batching: decides which tokens each sequence feeds into the next forward pass.

The fast engine calls `Scheduler.schedule` once a step. The scheduler owns the KV cache's slots:
it admits sequences while they fit, lets them share common beginnings, and preempts the youngest
when the cache is full. Room that is left in a step goes to speculative decoding.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cotstudy.engines.base import LONG_LIMIT
from cotstudy.engines.local.decoding import Decoder
from cotstudy.engines.local.fast.cache import KVCache, Slots
from cotstudy.engines.local.fast.packed import Feed
from cotstudy.engines.sampling import Logits

LEAST_GROWTH = 6  # slots that are kept free for any running sequence
RECENT_REPLIES = 256  # finished replies whose lengths predict those of the next


@dataclass(eq=False)
class Sequence:
    """A request as the scheduler sees it: its tokens after the shared prefix, and their slots."""

    decoder: Decoder
    prompt: NDArray[np.int32]  # without the shared prefix
    limit: int  # the most tokens that it may generate under this scheduler
    # One cache slot for each token that has been fed to the model.
    slots: Slots = field(default_factory=lambda: np.empty(0, dtype=np.int64))

    @property
    def tokens(self) -> NDArray[np.int32]:
        """The prompt's tokens after the shared prefix, followed by the generated ones."""
        return np.append(self.prompt, np.array(self.decoder.tokens, dtype=np.int32))

    @property
    def has_ended(self) -> bool:
        """Whether the reply is done, or has reached this scheduler's limit for it."""
        # `decoder.tokens` holds only the reply, whereas `self.tokens` has the prompt too.
        return self.decoder.is_done or len(self.decoder.tokens) >= self.limit

    @property
    def limit_group(self) -> int:
        """A key for similar token limits, such as 512 to 1,023, whose replies tend to be alike."""
        return self.limit.bit_length()

    @property
    def uncached_tokens(self) -> list[int]:
        """The tokens that have no cache slot yet, and so must still be fed to the model."""
        cached_count = len(self.slots)
        cached_reply_count = max(0, cached_count - len(self.prompt))
        return self.prompt[cached_count:].tolist() + self.decoder.tokens[cached_reply_count:]

    def decode_tokens(self, feed: Feed, logit_rows: Iterable[Logits]) -> int:
        """Decode a token from each row of logits, and return how many tokens were added.

        `feed` is this sequence's input to the forward pass, and may end with speculated (guessed)
        tokens. Each row after the first is valid only if the guesses before it were right. So
        decoding stops as soon as the model's choice differs from a guess.
        """
        length_before = len(self.decoder.tokens)
        # The feed ends with one real token and then the speculated ones. Each has a row of logits.
        speculated = feed.tokens[len(feed.tokens) - feed.logit_count + 1 :]
        for logits, expected_token in zip(logit_rows, [*speculated, None], strict=False):
            token = self.decoder.take(logits)
            if token != expected_token or self.has_ended:
                break
        return len(self.decoder.tokens) - length_before


Batch = list[tuple[Sequence, Feed]]  # the sequences of one step, with what each feeds into it


class StepSizes(NamedTuple):
    """Three numbers of tokens in a forward pass, which describe a device's speed."""

    memory_bound: int  # Up to this, the pass waits for the weights, and more tokens take no time.
    efficient: int  # From this on, a token costs hardly less in a larger pass.
    largest: int  # The scheduler fills a pass up to about this.


class _Guess(NamedTuple):
    """The tokens that an n-gram match predicts for one sequence of a batch."""

    match_length: int
    tokens: list[int]
    sequence: Sequence
    feed: Feed


def common_length(first: NDArray[np.int32], second: NDArray[np.int32]) -> int:
    """Return the length of the longest common prefix of two arrays of tokens."""
    shorter_length = min(len(first), len(second))
    differs = first[:shorter_length] != second[:shorter_length]
    # `argmax` finds the first True. The appended one stands for the end of the shorter array.
    return int(np.append(differs, True).argmax())


class Scheduler:
    """The queues of waiting and running sequences, and the rules that fill a step from them.

    order.py sorts the waiting sequences, so that each can share slots with the one before it.
    Follow-ups and preempted sequences are later put ahead of them.
    """

    def __init__(self, cache: KVCache, waiting: deque[Sequence], step_sizes: StepSizes) -> None:
        self.cache = cache
        self.waiting = waiting
        self.running: list[Sequence] = []  # oldest first
        self.step_sizes = step_sizes
        # The lengths of finished replies, by `limit_group`, predict how much cache the next need.
        self.recent_lengths: dict[int, deque[int]] = defaultdict(
            lambda: deque(maxlen=RECENT_REPLIES)
        )

    def schedule(self) -> Batch:
        """Return the next forward pass's batch, which is empty once all sequences are done.

        If the cache cannot hold the running sequences' next tokens, some are preempted first. A
        batch is then filled to the largest step size, in this order of priority: the running
        sequences' next tokens, speculated tokens for replies that loop, and the prompts of waiting
        sequences. A batch that is still small enough to be bound by memory gets n-gram guesses.
        """
        if self.waiting and not self.running:
            self.running.append(self.waiting.popleft())
        while self.cache.free_slot_count < sum(
            len(sequence.uncached_tokens) for sequence in self.running
        ):
            self._preempt()

        step_tokens = self.step_sizes.largest
        batch = [
            (sequence, self._make_feed(sequence, sequence.uncached_tokens[:step_tokens]))
            for sequence in self.running
        ]
        tokens_left = step_tokens - sum(len(feed.tokens) for _, feed in batch)
        for sequence, feed in batch:
            if feed.logit_count:  # only a sequence that has read its whole prompt needs logits
                loop_tokens = sequence.decoder.predict_loop_tokens()[: max(0, tokens_left)]
                tokens_left -= self._speculate(sequence, feed, loop_tokens)
        while tokens_left > 0 and (admitted := self._admit()):
            feed = self._make_feed(admitted, admitted.uncached_tokens[:tokens_left])
            batch.append((admitted, feed))
            tokens_left -= len(feed.tokens)

        scheduled_count = step_tokens - tokens_left
        # A small pass waits for the weights anyway, so filling it up to this size takes no time.
        spare_token_count = self.step_sizes.memory_bound - scheduled_count
        self._speculate_from_ngrams(batch, max_tokens=spare_token_count)
        return batch

    def truncate(self, sequence: Sequence, length: int) -> None:
        """Release all but the first `length` of a sequence's cache slots."""
        self.cache.release(sequence.slots[length:])
        sequence.slots = sequence.slots[:length]

    def finish(self, sequence: Sequence) -> None:
        """Retire a running sequence: record its reply's length, and release its cache slots."""
        self.running.remove(sequence)
        self.recent_lengths[sequence.limit_group].append(len(sequence.decoder.tokens))
        self.truncate(sequence, 0)

    def put_next(self, sequences: list[Sequence], donor: Sequence) -> None:
        """Put sequences at the head of the waiting queue, keeping their order.

        Each one reuses the KV cache entries of the sequence `donor` for their common prefix.
        """
        for sequence in reversed(sequences):
            self._share_slots(sequence, donor)
            self.waiting.appendleft(sequence)

    def _share_slots(self, receiver: Sequence, donor: Sequence) -> None:
        """Let one sequence reuse another's KV cache entries (slots) for their common prefix.

        The receiver gives up its own slots for the donor's, but only if those cover more of its
        tokens. Its last token is never shared, since it must be fed to the model to get logits.
        """
        donor_cached_tokens = donor.tokens[: len(donor.slots)]
        shared_length = common_length(donor_cached_tokens, receiver.tokens[:-1])
        if shared_length > len(receiver.slots):
            self.truncate(receiver, length=0)
            receiver.slots = self.cache.share(donor.slots[:shared_length])

    def _make_feed(self, sequence: Sequence, tokens: list[int]) -> Feed:
        """Allocate cache slots for a sequence's next tokens, and return them as a `Feed`.

        While this sequence is reading its prompt, the first waiting sequence also gets to share the
        slots of their common prefix, so that it need not compute those tokens again.
        """
        is_in_prefill = len(sequence.slots) < len(sequence.prompt)
        sequence.slots = np.append(sequence.slots, self.cache.allocate(len(tokens)))
        if is_in_prefill and self.waiting:  # the next in the queue has the most similar prompt
            self._share_slots(self.waiting[0], donor=sequence)
        logit_count = 0 if sequence.uncached_tokens else 1  # none until the prompt is all read
        return Feed(tokens, sequence.slots, logit_count, sequence.decoder.is_greedy)

    def _speculate_from_ngrams(self, batch: Batch, max_tokens: int) -> None:
        """Add up to `max_tokens` guessed tokens to a batch, for speculative decoding.

        If a reply's last n tokens also occur earlier in it or in its prompt, the guess is what
        followed them there. A longer match is likelier to be right, so the replies with the longest
        are served first.
        """
        if max_tokens <= 0:
            return
        guesses = []
        for sequence, feed in batch:
            if feed.logit_count == 1:  # it has read its prompt, and has speculated nothing yet
                match_length, tokens = sequence.decoder.look_up_ngram()
                guesses.append(_Guess(match_length, tokens, sequence, feed))
        tokens_left = max_tokens
        for guess in sorted(guesses, key=lambda guess: guess.match_length, reverse=True):
            tokens_left -= self._speculate(guess.sequence, guess.feed, guess.tokens[:tokens_left])

    def _speculate(self, sequence: Sequence, feed: Feed, tokens: list[int]) -> int:
        """Append guessed tokens to a sequence's input for this step, and return how many.

        The model checks the guesses in the same forward pass. Those that would exceed the reply's
        limit or the free cache slots are dropped.
        """
        # The model adds one token of its own after the last speculated one.
        allowed_count = sequence.limit - len(sequence.decoder.tokens) - 1
        tokens = tokens[: min(allowed_count, self.cache.free_slot_count)]
        if tokens:
            sequence.slots = np.append(sequence.slots, self.cache.allocate(len(tokens)))
            feed.slots = sequence.slots
            feed.tokens += tokens
            feed.logit_count += len(tokens)
        return len(tokens)

    def _admit(self) -> Sequence | None:
        """Start and return the next waiting sequence, if the cache has room for it.

        Return None if none is waiting, or there is no room.
        """
        if not self.waiting:
            return None
        candidate = self.waiting[0]
        if self.cache.free_slot_count < self._slots_needed_to_start(candidate):
            return None
        self.running.append(self.waiting.popleft())
        return candidate

    def _slots_needed_to_start(self, candidate: Sequence) -> float:
        """Estimate the free cache slots that a waiting sequence needs in order to run to its end.

        They must hold its prompt, its reply, and what the running sequences will add before that
        reply ends. A sequence's growth is the number of tokens that it has yet to generate.
        """
        # Once enough sequences run for a step to be efficient, a further long reply gains little,
        # and preempting it costs much. So growth is then estimated high.
        is_cautious = (
            candidate.limit > LONG_LIMIT and len(self.running) >= self.step_sizes.efficient
        )
        if is_cautious:
            growth_of = partial(_cautious_growth, self._cautious_reply_length(candidate))
        else:
            mean_lengths = {group: fmean(lengths) for group, lengths in self.recent_lengths.items()}
            growth_of = partial(_expected_growth, mean_lengths)
        candidate_growth = growth_of(candidate)
        # Others count only for as long as the candidate runs, since it then frees its slots.
        running_growth = sum(min(candidate_growth, growth_of(other)) for other in self.running)
        return len(candidate.uncached_tokens) + candidate_growth + running_growth

    def _cautious_reply_length(self, candidate: Sequence) -> float:
        """Return a high estimate of a reply's length, which is infinite until one has finished.

        Short replies finish first, so their mean is too low. The tokens of the replies that still
        run are therefore added to the sum, but those replies are not added to the count. Only
        replies whose token limit is like the candidate's are used.
        """
        finished_lengths = self.recent_lengths.get(candidate.limit_group)
        if not finished_lengths:
            return math.inf
        running_lengths = [
            len(sequence.decoder.tokens)
            for sequence in self.running
            if sequence.limit_group == candidate.limit_group
        ]
        return (sum(finished_lengths) + sum(running_lengths)) / len(finished_lengths)

    def _preempt(self) -> None:
        """Free cache slots by making one sequence give up its slots, to recompute them later.

        Normally the youngest running sequence goes back to the head of the queue. If only one is
        running, it is known to fit the cache alone, so the shortage comes from waiting sequences
        that hold shared slots. The last of those then gives them up.
        """
        if len(self.running) > 1:
            youngest = self.running.pop()
            self.truncate(youngest, 0)
            self.put_next([youngest], donor=self.running[-1])
        else:
            holder = next(sequence for sequence in reversed(self.waiting) if len(sequence.slots))
            self.truncate(holder, 0)


def _cautious_growth(token_count: float, sequence: Sequence) -> float:
    """Assume that a sequence generates `token_count` more tokens, as far as its limit allows."""
    return min(token_count, sequence.limit - len(sequence.decoder.tokens))


def _expected_growth(mean_lengths: dict[int, float], sequence: Sequence) -> float:
    """Estimate how many more tokens a sequence will generate.

    A reply is expected to be as long as recent replies that had a similar token limit.
    `mean_lengths` holds their mean lengths, by `limit_group`. If no such reply has finished yet,
    the estimate is a third of the limit, but at most LONG_LIMIT, since few reach a high limit.
    """
    length = len(sequence.decoder.tokens)
    mean_length = mean_lengths.get(sequence.limit_group)
    expected_length = mean_length or min(sequence.limit / 3, LONG_LIMIT)
    # A reply that has outgrown the expectation is taken to grow by another quarter.
    growth = max(expected_length - length, length / 4, LEAST_GROWTH)
    return min(growth, sequence.limit - length)
