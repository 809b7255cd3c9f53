from types import SimpleNamespace

import pytest

from cotstudy.engines.base import Unfinished
from cotstudy.methods.driver import DialogueDriver
from cotstudy.records import Generation, Reply, Request, Segment
from cotstudy.runner.progress import Progress

FIRST_PASSES = [Request(str(number)) for number in range(20)]


def begun(reused=0):
    """Of a run of 20 replies, with the list that holds its finished ones."""
    driver = SimpleNamespace(replies=[None] * reused, pending=FIRST_PASSES, cut_off_count=0)
    return Progress("run", [SimpleNamespace(reply_count=20, driver=driver)]), driver.replies


def generation(tokens=10, text="", reason="stop"):
    return Generation(text, reason, [0] * tokens, [0] * tokens, 0, "")


@pytest.fixture(autouse=True)
def _all_lines(caplog):
    caplog.set_level("DEBUG", "cotstudy")


@pytest.mark.parametrize("reused", [0, 5])
def test_replies_of_one_pass_tell_the_time_left(caplog, reused):
    progress, replies = begun(reused)
    for request in FIRST_PASSES[reused:]:
        replies.append(None)
        progress.update(request, generation())
    assert caplog.messages[0] == f"run: {reused + 1}/20, 10 tokens"
    assert all(line.endswith("min left") for line in caplog.messages[2:-1])
    assert caplog.messages[-1] == f"run: 20/20, {10 * (20 - reused)} tokens"


def test_no_time_is_promised_once_all_replies_are_under_way(caplog, monkeypatch):
    progress, replies = begun()
    monkeypatch.setattr("cotstudy.runner.progress.monotonic", lambda: progress.started + 600)
    for request in FIRST_PASSES:
        progress.update(request, Unfinished([0] * 400, [], 0, ""))
    assert caplog.messages[-1] == "run: 0/20, 20 of the prompts read, 8,000 tokens written"
    for request in FIRST_PASSES[:4]:
        replies.append(None)
        progress.update(request, generation(400))
    assert caplog.messages[-1] == "run: 4/20, 8,000 tokens"  # the rest may end now, or run on


def test_the_reading_of_long_prompts_shows_before_any_reply_ends(caplog):
    progress, _ = begun()
    progress.update(FIRST_PASSES[0], Unfinished([0, 0], [], 0, ""))
    progress.update(FIRST_PASSES[1], Unfinished([], [], 0, ""))
    assert caplog.messages[-1] == "run: 0/20, 1 of the prompts read, 2 tokens written"


def test_unfinished_replies_count_in_the_forecast(caplog, monkeypatch):
    progress, replies = begun()
    monkeypatch.setattr("cotstudy.runner.progress.monotonic", lambda: progress.started + 600)
    for request in FIRST_PASSES[:4]:
        replies.append(None)
        progress.update(request, generation(400))
    for request in FIRST_PASSES[4:6]:
        progress.update(request, Unfinished([0] * 200, [], 0, ""))
    assert caplog.messages[-1] == "run: 4/20, 2,000 tokens, about 30.0 min left"


def test_replies_of_several_passes_promise_no_time_while_none_finishes(caplog):
    progress, replies = begun()
    for number, request in enumerate(FIRST_PASSES + FIRST_PASSES[:10]):
        replies += [None] * (number >= 20)
        progress.update(request, generation())
    assert caplog.messages[-1] == "run: 10/20, 300 tokens"
    assert not any("left" in line for line in caplog.messages)


@pytest.mark.parametrize(
    ("texts", "warned_after"),
    [
        (["Let me see what"] * 20, "5 of the first 5 "),
        ([None, None, "Let me see what"] * 6, "5 of the first 15 "),
        (["He has 4 pens. " * 9] * 20, None),
    ],
)
def test_many_cut_off_replies_get_one_warning_at_once(caplog, texts, warned_after):
    def dialogue(request):
        (answer,) = yield [request]
        return Reply([Segment.of(answer)])

    driver = DialogueDriver(list(map(dialogue, FIRST_PASSES)), lambda _: None)
    progress = Progress("run", [SimpleNamespace(reply_count=20, driver=driver)])
    for request, text in zip(FIRST_PASSES, texts, strict=False):
        answer = generation(1, text or "", "length" if text else "stop")
        driver.receive_outcome(request, answer)
        progress.update(request, answer)
    warnings = [each.message for each in caplog.records if each.levelname == "WARNING"]
    assert [warned_after in each for each in warnings] == [True] * bool(warned_after)


def test_a_reply_is_cut_off_even_if_its_method_added_the_last_words():
    def dialogue(request):
        (answer,) = yield [request]
        return Reply([Segment.of(answer), Segment("= 4")])

    driver = DialogueDriver([dialogue(FIRST_PASSES[0])], lambda _: None)
    driver.receive_outcome(FIRST_PASSES[0], generation(4, "9 - 5 ", "length"))
    assert driver.cut_off_count == 1
