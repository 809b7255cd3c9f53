"""A report as an MLflow run: the verdicts describe it, and the tests are its metrics."""

import re
from collections import defaultdict

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.study import Study
from cotstudy.digest import digest
from cotstudy.printable import printable
from cotstudy.report.findings import notes, what_was_compared
from cotstudy.report.folder import Files
from cotstudy.report.verdicts import model_verdicts, verdicts
from cotstudy.report.wording import model_name, name_of
from cotstudy.runs.ledger import Ledger, owner_name, store_id
from cotstudy.tracking.tracker import Tracker

LONGEST_DESCRIPTION = 4000  # half of MLflow's limit, which leaves room for the user's note
MOST_COMPARED = 800  # whose ids fit in a tag
METRIC_GROUPS = {"primary": "", "calculator": "calculator/", "models": "models/", "gains": "gains/"}


def log_report(study: Study, c: Comparison, variant: str, files: Files) -> None:
    """Each report is a run with its own text. It makes the last one of its variant stale."""
    tracker, identity = Tracker(), digest([files["report.html"].decode()])
    ledger, store = Ledger(tracker, c.experiment), store_id(create=True)
    earlier = [
        run
        for run in ledger.logged.values()
        if run.kind == "comparison" and run.tags.get("variant", "") == variant and ledger.keeps(run)
    ]
    finished = (run for run in earlier if run.status == "FINISHED")
    same = next((run for run in finished if run.tags.get("identity") == identity), None)
    if same is None:
        experiment_id = tracker.open_experiment(c.experiment, c.description, store)
        name = " · ".join(filter(None, ["comparison", variant]))
        compared = " ".join(each.run.id[:8] for each in c.runs[:MOST_COMPARED])
        tags = {"kind": "comparison", "store": store, "owner": owner_name(store)}
        tags |= {"identity": identity, "variant": variant, "compared": compared}
        run_id = tracker.create_run(experiment_id, name, _description(c), tags)
        with tracker.running(run_id):
            used = "".join(f"{each.run.id} {name_of(c, each)}\n" for each in c.runs)
            tracker.log_params(run_id, {"control": c.control, "measure": c.measure})
            tracker.log_metrics(run_id, _metrics(c))
            tracker.log_files(run_id, {**files, "runs.txt": used.encode()})
            tracker.log_table(run_id, "generations.json", _who_was_right(study, c))
    for run in earlier:
        tracker.set_tags(run, {"stale": "" if run is same else "a later report replaced it"})


def _description(c: Comparison) -> str:
    warnings = [f"Warning: {note}" for note in notes(c)]
    sentences = [*verdicts(c), what_was_compared(c), *warnings, *model_verdicts(c)]
    text = "\n\n".join(map(_inert, sentences))
    if len(text) > LONGEST_DESCRIPTION:
        text = text[:LONGEST_DESCRIPTION].rpartition("\n\n")[0] + "\n\nThe report has the rest."
    return f"{text}\n\nThe tests, figures and report are under Artifacts."


def _inert(sentence: str) -> str:
    """In the UI's Markdown, in which a backslash does not escape `<`."""
    escaped = re.sub(r"[\\`*\[\]~]|\b_|_\b", r"\\\g<0>", printable(sentence))
    return re.sub(r"<(?! )", "&lt;", escaped.replace("&", "&amp;")).replace("\n", " ")


def _metrics(c: Comparison) -> dict[str, float]:
    """Of the tests that are adjusted. The exploratory ones are in the report."""
    metrics: dict[str, float] = {}
    for test in [*c.tests, *c.model_tests]:
        if test.family:
            group = METRIC_GROUPS[test.family]
            names = model_name(c, test.model), test.condition
            pair = "/".join(re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:100] for name in names)
            if f"{group}p/{pair}" in metrics:  # two names that differ in what MLflow forbids
                pair += f"-{digest(names, 6)}"
            paired = test.paired
            figures = {"difference": paired.difference, "p": paired.p, "holm_p": test.holm_p}
            figures |= {"interval_low": paired.low, "interval_high": paired.high}
            for figure, value in figures.items():
                metrics |= {} if value is None else {f"{group}{figure}/{pair}": value}
    return metrics


def _who_was_right(study: Study, c: Comparison) -> list[dict[str, str]]:
    """The comparison's column among the runs' answers, which the UI lines up by question."""
    right, gold = defaultdict(list), {}
    for arm in study.arms:
        for attempt in arm.attempts:
            question = attempt.problem.question
            gold[question] = attempt.problem.gold
            if attempt.reading.correct:
                right[question].append(f"{model_name(c, arm.model)} · {arm.condition}")
    return [
        {
            "question": each,
            "output": f"Gold: {gold[each]}. Right: {', '.join(right[each]) or 'no run'}.",
        }
        for each in gold
    ]
