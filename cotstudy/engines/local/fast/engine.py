"""The default local engine, whose loop is: schedule a batch, run it, collect its tokens.

It computes the prefix that all prompts share once, packs many sequences into one input without
padding (packed.py), and speculates on repeated text. scheduler.py chooses each step's tokens.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cotstudy.engines.base import Failure, Outcome, Unfinished
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.decoding import Decoder, ReplyDecoder, start_decoding
from cotstudy.engines.local.fast.cache import KVCache
from cotstudy.engines.local.fast.families import rope_switch_length
from cotstudy.engines.local.fast.order import sorted_by_prompt, starting_order
from cotstudy.engines.local.fast.packed import Feed, PackedModel
from cotstudy.engines.local.fast.scheduler import (
    Batch,
    Scheduler,
    Sequence,
    StepSizes,
    common_length,
)
from cotstudy.engines.local.machine import FairThreads, describe_hardware
from cotstudy.engines.local.weights import Precision
from cotstudy.engines.sampling import Logits
from cotstudy.records import Request

CPU_STEP_TOKENS = 256  # enough for the full matrix rate; more only overflows the processor's caches
GPU_STEP_TOKENS = 1024
REPORT_SECONDS = 10  # between two reports of the unfinished replies: the most that a kill costs


class FastEngine:
    """A `ResumableEngine` that generates for many requests at once, with continuous batching."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        model: Any,
        cache_slots: int,
        precision: Precision,
        memory_bound_tokens: int,
        make_room: Callable[[], None],
    ) -> None:
        self.checkpoint = checkpoint
        self.settings = precision.settings
        self.hardware = describe_hardware(precision.device)
        cache_dtype = precision.cache_dtype(model.config)
        self.cache = KVCache(model.config, cache_slots, precision.device, cache_dtype)
        self.model = PackedModel(model, self.cache, precision.kernels)
        self.step_sizes = _step_sizes(precision.device, memory_bound_tokens)
        self.make_room = make_room  # called before each step, to free memory if it runs short
        # The tokens in the cache's first slots. They stay between calls, which often share them.
        self.prefix = np.empty(0, dtype=np.int32)
        # The caller sets this to look up a reply that an earlier run left unfinished.
        self.unfinished: Callable[[Request], Unfinished | None] = lambda _: None
        self.follow_ups: list[Request] = []  # those that the last outcome led to
        # Only Phi has a length past which it uses other rotary frequencies.
        self.rope_switch = rope_switch_length(self.model.config)
        self.uses_long_rope = False

    def follow(self, requests: Iterable[Request]) -> None:
        """Take the requests that the last outcome led to, so that they can reuse its cache."""
        self.follow_ups = list(requests)

    def generate(self, requests: Iterable[Request]) -> Iterator[Outcome]:
        """Yield each request's outcome as it finishes, and now and then the unfinished replies.

        An unfinished reply is a snapshot, which the caller may store so that a killed run can
        resume. A request that cannot fit in the KV cache gets a `Failure`.
        """
        started = perf_counter()
        self.threads = FairThreads()
        decoders = []  # those that have yet to be run
        for request in requests:
            if decoder := self._start_decoder(request):
                decoders.append(decoder)
            else:
                remedy = f"raise {self.settings.names.memory}"
                yield request, Failure(f"the prompt does not fit in memory: {remedy}")
        try:
            # Phi uses other rotary frequencies (RoPE) for long texts, so its long texts need a
            # second round. For all other models, the first round finishes every decoder.
            for uses_long_rope in False, True:
                if decoders:
                    self._select_rope(uses_long_rope)
                    scheduler = self._make_scheduler(self._take_runnable(decoders), started)
                    # A text that grows too long for this round is put back into `decoders`.
                    yield from self._run_until_done(scheduler, deferred=decoders)
                    started = perf_counter()
        finally:
            self.threads.restore()

    def _start_decoder(self, request: Request) -> Decoder | None:
        """Return a request's decoder, or None if its prompt and reply cannot fit the cache.

        A reply that was left unfinished on the same hardware is resumed.
        """
        decoder = start_decoding(request, self.checkpoint, self.settings)
        snapshot = self.unfinished(request)  # an earlier run's partial reply, or None
        if snapshot and snapshot.hardware == self.hardware and isinstance(decoder, ReplyDecoder):
            decoder.resume(snapshot)
        fits_cache = len(decoder.prompt) + decoder.limit <= self.cache.capacity
        return decoder if fits_cache else None

    def _select_rope(self, uses_long_rope: bool) -> None:
        """Select the rotary frequencies that Phi uses for short texts, or those for long ones.

        `rope_switch` is the text length at which Phi switches, and None for other models. A change
        discards the cached prefix, whose keys were computed with the old frequencies.
        """
        if self.rope_switch:
            # Any length above the switch selects the long frequencies.
            text_length = self.rope_switch + 1 if uses_long_rope else self.rope_switch
            self.model.fix_rope_for_length(text_length)
        if uses_long_rope != self.uses_long_rope:
            self.uses_long_rope = uses_long_rope
            self.prefix = self.prefix[:0]

    def _make_sequence(self, decoder: Decoder) -> Sequence:
        """Wrap a decoder for the scheduler, without the prefix that all prompts share.

        Phi has one set of rotary frequencies for texts of up to `rope_switch` tokens, and another
        for longer texts. While the first set is in use, the sequence's limit is lowered so that it
        stops at that length. The engine continues it later with the second set.
        """
        limit = decoder.limit
        if self.rope_switch and not self.uses_long_rope:
            # The last token is only chosen, and never fed, so it may lie one past the switch.
            limit = min(limit, self.rope_switch + 1 - len(decoder.prompt))
        return Sequence(decoder, decoder.prompt[len(self.prefix) :], limit)

    def _take_runnable(self, decoders: list[Decoder]) -> list[Decoder]:
        """Remove the decoders that can run now from the list `decoders`, and return them.

        Normally all can run. The exception is a text that is too long for the rotary frequencies
        that a Phi model is using now. The list is changed in place, so that it does not keep a
        decoder in memory after it has finished.
        """
        runnable = []
        too_long = []
        for decoder in decoders:
            # A sequence's limit leaves no room for a token if its text is already too long.
            if self._make_sequence(decoder).has_ended:
                too_long.append(decoder)
            else:
                runnable.append(decoder)
        decoders[:] = too_long
        return runnable

    def _make_scheduler(self, decoders: list[Decoder], started: float) -> Scheduler:
        """Cache the prefix that the decoders' prompts share, and return a scheduler for the rest.

        `started` is the `perf_counter` time at which work on these prompts began. The seconds since
        then are split evenly among the decoders, and recorded as time spent on their prompts.
        """
        decoders = starting_order(decoders)
        if decoders:
            self._prefill_prefix([decoder.prompt for decoder in decoders])
        seconds = perf_counter() - started
        for decoder in decoders:
            decoder.transcript.prompt_seconds += seconds / len(decoders)
        waiting = deque(map(self._make_sequence, decoders))
        return Scheduler(self.cache, waiting, self.step_sizes)

    def _run_until_done(self, scheduler: Scheduler, deferred: list[Decoder]) -> Iterator[Outcome]:
        """Run steps until the scheduler is empty, and yield the outcomes as they come.

        Every REPORT_SECONDS it also yields snapshots of the unfinished replies. A Phi text that
        outgrows the short rotary frequencies is appended to `deferred`, for a second round.
        """
        step_started = last_report = perf_counter()
        while batch := scheduler.schedule():
            logit_rows = self._run_step(batch)
            new_token_counts = self._collect_tokens(scheduler, batch, logit_rows)
            del logit_rows  # it is large, and must not outlive the step
            _charge_step_time(batch, new_token_counts, perf_counter() - step_started)
            for sequence, _ in batch:
                if not sequence.has_ended:
                    continue
                if sequence.decoder.is_done:
                    # During the yield, the caller may call `follow` with requests that continue
                    # the reply. They run next, and reuse the finished sequence's cache slots.
                    self.follow_ups = []
                    yield sequence.decoder.request, sequence.decoder.finish(self.hardware)
                    scheduler.put_next(self._accept_follow_ups(), donor=sequence)
                else:  # it reached the length at which Phi switches frequencies
                    deferred.append(sequence.decoder)
                scheduler.finish(sequence)
            if step_started - last_report > REPORT_SECONDS:
                yield from self._unfinished_replies(scheduler)
                last_report = step_started
            step_started = perf_counter()  # the caller's time between results is not charged

    def _unfinished_replies(self, scheduler: Scheduler) -> Iterator[Outcome]:
        """Yield a snapshot of each running reply, from which a killed run can resume."""
        for sequence in scheduler.running:
            if isinstance(sequence.decoder, ReplyDecoder):
                yield sequence.decoder.request, sequence.decoder.progress(self.hardware)

    def _accept_follow_ups(self) -> list[Sequence]:
        """Return sequences for those follow-up requests that can join the running batch.

        A follow-up is a request that the caller made on seeing the last finished reply, such as one
        that asks for its final answer. It can join if it fits the cache and begins with the cached
        prefix. Otherwise it is skipped, and the caller passes it to the next `generate`. On Phi all
        are skipped, since they might need other rotary frequencies.
        """
        if self.rope_switch:
            return []
        decoders = list(filter(None, map(self._start_decoder, self.follow_ups)))
        return [
            self._make_sequence(decoder)
            for decoder in sorted_by_prompt(decoders)
            if common_length(self.prefix, decoder.prompt[:-1]) == len(self.prefix)
        ]

    def _run_step(self, batch: Batch) -> Iterator[Logits]:
        """Run one forward pass, and return the rows of logits that the batch needs, in order.

        It first frees memory if that is short, and adapts the thread count to the free cores.
        """
        self.make_room()
        self.threads.adjust()
        return iter(self.model.forward(len(self.prefix), [feed for _, feed in batch]))

    def _collect_tokens(
        self, scheduler: Scheduler, batch: Batch, logit_rows: Iterator[Logits]
    ) -> list[int]:
        """Decode each sequence's new tokens from its logits, and return how many each gained.

        A sequence that has read its whole prompt has one row of logits, and one more for each token
        that it speculated. Any other has none. The slots of wrongly speculated tokens are freed.
        """
        new_token_counts = [
            sequence.decode_tokens(feed, list(islice(logit_rows, feed.logit_count)))
            for sequence, feed in batch
        ]
        for (sequence, feed), new_token_count in zip(batch, new_token_counts, strict=True):
            rejected_count = feed.logit_count - new_token_count
            scheduler.truncate(sequence, len(sequence.slots) - rejected_count)
        return new_token_counts

    def _prefill_prefix(self, prompts: list[NDArray[np.int32]]) -> None:
        """Put the tokens that all prompts begin with into the cache's first slots.

        The part that is still cached from the previous prefix is kept, and all other slots are
        freed. The rest is computed a step at a time, and `self.prefix` grows with it.
        """
        # A prompt's last token stays out, since its sequence must feed it to get logits.
        shared_length = min(common_length(prompts[0], prompt[:-1]) for prompt in prompts)
        new_prefix = prompts[0][:shared_length]
        already_cached = common_length(self.prefix, new_prefix)
        self.prefix = new_prefix[:already_cached]
        self.cache.reset(keep=already_cached)
        while chunk := new_prefix[len(self.prefix) :][: self.step_sizes.largest].tolist():
            self.threads.adjust()
            feed = Feed(chunk, self.cache.allocate(len(chunk)), logit_count=0)
            self.model.forward(len(self.prefix), [feed])
            self.prefix = new_prefix[: len(self.prefix) + len(chunk)]


def _step_sizes(device: str, memory_bound_tokens: int) -> StepSizes:
    """Return the sizes of a forward pass, in tokens, that the scheduler goes by on this device."""
    if device != "cpu":  # A GPU gains from every further token.
        return StepSizes(memory_bound_tokens, efficient=GPU_STEP_TOKENS, largest=GPU_STEP_TOKENS)
    memory_bound = min(memory_bound_tokens, CPU_STEP_TOKENS)
    return StepSizes(memory_bound, efficient=2 * memory_bound, largest=CPU_STEP_TOKENS)


def _charge_step_time(batch: Batch, new_token_counts: list[int], seconds: float) -> None:
    """Divide one forward pass's `seconds` among the batch, and record them in the transcripts.

    Each sequence's share is in proportion to the tokens that it fed to the model.
    `new_token_counts` says how many reply tokens each sequence gained from the pass.
    """
    seconds_per_token = seconds / sum(len(feed.tokens) for _, feed in batch)
    for (sequence, feed), new_token_count in zip(batch, new_token_counts, strict=True):
        transcript = sequence.decoder.transcript
        sequence_seconds = seconds_per_token * len(feed.tokens)
        reply_length_before = len(sequence.decoder.tokens) - new_token_count
        if reply_length_before == 0:  # The pass was reading this sequence's prompt.
            transcript.prompt_seconds += sequence_seconds
        else:
            transcript.record_seconds(sequence_seconds, tokens=new_token_count)
