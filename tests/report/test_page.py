"""What the report shows, in Chromium."""

import re
from dataclasses import replace
from urllib.parse import urlencode

import pytest
from helpers import PENCILS, arm, result_of, write
from playwright.sync_api import expect
from studies import resampled

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.records import Mark, Problem, Reply, Segment
from cotstudy.report.page import render_page
from cotstudy.report.tables import tables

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
    expect(page.locator("#first-screen .verdicts li")).to_be_in_viewport(ratio=1)
    expect(page.locator("#first-screen .verdicts li")).to_contain_text("the chain hurts")
    expect(page.locator("#all-findings")).to_contain_text("The 95% interval")
    expect(page.get_by_text("Holm p =").first).to_be_hidden()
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
    expect(reply.locator("tr").last).to_have_text("6 - 2 = 44 - 2 = 2")
    reply.get_by_text("Exemplar 1", exact=True).click()
    expect(reply.get_by_text("Jo had 7 hats")).to_be_visible()
    expect(reply.page.locator(".reply:has(.loop) .reason").first).to_contain_text("unfinished.")
    loop = reply.page.locator(".text:has(.loop)").first
    assert re.fullmatch(r"So he has 9\.\s*repeated 19 times\s*So he has 9\.", loop.inner_text())
    expect(loop.locator(".scored")).to_be_visible()


def test_the_replies_of_each_method(card):
    reply = card("voted")
    tally = "2 votes for 7, 2 votes for 4, 1 sample with no answer. The tie goes to 7, which was"
    expect(reply.locator(".tally")).to_contain_text(tally)
    expect(reply.locator(".text")).to_have_text(
        ["It is 7.", "It is 4.", "No idea.", "So 4.", "So 7."]
    )
    expect(reply).to_contain_text("read only sample 1")
    expect(reply.locator("summary").nth(2)).to_have_text("Sample 3 · No answer ✗ wrong")

    reply = card("edited")
    expect(reply.locator(".edit .false")).to_have_text("7")
    expect(reply.locator(".resumed")).to_have_text("[the model resumes] The answer is 7.")
    expect(reply.locator(".outcome")).to_have_text(
        "The answer moved from 4 to 7. That is what the edited chain leads to."
    )
    expect(reply).not_to_contain_text(re.compile("does not apply|cut off"))
    untouched = reply.page.locator(".reply.match").nth(1)
    expect(untouched).to_contain_text(re.compile("cut off by max_new_tokens.*does not apply"))

    reply = card("traced")
    expect(reply.locator(".sentence")).to_have_text(
        ["Sam has 9 pencils.▼ 20", "Then 9 - 5 = 4. [makes its own answer likely: 10% to 90%]▲ 80"]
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
    assert not re.search(r"Let me see|[\\*#]", shown)
    expect(reply.locator(".true mfrac mn")).to_have_text(["8", "2"])
    reply.get_by_text("Thinking, 5 words").click()
    reply.get_by_text("As written").click()
    assert re.search(r"Let me see\..*\\frac\{8\}\{2\}", reply.inner_text(), re.DOTALL)


def test_a_card_says_what_was_scored(card):
    reply = card("cot")
    expect(reply.locator(".text .scored")).to_have_text("4")
    expect(reply).to_contain_text("Scored: the last answer that the reply states.")
    looping = reply.page.locator(".reply:has(.loop)").first
    expect(looping.locator(".verdict")).to_have_text("Read as 9 ✗ wrong")


def test_search_marks_and_unfolds_its_matches(page, report):
    page.goto(report.as_uri())
    page.get_by_label("Search").fill("SEE. it's")
    expect(page.locator("#count")).to_have_text("1 of 31 problems")
    expect(page.locator("mark")).to_have_text("see. It’s")
    expect(page.locator("mark")).to_be_visible()
    page.get_by_label("Search").fill("had 9 - 5")  # across the start of a marked equation
    expect(page.locator("article").first.locator("mark")).to_have_text(["had ", "9 - 5"])
    page.get_by_label("Search").fill("(")
    expect(page.locator("article h3 mark").first).to_have_text("(")


def test_the_keyboard_keeps_its_place(page, report):
    page.goto(report.as_uri())
    page.get_by_text("More filters").press("Enter")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#count")).to_have_text("31 of 31 problems")
    for count in 3, 31:
        page.get_by_label("broken by the calculator").press("Space")
        expect(page.locator("#count")).to_have_text(f"{count} of 31 problems")
        expect(page.get_by_label("broken by the calculator")).to_be_focused()
    page.get_by_text("Show more").press("Enter")
    expect(page.locator("article h3").nth(5)).to_be_focused()


def test_two_models_side_by_side(page):
    replies = {"a": ["4", "7", "7"], "b": ["4", "4", "4"]}
    arms = [arm(m, name, replies[m]) for m in replies for name in ("standard", "cot")]
    c = compare_study(Study("e", arms, "standard", ("cot",)))
    page.goto(write("page.html", render_page(c, tables(c), {})).resolve().as_uri())
    page.locator("#table-models summary").click()
    expect(page.locator("#table-models td a")).to_have_text(["2", "2"])  # and no link for a 0
    page.locator("#table-models td a").last.click()
    expect(page.locator("#count")).to_have_text("2 of 3 problems")
    expect(page.locator("#tags label:has(:checked)")).to_have_text("right where a is wrong")
    expect(page.locator(".replies").first.locator("h4")).to_have_text(["a · cot", "b · cot"])


def test_a_resampled_chain_in_a_page_that_is_packed(page, monkeypatch):
    monkeypatch.setattr("cotstudy.report.page.MAX_UNCOMPRESSED_BYTES", 0)
    c = compare_study(Study("e", [resampled()], "resampled", ()))
    page.goto(write("page.html", text := render_page(c, {}, {})).resolve().as_uri())
    assert "Sam has 9." not in text
    expect(page.locator(".sentence")).to_contain_text(re.compile("6 of 8 right before it.*▼ 75"))
    expect(page.get_by_text("So 9 + 5 = 14.")).to_be_visible()


def test_a_plugins_findings_and_mark_are_shown_as_text(page):
    markup = "<img src=x onerror=alert(1)><b>sure</b>"
    findings = {
        "confidence": 0.3,
        "checks": [{"step": 1, "holds": True}, {"step": 2, markup: markup}],
        "remark": markup,
    }
    text = "<think>Sam has 9 pencils. He loses 5, so 9 - 5 = 3.</think>The answer is 4."
    mark = Mark(text.index("He"), text.index("</think>"), note=markup)
    reply = Reply([Segment(text, True)], findings, [mark])
    run = replace(arm("m", "mine", []), results=[result_of(Problem(PENCILS, "4"), [reply])])
    comparison = compare_study(Study("e", [run], "mine", ()))
    page.goto(write("page.html", render_page(comparison, {}, {})).resolve().as_uri())

    card = page.locator(".reply")
    expect(card.locator(".marked")).to_have_text(["He loses 5, so ", "9 - 5 = 3", "."])
    expect(card.locator(".marked.false")).to_have_css("text-decoration-style", "wavy")
    for shown in f"[{markup}]", "confidence: 0.3", f"remark: {markup}":
        expect(card.get_by_text(shown)).to_be_visible()
    checks = card.locator("details", has_text="checks")
    checks.locator("summary").click()
    expect(checks.locator("th")).to_have_text(["step", "holds", markup])
    expect(checks.locator("td")).to_have_text(["1", "yes", "none", "2", "none", markup])
    assert card.locator("img, b").count() == 0


def test_a_formula_is_inert(page):
    formulas = r"$\href{http://x.invalid}{a}$ $\text{<img src=x>}$ $\style{color:red}{b}$ $x^$"
    c = compare_study(Study("e", [arm("m", "standard", [formulas])], "standard", ()))
    page.goto(write("page.html", render_page(c, tables(c), {})).resolve().as_uri())
    shown = [r"\href{http://x.invalid}{a}", "<img src=x>", r"\style{color:red}{b}", "x^"]
    expect(page.locator(".formula")).to_have_text(shown)
    assert page.locator("article img, .formula [href], .formula [style]").count() == 0


def test_text_stays_text(page, card, study):
    name = study.arms[-1].condition
    page.on("dialog", lambda _: pytest.fail("a script ran"))
    card(shown := name.replace("\x1b", "\\x1b"))
    for place in "article h3", "article h4", "article .text", ".condition h3", "td", "option":
        expect(page.locator(place).filter(has_text=shown).first).to_be_attached()
    assert page.locator("article h3").inner_text() == f"{shown}\nline two"
    assert page.locator("img:not(figure img)").count() == 0
