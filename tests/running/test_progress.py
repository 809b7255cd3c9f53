from unittest.mock import Mock

import pytest

from cotstudy.records import Generation
from cotstudy.running.progress import Progress


@pytest.fixture
def lines(caplog):
    """What a run of 20 replies shows, given how many are done after each generation."""

    def shown(counts, reused=0):
        progress = Progress("run", reused, 20, Mock(), "id")
        with caplog.at_level("DEBUG", "cotstudy"):
            for done in counts:
                progress.update(done)
        return caplog.messages

    return shown


@pytest.mark.parametrize("reused", [0, 5])
def test_replies_of_one_pass_tell_the_time_left(lines, reused):
    shown = lines(range(reused + 1, 21), reused)
    assert shown[0] == f"run: {reused + 1}/20"
    assert all(line.endswith("min left") for line in shown[2:])


def test_replies_of_several_passes_show_the_work_and_promise_no_time(lines):
    shown = lines([*[0] * 20, *range(1, 21)])
    assert shown[6] == "run: 0/20 finished, 7 pass(es) made"
    assert shown[29] == "run: 10/20 finished, 30 pass(es) made"
    assert not any("left" in line for line in shown)


@pytest.mark.parametrize(
    ("texts", "warned_after"),
    [
        (["Let me see what"] * 20, "5 of the first 5 "),
        ([None, None, "Let me see what"] * 6, "5 of the first 15 "),
        (["He has 4 pens. " * 9] * 20, None),
        ([None] * 20 + [" 4. Then he"] * 20, None),  # passes that ask only for the answer
    ],
)
def test_many_cut_off_replies_get_one_warning_at_once(caplog, texts, warned_after):
    progress = Progress("run", 0, 20, Mock(), "id")
    for text in texts:
        progress.update(0, Generation(text or "", "length" if text else "stop", [1], [0], 0, ""))
    warnings = [each.message for each in caplog.records if each.levelname == "WARNING"]
    assert [warned_after in each for each in warnings] == [True] * bool(warned_after)
