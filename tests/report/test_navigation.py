"""The report's links, in Chromium and in Firefox: as a file, and inside MLflow's frame."""

import re
import signal
from contextlib import chdir

import pytest
from helpers import Command, wait_for

from cotstudy.storage.tracking.tracker import Tracker
from tools.bench.llama import free_port

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]
ALL = "31 of 31 problems"


@pytest.fixture(scope="module")
def in_mlflow(report):
    with chdir(report.parents[2]):
        (run,) = Tracker().runs()
        ui = Command("ui", "--port", free_port())
    address = wait_for(lambda: re.search(r"http://[\d.:]+", ui.read("err") + ui.read("out")))[0]
    yield f"{address}/#/experiments/{run.experiment_id}/runs/{run.id}/artifacts/report.html"
    ui.send(signal.SIGINT)


@pytest.fixture(params=["file", "mlflow"])
def opened(request, reader, report):
    if request.param == "file":
        reader.open(report.as_uri())
    else:
        reader.open(request.getfixturevalue("in_mlflow"))
        reader.enter_frame()
    shows(reader, ALL)
    return reader


def becomes(reader, expression):
    wait_for(lambda: reader.ask(expression), seconds=30)


def shows(reader, count):
    becomes(reader, f"document.getElementById('count')?.textContent === '{count}'")


def is_at(reader, section):
    becomes(
        reader, f"Math.abs(document.getElementById('{section}').getBoundingClientRect().top) < 60"
    )
    becomes(reader, f"document.querySelector('nav [aria-current]').hash === '#{section}'")
    assert reader.ask("document.querySelector('nav').getBoundingClientRect().top") == 0


def goes_back(reader, count):
    """To where the last click was made."""
    left_at = reader.ask("window.clickedAt")
    reader.ask("history.back()")
    shows(reader, count)
    becomes(reader, f"Math.abs(scrollY - {left_at}) < 2")


def test_links_keep_the_filters_and_the_place(opened):
    opened.ask("addEventListener('click', () => (window.clickedAt = scrollY), true)")
    opened.click("#table-tests summary")
    opened.click("#table-tests a")
    shows(opened, "7 of 31 problems")
    is_at(opened, "explorer")
    ticked = "document.querySelector('#tags :checked').parentNode.textContent.trim()"
    assert opened.ask(ticked) == "wrong where standard is right"
    names = "[...document.querySelectorAll('article:first-child h4')].map((h) => h.textContent)"
    assert opened.ask(names) == ["m · standard", "m · cot"]
    goes_back(opened, ALL)

    opened.click("#tags [value=loop]")
    shows(opened, "27 of 31 problems")
    opened.click("#more")
    opened.click("article:nth-child(9) .loop summary")
    opened.click("article:nth-child(12) a")
    shows(opened, "1 of 31 problems")
    assert opened.ask(ticked) == "loops"
    goes_back(opened, "27 of 31 problems")
    assert opened.ask("document.querySelectorAll('article').length") == 25
    assert opened.ask("document.querySelector('article:nth-child(9) .loop').open")

    for section in "conditions", "results", "chains", "method", "findings", "explorer":
        opened.click(f"nav [href='#{section}']")
        is_at(opened, section)
        shows(opened, "27 of 31 problems")
    opened.click("article a")
    opened.click("#rest")
    shows(opened, "27 of 31 problems")
    opened.click("#clear")
    shows(opened, ALL)
    opened.type("[name=search]", "2 MORE")
    shows(opened, "3 of 31 problems")

    counts = opened.ask(
        """[...document.querySelectorAll('td a')].slice(0, 150).map((link) => {
            link.click();
            const found = document.getElementById('count').textContent;
            const count = link.text.split('(').pop();  // a cell may read "90.0% (27/30)"
            return [link.hash, parseInt(count), parseInt(found)];
        })"""
    )
    assert len(counts) > 50
    assert [each for each in counts if each[1] != each[2]] == []

    is_framed = opened.ask("self !== top")
    visible = "[...document.querySelectorAll('{}')].some((each) => each.offsetParent)"
    assert opened.ask(visible.format(".exports a")) != is_framed
    assert opened.ask(visible.format(".framed")) == is_framed


def test_an_address_can_be_shared(reader, report):
    reader.open(f"{report.as_uri()}#model=m&condition=cot&tag=wrong_reason")
    shows(reader, "3 of 31 problems")
    is_at(reader, "explorer")
    reader.click("article:nth-child(2) a")
    shows(reader, "1 of 31 problems")
    question = reader.ask("document.querySelector('article h3').textContent")
    reader.open(reader.ask("location.href"))
    shows(reader, "1 of 31 problems")
    assert reader.ask("document.querySelector('article h3').textContent") == question
    assert reader.ask("document.querySelector('[name=condition]').value") == "cot"
    reader.ask("location.hash = 'results&tag=no-such-tag'")
    shows(reader, "0 of 31 problems")
    is_at(reader, "results")
