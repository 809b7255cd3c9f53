from unittest.mock import Mock

import pytest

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
