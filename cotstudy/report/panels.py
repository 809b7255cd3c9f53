"""Builds the panels below a reply: its judges' answers, its method's findings and earlier turns.

A *finding* is JSON data that a probe or a method stored with a reply. A probe words its own
findings. Those of any other method are shown as a plain table or text.
"""

import json
from collections.abc import Iterator
from typing import Any

from cotstudy.printable import printable
from cotstudy.probes.declare import PANELS, Panel
from cotstudy.prompts.judging import read_verdict
from cotstudy.reader import plain_text
from cotstudy.records import Segment
from cotstudy.report.passages import PageData, split_into_pieces
from cotstudy.scoring.attempt import Attempt

YES_NO_WORDS = {True: "yes", False: "no", None: "neither yes nor no"}
LONGEST_NOTE = 80  # A finding of more characters is folded away.


def panel_data(attempt: Attempt) -> list[PageData]:
    """Return the panels to show below one reply, as data for the page.

    They show each judge model's answer about it, any data that a probe or a method stored with it,
    and the model's earlier replies before a follow-up.
    """
    judge_answers = attempt.reply.judged or {}
    judge_panels = [_judge_panel_data(judge, answer) for judge, answer in judge_answers.items()]
    return [*judge_panels, *map(_as_page_data, _finding_and_turn_panels(attempt))]


def _judge_panel_data(judge: str, answer: Segment) -> PageData:
    """Return the panel with a judge's answer. The page looks up its question by the key `judge`."""
    title = f"The judge “{judge}” says {YES_NO_WORDS[read_verdict(answer)]}"
    return _as_page_data(Panel(title, text=answer.text)) | {"judge": printable(judge)}


def _finding_and_turn_panels(attempt: Attempt) -> Iterator[Panel]:
    """Yield panels for the data that a reply's method stored with it, and for its earlier turns.

    Data for which no probe supplies a panel gets a plain table or text.
    """
    reply = attempt.reply
    for name, finding in reply.findings.items():
        probe_panels = list(PANELS[name](attempt)) if name in PANELS else []
        if probe_panels:
            yield from probe_panels
        else:
            yield _plain_panel(name, finding)
    for number, text in enumerate(reply.earlier_turns, start=1):
        yield Panel(f"Earlier reply {number}, before a follow-up", text=text)


def _plain_panel(name: str, finding: Any) -> Panel:
    """Show a method's JSON data as a table if it is a dict or a list of dicts, or else as text."""
    if isinstance(finding, dict) and finding:
        only_row = [_as_text(value) for value in finding.values()]
        return Panel(name, headings=list(finding), rows=[only_row])
    if isinstance(finding, list) and finding and all(isinstance(row, dict) for row in finding):
        headings = list(dict.fromkeys(key for row in finding for key in row))
        rows = [[_as_text(row.get(heading)) for heading in headings] for row in finding]
        return Panel(name, headings=headings, rows=rows)
    text = _as_text(finding)
    if len(text) > LONGEST_NOTE:
        return Panel(name, text=text)
    return Panel(note=f"{name}: {text}")


def _as_text(value: Any) -> str:
    """Format a JSON value for a panel, with words for null, true and false."""
    if value is None:
        return "none"
    if isinstance(value, bool):
        return YES_NO_WORDS[value]
    if isinstance(value, float):
        return f"{value:.4g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _as_page_data(panel: Panel) -> PageData:
    """Return a panel as `showPanel` in reply.js reads it, without its empty fields."""
    graded_texts = [
        (split_into_pieces(plain_text(text)), is_right) for text, is_right in panel.graded_texts
    ]
    fields = {
        "title": printable(panel.title),
        "headings": [printable(heading) for heading in panel.headings],
        "rows": [[printable(cell) for cell in row] for row in panel.rows],
        "text": printable(panel.text),
        "gradedTexts": graded_texts,
        "note": printable(panel.note),
        "isOpen": panel.is_open,
    }
    return {key: value for key, value in fields.items() if value}
