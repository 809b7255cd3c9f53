import re
import signal
import socket
from pathlib import Path

import psutil
import pytest
from helpers import PENCILS_CHAIN, Command, cli, import_texts, tiny_experiment, wait_for, write_rows
from playwright.sync_api import expect

from cotstudy import run_experiment
from cotstudy.running.imports import import_file
from cotstudy.tracking.tracker import Tracker
from tools.bench.llama import free_port

pytestmark = pytest.mark.usefixtures("store")
HOSTILE = "=</script><script>alert(1)</script>{{x}}[bold]$a$\x1b[31m"
SHOWN = HOSTILE.replace("\x1b", "\\x1b")


def open_report(page, experiment):
    path = Path(cli("report", experiment).out.splitlines()[-1].removeprefix("Wrote ")).resolve()
    page.goto(path.as_uri())
    return path


@pytest.mark.slow
def test_the_explorer(page):
    import_texts("e", "standard", ["The answer is 4."] * 10 + ["The answer is 9."] * 20)
    import_texts("e", "cot", [PENCILS_CHAIN] * 3 + ["So he has 9. " * 20] * 27)
    path = open_report(page, "e")
    count = page.locator("#count")
    expect(count).to_have_text("30 of 30 problems")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("article")).to_have_count(30)
    page.get_by_label("looped").press("Space")
    expect(count).to_have_text("27 of 30 problems")
    expect(page.locator(".loop summary").first).to_have_text("repeated 19 times")
    page.get_by_role("button", name="Clear filters").click()
    expect(count).to_have_text("30 of 30 problems")
    page.get_by_label("Search").fill("2 MORE")
    expect(count).to_have_text("3 of 30 problems")
    page.get_by_text("Link to this problem").first.click()
    page.reload()
    expect(count).to_have_text("1 of 30 problems")
    expect(page.locator("article")).to_contain_text("9 - 5 = 6 [true value: 4]")
    page.get_by_text("With the calculator: 2").click()
    expect(page.get_by_text("4 - 2 = 2")).to_be_visible()
    links = page.locator("td a").all()
    assert len(links) > 20
    for link in links:
        link.dispatch_event("click")
        expect(count).to_have_text(f"{link.inner_text().split('/')[0]} of 30 problems")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert {url.partition("#")[0] for url in page.requests if not url.startswith("data:")} == {
        path.as_uri()
    }


def test_text_stays_text(page):
    row = {"question": HOSTILE, "text": f"{HOSTILE} 1 + 1 = 3", "gold": 2}
    for condition in "standard", HOSTILE:
        import_file(write_rows("rows.jsonl", [row]), "e", "$m$", condition)
    page.on("dialog", lambda _: pytest.fail("a script ran"))
    folder = open_report(page, "e").parent
    for place in "article h3", "article h4", "article .text", "#findings li":
        expect(page.locator(place).filter(has_text=SHOWN).first).to_be_visible()
    assert "$m$ · standard" in (folder / "figures/accuracy.svg").read_text()
    assert "\x1b" not in (folder / "tables/accuracy.csv").read_text()
    printed = cli("compare", "e").out
    assert (SHOWN in printed, "\x1b" in printed) == (True, False)


def test_the_comparison_is_logged_once():
    ids = [import_texts("e", condition, ["4"]) for condition in ("standard", "cot")]
    cli("report", "e"), cli("report", "e")
    tracker = Tracker()
    (logged,) = [run for run in tracker.runs(deleted=True) if run.kind == "comparison"]
    assert all(run_id in tracker.read_text(logged.id, "runs.txt") for run_id in ids)
    assert "Chain explorer" in tracker.read_text(logged.id, "report.html")
    assert "e-cot/report.html" in cli("report", "e", "--condition", "cot").out
    assert logged in tracker.runs()


@pytest.mark.slow
def test_the_mlflow_ui(page, tiny_model):
    tiny_experiment(tiny_model)
    run_experiment("tiny")
    ui = Command("ui", "--port", free_port())
    try:
        link = wait_for(lambda: re.search(r"http://\S+", ui.read("err")))[0]
        page.goto(link)
        page.get_by_role("columnheader", name="accuracy").first.wait_for(state="attached")
        for condition in "standard", "cot":
            row = page.get_by_role("row").filter(has_text=f"· {condition}").first
            row.get_by_role("checkbox").first.check()
        page.get_by_role("button", name="Compare", exact=True).click()
        page.get_by_text("Comparing 2 Runs").first.wait_for()
        for text in "exemplars_hash", "accuracy", "generations.json":
            page.get_by_text(text, exact=True).first.wait_for(state="attached")
        page.goto(f"{link.partition('?')[0]}?compareRunsMode=ARTIFACT")
        page.reload()
        page.get_by_text("Ben has 14 shells.").first.wait_for()
        assert not psutil.Process(ui.process.pid).children()
        page.goto("about:blank")
    finally:
        ui.send(signal.SIGINT)


def test_a_taken_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is taken" in cli("ui", "--port", taken.getsockname()[1], code=1).err
