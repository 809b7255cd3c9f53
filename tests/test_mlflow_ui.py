"""What a user sees in `cotstudy ui`, in a new browser with a window of 1440 x 900."""

import logging
import re
import shutil
import signal
import socket
from contextlib import chdir

import psutil
import pytest
from helpers import PENCILS, Command, cli, import_texts, tiny_experiment, wait_for
from playwright.sync_api import expect

from cotstudy import run_experiment
from cotstudy.storage.tracking.tracker import Tracker
from tools.bench.llama import free_port

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("mlflow ui")]
expect.set_options(timeout=60_000)
LONG_NAME = "SmolLM2-360M-Instruct"
HOSTILE = "<b>*cot*</b> ![](x.png) 1+1=@"


@pytest.fixture(scope="module")
def folder(tiny_model, empty_store, tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("ui")):
        shutil.copytree(empty_store, "mlruns")
        import_texts("theirs", "standard", ["The answer is 9."] * 12)
        import_texts("theirs", HOSTILE, ["So 9 - 5 = 4. The answer is 4."] * 12)
        cli("report", "theirs")
        file = tiny_experiment(f"{{name: {tiny_model}, label: {LONG_NAME}}}", per_step=1)
        original = file.read_text()
        edited = original.replace("count: 1}, style: chain", "count: 2}, style: chain")
        for text in original, edited, original:
            file.write_text(text)
            run_experiment("tiny", limit=2)
    return folder


@pytest.fixture(scope="module")
def links(folder):
    """As printed, by experiment."""
    with chdir(folder):
        ui = Command("ui", "--port", free_port())
    try:
        wait_for(lambda: "Ctrl-C" in ui.read("err"))
        yield dict(re.findall(r"(\w+): (http://\S+)", ui.read("err")))
        assert not psutil.Process(ui.process.pid).children()
    finally:
        ui.send(signal.SIGINT)


@pytest.fixture
def page(page):
    page.set_viewport_size({"width": 1440, "height": 900})
    return page


def is_whole(locator):
    """In the window without scrolling, and not cut by any box round it."""
    expect(locator).to_be_in_viewport(ratio=0.99)
    return locator.evaluate("each => each.scrollWidth <= each.clientWidth + 1")


def shows_the_results(page):
    metrics = "accuracy", "time/useful_seconds", "time/loop_seconds"
    for metric in metrics:
        assert is_whole(page.get_by_role("columnheader").get_by_text(metric, exact=True))
        expect(page.locator(f'.ag-cell[col-id="metrics.`{metric}`"]').first).to_have_text(
            re.compile(r"^\d")
        )
    assert is_whole(page.get_by_role("columnheader").get_by_text("cotstudy.owner"))
    assert is_whole(page.get_by_text(f"{LONG_NAME} · standard · limit 2", exact=True))


def test_the_link_opens_on_the_results_and_stale_runs_can_be_hidden(page, links):
    assert list(links) == ["tiny", "theirs"]
    page.goto(links["tiny"])
    shows_the_results(page)
    rows = page.get_by_role("link", name="· cot")
    expect(rows).to_have_text([f"{LONG_NAME} · cot · limit 2"] * 2)
    expect(page.get_by_text("the condition cot has changed")).to_be_visible()
    page.get_by_role("button", name="All runs").click()
    page.get_by_text("Without stale runs").click()
    expect(rows).to_have_text([f"{LONG_NAME} · cot · limit 2"])


def test_another_experiment_and_two_of_its_runs(page, links):
    page.goto(links["theirs"])
    page.get_by_role("link", name="Experiments").first.click()
    page.get_by_role("link", name="tiny").click()
    shows_the_results(page)
    for condition in "standard", "cot":
        row = page.get_by_role("row").filter(has_text=f"· {condition}").first
        row.get_by_role("checkbox").first.check()
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.locator(".axis-title").last).to_have_text("accuracy")
    metric_names = page.get_by_role("link", name=re.compile("^(_summary|accuracy|chance)"))
    expect(metric_names.first).to_have_text("_summary/accuracy")


def test_answers_side_by_side_and_the_comparison(page, links):
    page.set_viewport_size({"width": 1920, "height": 900})  # for three columns
    page.goto(f"{links['theirs']}&compareRunsMode=ARTIFACT")
    expect(page.get_by_role("row").filter(has_text=PENCILS).first).to_be_visible()
    for cell in (
        "[✗ Wrong: 9; gold 4] The answer is 9.",
        "[✓ Right: 4] So 9 - 5 = 4. The answer is 4.",
        f"Gold: 4. Right: m · {HOSTILE}.",
    ):
        expect(page.get_by_text(cell).first).to_be_visible()
    page.get_by_role("link", name="comparison").first.click()
    expect(page.get_by_text(f"{HOSTILE} is 100.0 points above standard")).to_be_visible()
    for metric, value in ("difference", "1"), ("p", "0.0004883"):
        row = page.get_by_role("row").filter(has=page.get_by_text(re.compile(f"^{metric}/m/")))
        expect(row.get_by_role("cell").last).to_have_text(value)


def test_one_experiments_link(folder):
    with chdir(folder):
        assert "Did you mean 'theirs'?" in cli("ui", "their", "--port", free_port(), code=1).err
        ui = Command("ui", "theirs", "--port", free_port())
        wait_for(lambda: "Ctrl-C" in ui.read("err"))
        printed = re.findall(r"/experiments/(\d+)/runs", ui.send(signal.SIGINT).err)
        assert printed == [Tracker().runs("theirs")[0].experiment_id]


def press_ctrl_c_when_invited():
    def press(record):
        if "Ctrl-C stops it" in record.getMessage():
            signal.raise_signal(signal.SIGINT)
        return True

    logging.getLogger("cotstudy.storage.tracking.ui").addFilter(press)


def test_ctrl_c_is_offered_once_it_stops_the_server_cleanly(folder):
    with chdir(folder):
        ui = cli("ui", "--port", free_port(), code=130, before=press_ctrl_c_when_invited)
    assert ui.err.endswith("Ctrl-C stops it.\n")


def test_a_taken_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is taken" in cli("ui", "--port", taken.getsockname()[1], code=1).err
