"""Logs a report as an MLflow run: the verdicts describe it, and the tests are its metrics."""

import re
from collections import defaultdict

from cotstudy.compare.comparison import Comparison
from cotstudy.digest import digest
from cotstudy.printable import printable
from cotstudy.report.answer import headline_verdicts, secondary_verdicts
from cotstudy.report.findings import what_was_compared
from cotstudy.report.wording import whole_percent
from cotstudy.scoring.metrics import metric_names
from cotstudy.storage.run_store import RunStore
from cotstudy.storage.run_tracker import RunTracker
from cotstudy.storage.stale_tags import SHORT_RUN_ID_LENGTH

LONGEST_DESCRIPTION = 4000  # This is half of MLflow's limit, to leave room for the user's note.
MAX_RUN_IDS_IN_TAG = 800
MARKDOWN_SYNTAX = re.compile(
    r"[\\`*\[\]~]"  # a character with a meaning, such as the * of *emphasis*
    r"|\b_|_\b"  # an underscore at the edge of a word, as in _emphasis_ but not in snake_case
)

Files = dict[str, bytes]  # contents by their path within the report's folder


def log_report(tracker: RunTracker, comparison: Comparison, narrowing: str, files: Files) -> None:
    """Log a report as an MLflow run, and tag its earlier versions as replaced.

    No run is created if an identical page is logged already. `narrowing` is "" for a full report,
    or else words such as "limit 20". Only reports with the same narrowing are earlier versions.
    """
    run_store = RunStore(tracker, comparison.name)
    page_digest = digest([files["report.html"].decode()])
    earlier_reports = [
        run
        for run in run_store.undeleted_mlflow_runs.values()
        if run.kind == "comparison"
        and run.tags.get("variant", "") == narrowing
        and run_store.is_logged_by_us(run)
    ]
    finished_reports = (run for run in earlier_reports if run.status == "FINISHED")
    identical_report = next(
        (run for run in finished_reports if run.tags.get("identity") == page_digest), None
    )
    if identical_report is None:
        _log_new_report(tracker, comparison, narrowing, page_digest, files)
    for run in earlier_reports:
        # An empty reason makes the identical report current again, if it had been replaced.
        stale_reason = "" if run is identical_report else "a later report replaced it"
        tracker.set_tags(run, {"stale": stale_reason})


def _log_new_report(
    tracker: RunTracker, comparison: Comparison, narrowing: str, page_digest: str, files: Files
) -> None:
    """Create the MLflow run for a report, with its tests as metrics and its files as artifacts."""
    owner = tracker.owner.name  # the name of this store of runs, such as "ana-3f9a1c"
    experiment_id = tracker.open_or_create_experiment(
        comparison.name, comparison.description, owner
    )
    short_ids = [arm.run.id[:SHORT_RUN_ID_LENGTH] for arm in comparison.arms[:MAX_RUN_IDS_IN_TAG]]
    tags = {
        "kind": "comparison",
        "owner": owner,
        "identity": page_digest,  # `log_report` checks this, so as not to log a page twice.
        "variant": narrowing,
        "compared": " ".join(short_ids),
    }
    name = f"comparison · {narrowing}" if narrowing else "comparison"
    run_id = tracker.create_run(experiment_id, name, _run_description(comparison), tags)
    run_list = "".join(f"{arm.run.id} {comparison.name_of(arm)}\n" for arm in comparison.arms)
    with tracker.running(run_id):
        tracker.log_params(run_id, {"control": comparison.control, "measure": comparison.measure})
        tracker.log_metrics(run_id, _metrics_of_tests(comparison))
        tracker.log_files(run_id, {**files, "runs.txt": run_list.encode()})
        tracker.log_table(run_id, "generations.json", _right_runs_by_question(comparison))


def _run_description(comparison: Comparison) -> str:
    """Return the verdicts and warnings as Markdown, cut after a whole paragraph if too long."""
    warnings = [f"Warning: {warning}" for warning in comparison.warnings]
    paragraphs = [
        *headline_verdicts(comparison),
        what_was_compared(comparison),
        *warnings,
        *secondary_verdicts(comparison),
    ]
    text = "\n\n".join(_escape_for_mlflow(str(paragraph)) for paragraph in paragraphs)
    if len(text) > LONGEST_DESCRIPTION:
        whole_paragraphs, _, _ = text[:LONGEST_DESCRIPTION].rpartition("\n\n")
        text = f"{whole_paragraphs}\n\nThe report has the rest."
    return f"{text}\n\nThe tests, figures and report are under Artifacts."


def _escape_for_mlflow(text: str) -> str:
    """Escape a text so that the Markdown of MLflow's UI shows it literally, on one line."""
    escaped = MARKDOWN_SYNTAX.sub(lambda symbol: "\\" + symbol.group(), printable(text))
    escaped = escaped.replace("&", "&amp;")
    # MLflow ignores a backslash before "<", so that becomes an entity. But a "<" before a space,
    # as in "p < 0.05", cannot open an HTML tag, and stays.
    escaped = re.sub(r"<(?! )", "&lt;", escaped)
    return escaped.replace("\n", " ")


def _metrics_of_tests(comparison: Comparison) -> dict[str, float]:
    """Return the statistics of each test in a family as metrics, such as "holm_p/gpt2/cot".

    A family is a group of tests whose p-values are adjusted together. A family other than "primary"
    begins its metrics' names, as in "models/holm_p/gpt2/cot".
    """
    conditions = (arm.condition for arm in comparison.arms)
    safe_names = metric_names({*comparison.short_model_names.values(), *conditions})
    metrics: dict[str, float] = {}
    for test in comparison.tests:
        if test.family is None:  # The test is exploratory, and appears only in the report.
            continue
        assert test.holm_p is not None, "every test in a family is adjusted"
        prefix = "" if test.family == "primary" else f"{test.family}/"
        model = safe_names[comparison.short_model_names[test.arm.model]]
        condition = safe_names[test.arm.condition]
        statistics = {
            "difference": test.paired.difference,
            "p": test.paired.p,
            "holm_p": test.holm_p,
            "interval_low": test.paired.low,
            "interval_high": test.paired.high,
        }
        for statistic, value in statistics.items():
            metrics[f"{prefix}{statistic}/{model}/{condition}"] = value
    return metrics


def _right_runs_by_question(comparison: Comparison) -> list[dict[str, str]]:
    """Return a row for each question, with its gold answer and the runs that were right.

    MLflow's UI lines this table up, by question, beside those with the runs' own answers.
    """
    right_runs: dict[str, list[str]] = defaultdict(list)
    golds: dict[str, object] = {}
    for arm in comparison.arms:
        for result in arm.results:
            # A reworded question is listed under its original wording.
            question = result.problem.original or result.question
            golds.setdefault(question, result.gold)
            accuracy = result.values.get("accuracy")
            if accuracy:
                # With repeats or partial credit, a run may be partly right, as in "cot (50%)".
                share = f" ({whole_percent(accuracy)})" if accuracy < 1 else ""
                right_runs[question].append(comparison.name_of(arm) + share)
    rows = []
    for question, gold in golds.items():
        run_names = ", ".join(right_runs[question]) or "no run"
        gold_sentence = "" if gold is None else f"Gold: {gold}. "
        rows.append({"question": question, "output": f"{gold_sentence}Right: {run_names}."})
    return rows
