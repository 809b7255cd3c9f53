import pytest
import torch

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.memory_plan import Workload
from cotstudy.records import Generation, Request
from tools.bench import turns
from tools.bench.first_choices import Float32Reader
from tools.bench.turns import Contestant, race
from tools.bench.work import needed_operations


@pytest.mark.slow
def test_contestants_take_turns_and_one_may_die(tiny_model, monkeypatch, capsys):
    monkeypatch.setattr(turns, "TURN_SECONDS", 0.01)
    checkpoint, requests = Checkpoint(str(tiny_model)), [Request(word, 30) for word in "ab"]
    with Contestant("cotstudy", checkpoint) as ours, Contestant("generate", checkpoint) as peer:
        first, second = race([ours, peer], requests)
        assert first.format_equal_share(second) == "2/2"
        assert ours.peak_bytes > 2**27
        peer.process.kill()
        again, killed = race([ours, peer], requests)
    assert again.texts == first.texts
    assert not killed.replies
    assert "generate failed" in capsys.readouterr().err


def test_first_choices_are_all_of_float32s_own_reply_and_none_of_another(tiny_model):
    reader = Float32Reader(str(tiny_model), Workload())
    prompts = [list(range(40, 140)), list(range(40, 90)) + [7] * 230]  # The second spans two steps.
    plain_model = reader.engine.checkpoint.load_model("float32")
    for prompt in prompts:
        generated = plain_model.generate(torch.tensor([prompt]), max_new_tokens=9, do_sample=False)
        reply = generated[0, len(prompt) :].tolist()
        assert reader.first_choices(prompt, reply) == reply
    assert reader.format_agreement([Request("ab")], ["0123456789"]) == "0.00% of 10"


def test_needed_work_counts_a_shared_beginning_once(tiny_model):
    width, vocabulary = 32, 257
    one_token = Generation("x", "length", [1], [0], 0, "")
    made = {Request("ab"): one_token, Request("ac"): one_token}
    shared = (12 * width**2 + 2 * width) + 2 * width**2  # of the last layer, keys and values
    choosing = 2 * (12 * width**2 + 2 * 2 * width) + width * vocabulary
    assert needed_operations(Checkpoint(str(tiny_model)), made) == 2 * (shared + 2 * choosing)
