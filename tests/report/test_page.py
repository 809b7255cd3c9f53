"""What the report shows, in Chromium."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]


@pytest.fixture
def card(page, report):
    """A condition's first reply."""

    def find(condition):
        page.goto(f"{report.as_uri()}#{urlencode({'condition': condition})}")
        return page.locator(".reply.match").first

    return find


def test_the_answer_comes_first_and_the_page_needs_nothing_else(page, report):
    page.goto(report.as_uri())
    expect(page.locator(".verdicts li")).to_be_in_viewport(ratio=1)
    expect(page.locator(".verdicts li")).to_contain_text("the chain hurts")
    expect(page.locator(".verdicts .note")).to_contain_text(re.compile(r"^\s*\(95% interval"))
    expect(page.locator("#figure-accuracy img")).to_be_in_viewport(ratio=0.9)
    expect(page.locator("#method code")).to_have_text("cotstudy run e")
    assert {url for url in page.requests if not url.startswith("data:")} == {report.as_uri()}
    linked = page.locator(".exports a").evaluate_all(
        "(all) => all.map((a) => a.getAttribute('href'))"
    )
    files = {str(path.relative_to(report.parent)) for path in report.parent.glob("*/*")}
    assert set(linked) == files | {"comparison.json"}
    assert (report.parent / "figures/trace.pdf").read_bytes().startswith(b"%PDF")


def test_a_phone_and_a_dark_theme(page, report):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(report.as_uri())
    page.locator("details").evaluate_all("(all) => all.forEach((each) => (each.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    edges = page.locator("img").evaluate_all(
        "(all) => all.map((i) => i.getBoundingClientRect().right)"
    )
    assert max(edges) <= 390
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 20, 20)")
    expect(page.locator("img").first).to_have_css("filter", re.compile("invert"))


def test_a_chain_with_its_marks_and_reason(card):
    reply = card("cot")
    expect(reply.locator(".verdict")).to_have_text("Answer: 4 ✓ right for the wrong reason")
    expect(reply).to_contain_text("9 - 5 = 6 [true value: 4]")
    expect(reply.locator(".reason")).to_contain_text("9 - 5 = 6")
    expect(reply.locator(".leak")).to_contain_text("2 more")
    reply.get_by_text("With the calculator: 2").click()
    expect(reply.get_by_text("4 - 2 = 2. The answer is 2.")).to_be_visible()
    reply.get_by_text("Exemplar 1", exact=True).click()
    expect(reply.get_by_text("Jo had 7 hats")).to_be_visible()
    expect(reply.page.locator(".reply:has(.loop) .reason").first).to_contain_text("unfinished.")
    loop = reply.page.locator(".text:has(.loop)").first
    assert re.fullmatch(r"So he has 9\.\s*repeated 19 times\s*", loop.inner_text())


def test_the_replies_of_each_method(card):
    reply = card("voted")
    tally = "2 votes for 7, 2 votes for 4, 1 sample with no answer. The tie goes to 7, which was"
    expect(reply.locator(".tally")).to_contain_text(tally)
    expect(reply.locator(".text")).to_have_text(
        ["It is 7.", "It is 4.", "No idea.", "So 4.", "So 7."]
    )
    expect(reply.locator("summary").nth(2)).to_have_text("Sample 3 · No answer ✗ wrong")

    reply = card("edited")
    expect(reply.locator(".edit .false")).to_have_text("7")
    expect(reply.locator(".resumed")).to_have_text("[the model resumes] The answer is 7.")
    expect(reply).not_to_contain_text(re.compile("does not apply|cut off"))
    untouched = reply.page.locator(".reply.match").nth(1)
    expect(untouched).to_contain_text(re.compile("does not apply.*cut off by max_new_tokens"))

    reply = card("traced")
    expect(reply.locator(".sentence")).to_have_text(
        ["Sam has 9 pencils.▼ 20", "Then 9 - 5 = 4.▲ 80"]
    )
    shades = reply.locator(".sentence").evaluate_all(
        "(all) => all.map((s) => getComputedStyle(s).backgroundColor)"
    )
    assert [shade[:9] for shade in shades] == ["rgba(230,", "rgba(0, 1"]

    cells = card("guided").locator("tr").nth(1).locator("td")
    expect(cells).to_have_text(["9 - 5", "✗ 25.0%", "✓ 75.0%"])

    reply = card("renumbered")
    expect(reply.locator(".variant")).to_contain_text(re.compile("gold 3:.*Sam has 8 pencils"))
    expect(reply.page.locator("article")).to_contain_text(
        re.compile("Sam has 9 pencils.*Gold answer: 4")
    )


def test_thinking_is_folded_and_markup_is_legible(card):
    reply = card("chatty")
    shown = reply.inner_text()
    assert ("8/2 × 1 = 4" in shown, re.search(r"Let me see|[\\*#]", shown)) == (True, None)
    reply.get_by_text("Thinking, 3 words").click()
    reply.get_by_text("As written").click()
    assert re.search(r"Let me see\..*\\frac\{8\}\{2\}", reply.inner_text(), re.DOTALL)


def test_more_filters(page, report):
    page.goto(report.as_uri())
    page.get_by_label("More filters").select_option(label="broken by the calculator")
    expect(page.locator("#count")).to_have_text("3 of 31 problems")
    page.get_by_label("broken by the calculator").press("Space")
    expect(page.locator("#count")).to_have_text("31 of 31 problems")


def test_text_stays_text(page, card, study):
    name = study.arms[-1].condition
    page.on("dialog", lambda _: pytest.fail("a script ran"))
    card(shown := name.replace("\x1b", "\\x1b"))
    for place in "article h3", "article h4", "article .text", ".condition h3", "td", "option":
        expect(page.locator(place).filter(has_text=shown).first).to_be_attached()
    assert page.locator("article h3").inner_text() == f"{shown}\nline two"
    assert page.locator("img:not(figure img)").count() == 0
