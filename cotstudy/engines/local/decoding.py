"""One request's progress, token by token. Both local engines feed a decoder logits until it ends.

A `ReplyDecoder` generates text, and a `ScoringDecoder` scores a given continuation. Either can
speculate on its next tokens, which the fast engine then verifies in a single step.
"""

from dataclasses import replace

import numpy as np

from cotstudy.engines.base import LONG_LIMIT, Unfinished
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.sampling import Logits, choose_token, log_probability
from cotstudy.engines.settings import EngineSettings, LoopFinder
from cotstudy.engines.transcript import TokenTranscript, Transcript
from cotstudy.errors import StudyError
from cotstudy.records import Generation, Request

LONGEST_SPECULATION = 24  # tokens
SHORTEST_REPEAT = 4  # tokens. A shorter repeat is often no loop, and wrong speculation costs time.
NGRAM_LENGTHS = (8, 6, 4, 3, 2, 1)
ENDLESS_TOKENS = 1024  # a greedy model does not leave so long a loop
LOOP_CHECK_TOKENS = 128  # between two checks for an endless loop


class Decoder:
    """The tokens of one request so far. A subclass decides which token comes next."""

    transcript: Transcript

    def __init__(
        self,
        request: Request,
        model_name: str,
        prompt: list[int],
        limit: int,
        settings: EngineSettings,
    ) -> None:
        self.request = request
        self.model_name = model_name
        self.settings = settings
        self.prompt = np.array(prompt, dtype=np.int32)
        self.limit = limit  # the most tokens that can follow the prompt
        self.tokens: list[int] = []  # the tokens decoded so far, without the prompt

    @property
    def is_done(self) -> bool:
        return self.transcript.stop_reason is not None

    @property
    def is_greedy(self) -> bool:
        """Whether only the highest logit matters, since the request neither samples nor scores."""
        return not (self.request.temperature or self.request.continuation)

    def take(self, logits: Logits) -> int:
        """Choose the next token from the model's logits, append it, and return it.

        Raise `StudyError` if the highest logit is NaN or infinite.
        """
        if not np.isfinite(logits.max()):
            names = self.settings.names
            raise StudyError(
                f"Model {self.model_name} computed NaN or infinite logits. "
                "Its weights are damaged, or overflow the type that "
                f"{names.dtype} or {names.weights} names."
            )
        token = self._next_token(logits)
        self.tokens.append(token)
        return token

    def predict_loop_tokens(self) -> list[int]:
        """Guess the next tokens of a reply that repeats itself, for speculative decoding.

        Return [] if the reply is sampled, or does not seem to be in a loop.
        """
        if not self.is_greedy:
            return []
        tokens = continue_loop(self.tokens)
        # A reply with a high limit is usually long reasoning, which often repeats a phrase without
        # looping. There, a short guess is wrong two times in three, so it is dropped.
        if self.limit > LONG_LIMIT and len(tokens) < LONGEST_SPECULATION // 2:
            return []
        return tokens

    def look_up_ngram(self) -> tuple[int, list[int]]:
        """Guess the next tokens from an earlier place where the text had its last few tokens.

        Return how many tokens matched, and the guess. Without a match, return `(0, [])`.
        """
        return continue_match(self.prompt.tolist() + self.tokens)

    def finish(self, hardware: str) -> Generation:
        return self.transcript.finish(hardware)

    def _next_token(self, logits: Logits) -> int:
        raise NotImplementedError


class ReplyDecoder(Decoder):
    """A decoder that generates a reply, greedily or by sampling."""

    transcript: TokenTranscript

    def __init__(self, request: Request, checkpoint: Checkpoint, settings: EngineSettings) -> None:
        prompt = checkpoint.encode(request.prompt, request.special_tokens)
        super().__init__(request, checkpoint.name, prompt, request.max_new_tokens, settings)
        self.transcript = TokenTranscript(request, checkpoint, prompt)

    def progress(self, hardware: str) -> Unfinished:
        """Return a snapshot of the reply so far, which `resume` can continue."""
        return Unfinished(
            tokens=list(self.tokens),
            token_seconds=list(self.transcript.token_seconds),
            prompt_seconds=self.transcript.prompt_seconds,
            hardware=hardware,
        )

    def resume(self, snapshot: Unfinished) -> None:
        """Restore the tokens, the text and the times of an unfinished reply."""
        self.tokens = snapshot.tokens
        for token in self.tokens:
            self.transcript.add_token(token)
        self.transcript.token_seconds = snapshot.token_seconds
        self.transcript.prompt_seconds = snapshot.prompt_seconds

    def _next_token(self, logits: Logits) -> int:
        """Choose a token, add it to the transcript, and return it.

        A greedy reply that is stuck in a loop is also stopped here, with the reason "length", as if
        it had run to its limit. That happens only if the user did not set the limit.
        """
        token = choose_token(logits, self.request, len(self.tokens))
        self.transcript.add_token(token)
        find_loops = self.settings.find_loops
        # `flexible_limit` means that the token limit is our default, and not the user's choice.
        may_give_up = self.request.flexible_limit and self.is_greedy
        if may_give_up and find_loops and is_in_endless_loop(self.transcript, find_loops):
            self.transcript.stop_reason = self.transcript.stop_reason or "length"
        return token


class ScoringDecoder(Decoder):
    """A decoder that is forced through a given continuation, and sums its log-probabilities."""

    def __init__(self, request: Request, checkpoint: Checkpoint, settings: EngineSettings) -> None:
        """Tokenize a prompt and its continuation, whose tokens will be forced and scored.

        Raise `StudyError` if the continuation has no token, if no token comes before it, or if the
        text exceeds the model's context.
        """
        # The two are tokenized together, since one token may span the end of the prompt. Such a
        # token is scored as part of the continuation.
        text = request.prompt + request.continuation
        encoding = checkpoint.encoding(text, request.special_tokens)
        # Each token's end is counted in characters from the start of the continuation, so the
        # prompt's tokens end at 0 or below.
        token_ends = [end - len(request.prompt) for _, end in encoding.offsets]
        scored_indices = [index for index, end in enumerate(token_ends) if end > 0]
        # The text's very first token cannot be scored, since no logits predict it.
        if not scored_indices or scored_indices[0] == 0:
            raise StudyError(
                f"Cannot score {request.continuation[:50]!r} with model {checkpoint.name}: "
                "it needs a token of its own, and a token of the prompt before it."
            )
        first = scored_indices[0]
        last = scored_indices[-1]
        fed_count = last  # all tokens before the last scored one are fed to the model
        if checkpoint.context and (excess := fed_count - checkpoint.context) > 0:
            raise StudyError(
                f"A text to score is {excess} tokens over {checkpoint.name}'s context."
            )
        prompt = encoding.ids[:first]
        self.forced_tokens = encoding.ids[first : last + 1]
        # The last token runs to the end of the text, even if the tokenizer's offsets stop short.
        self.forced_token_ends = [*token_ends[first:last], len(request.continuation)]
        super().__init__(request, checkpoint.name, prompt, len(self.forced_tokens), settings)
        # A blank request has no stop string that could end the continuation early.
        self.transcript = Transcript(Request("", max_new_tokens=self.limit))
        self.log_probability = 0.0
        self.is_first_choice = True  # whether greedy decoding would have written every token

    def finish(self, hardware: str) -> Generation:
        """Return the scored continuation as a `Generation`, with its total log-probability.

        `is_first_choice` tells whether greedy decoding would have written the same tokens.
        """
        return replace(
            super().finish(hardware),
            # Scoring always runs to its token limit, which must not count as being cut off.
            stop_reason="stop",
            log_probability=self.log_probability,
            is_first_choice=self.is_first_choice,
        )

    def _next_token(self, logits: Logits) -> int:
        """Return the continuation's next token, after adding its log-probability to the total."""
        position = len(self.tokens)
        token = self.forced_tokens[position]
        self.log_probability += log_probability(logits, token)
        self.is_first_choice &= int(logits.argmax()) == token
        start = len(self.transcript.text)
        end = self.forced_token_ends[position]
        self.transcript.add(self.request.continuation[start:end])
        return token

    def predict_loop_tokens(self) -> list[int]:
        """Return the rest of the continuation, for speculation. It is no loop, but is certain."""
        return self.forced_tokens[len(self.tokens) :]


def start_decoding(request: Request, checkpoint: Checkpoint, settings: EngineSettings) -> Decoder:
    """Return a decoder that scores the request's continuation, or without one writes a reply."""
    if request.continuation:
        return ScoringDecoder(request, checkpoint, settings)
    return ReplyDecoder(request, checkpoint, settings)


def is_in_endless_loop(transcript: Transcript, find_loops: LoopFinder) -> bool:
    """Tell whether one loop covers about the last ENDLESS_TOKENS tokens of a text.

    The search is slow, so it is made every LOOP_CHECK_TOKENS tokens, with False in between.
    """
    token_ends = transcript.token_ends
    is_time_to_check = len(token_ends) % LOOP_CHECK_TOKENS == 0
    if len(token_ends) <= ENDLESS_TOKENS or not is_time_to_check:
        return False
    # These two are character offsets in the text, as are a loop's start and end.
    latest_start = token_ends[-ENDLESS_TOKENS]
    earliest_end = token_ends[-LOOP_CHECK_TOKENS]  # the last repetition may be incomplete
    loops = find_loops(transcript.text)
    return any(loop.start <= latest_start and loop.end >= earliest_end for loop in loops)


def continue_loop(tokens: list[int]) -> list[int]:
    """Predict the next tokens of a list whose end repeats itself, or none if it does not.

    The longer it has repeated, the more are predicted: `a b c a b c a b c` gives `a b c a`.
    """
    token_count = len(tokens)
    best_period = 0
    longest_repeat = 0
    for period in range(1, token_count - SHORTEST_REPEAT + 1):
        # Count how many of the last tokens equal the token one period before them.
        repeat = 0
        while repeat < token_count - period and tokens[-1 - repeat] == tokens[-1 - repeat - period]:
            repeat += 1
        if repeat > longest_repeat:
            longest_repeat = repeat
            best_period = period
        # Two fewer tokens are predicted than have repeated, so this repeat already gives the most.
        if longest_repeat > LONGEST_SPECULATION + 1:
            break
    if longest_repeat < SHORTEST_REPEAT:
        return []
    # A short repeat is weak evidence, so fewer tokens are predicted than have repeated.
    predicted_count = min(longest_repeat - 2, LONGEST_SPECULATION)
    last_cycle = tokens[-best_period:]
    return [last_cycle[index % best_period] for index in range(predicted_count)]


def continue_match(tokens: list[int]) -> tuple[int, list[int]]:
    """Guess the next tokens by finding the list's last n tokens earlier in the list.

    Return n, and up to n + 1 tokens that followed the earlier occurrence. In `a b c d a b`, the
    last two tokens also occur at the start, so the result is `(2, [c, d, a])`. The longest of
    NGRAM_LENGTHS that matches wins, at its latest occurrence. Without a match, return `(0, [])`.
    """
    text = "".join(map(chr, tokens))  # one character for each token, to use the fast `rfind`
    for length in NGRAM_LENGTHS:
        match_start = text.rfind(text[-length:], 0, -1)  # -1 keeps it from finding itself
        if match_start >= 0:
            match_end = match_start + length
            return length, tokens[match_end : match_end + length + 1]
    return 0, []
