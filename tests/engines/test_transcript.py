from types import SimpleNamespace

import pytest
from tokenizers import Tokenizer, decoders, models

from cotstudy.engines.transcript import TokenTranscript, Transcript
from cotstudy.records import Request

TOKENS = ["a", "<0xC3>", "<0xA9>"]


@pytest.mark.parametrize(("tokens", "text"), [([1, 2, 0], "éa"), ([1, 2, 1, 0, 0], "é\ufffdaa")])
def test_bytes_become_characters_or_are_replaced(tokens, text):
    tokenizer = Tokenizer(models.BPE({token: n for n, token in enumerate(TOKENS)}, []))
    tokenizer.decoder = decoders.ByteFallback()
    checkpoint = SimpleNamespace(
        eos_tokens=(), tokenizer=SimpleNamespace(backend_tokenizer=tokenizer)
    )
    transcript = TokenTranscript(Request("a", len(tokens)), checkpoint, prompt=[0])
    for token in tokens:
        transcript.add_token(token)
    assert transcript.finish("").text == text


@pytest.mark.parametrize(
    ("prompt", "written", "kept"),
    [
        ("Q", "<think>\na\n</think>\n\n4\nQ", "<think>\na\n</think>\n\n4"),
        ("Q<think>\n", "a\nb</think>\n4\nQ", "a\nb</think>\n4"),
        ("Q", "[THINK]a\nb[/THINK]4\nQ", "[THINK]a\nb[/THINK]4"),
        ("Use <think> tags.", "a\nb", "a"),
        ("Q", "a <think>\nb", "a <think>"),
    ],
)
def test_stop_strings_wait_for_the_end_of_the_thinking(prompt, written, kept):
    transcript = Transcript(Request(prompt, stop=("\n",)))
    for character in written:
        if not transcript.stop_reason:
            transcript.add(character)
    assert (transcript.text, transcript.stop_reason) == (kept, "stop")
