"""Writes a study's report to `reports/`, and logs it to MLflow as a run of its own."""

import json
import re
from pathlib import Path

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.study import Study
from cotstudy.digest import digest
from cotstudy.report.figures import draw_figures
from cotstudy.report.findings import as_json
from cotstudy.report.folder import Files, write_folder
from cotstudy.report.page import render_page
from cotstudy.report.tables import tables
from cotstudy.report.wording import name_of
from cotstudy.settings import Selection
from cotstudy.tracking.replacing import replace_runs
from cotstudy.tracking.run import Run
from cotstudy.tracking.tracker import Tracker

REPORTS = Path("reports")


def publish(study: Study, comparison: Comparison, selection: Selection) -> Path:
    all_tables, figures = tables(comparison), draw_figures(comparison)
    files = {
        "comparison.json": json.dumps(as_json(comparison), indent=2).encode(),
    }
    for table in all_tables.values():
        files |= {f"tables/{name}": content for name, content in table.files().items()}
    for name, picture in figures.items():
        files |= {f"figures/{name}.{kind}": content for kind, content in picture.files.items()}
    files["report.html"] = render_page(study, comparison, all_tables, figures, files).encode()
    variant = _variant(study, selection)
    folder = REPORTS / re.sub(r"[^\w-]", "_", "-".join([study.name, *variant.split()]))[:200]
    tracker = Tracker()
    write_folder(folder, files, lambda: _last_logged(tracker, study.name, variant))
    _log(tracker, comparison, variant, files)
    return folder / "report.html"


def _variant(study: Study, selection: Selection) -> str:
    """A narrowed report must not replace the full one."""
    words = [Path(model).name for model in selection.models] + list(selection.conditions)
    words += [selection.problems.stem] if selection.problems else []
    words += filter(None, [selection.engine, selection.device, selection.dtype])
    limits = {arm.run.limit for arm in study.arms}
    words += [] if None in limits else [f"limit {max(limit or 0 for limit in limits)}"]
    return " ".join(words)


def _logged(runs: list[Run], variant: str) -> list[Run]:
    return [run for run in runs if run.kind == "comparison" and run.variant == variant]


def _last_logged(tracker: Tracker, experiment: str, variant: str) -> Files:
    earlier = _logged(tracker.runs(experiment, deleted=True), variant)
    return tracker.read_files(earlier[-1].id) if earlier else {}


def _log(tracker: Tracker, comparison: Comparison, variant: str, files: dict[str, bytes]) -> None:
    """One run for each variant: a later one replaces it, and an equal one is not logged."""
    identity = digest([files["report.html"].decode()])
    earlier = _logged(tracker.runs(comparison.experiment), variant)
    if any(run.identity == identity and run.status == "FINISHED" for run in earlier):
        return
    experiment_id = tracker.open_experiment(comparison.experiment, comparison.description)
    name = " · ".join(filter(None, ["comparison", variant]))
    tags = {"kind": "comparison", "identity": identity, "variant": variant}
    description = "The tests, figures and report are under Artifacts."
    with tracker.new_run(experiment_id, name, description, tags) as run_id:
        used = "".join(f"{each.run.id} {name_of(comparison, each)}\n" for each in comparison.runs)
        tracker.log_params(run_id, {"control": comparison.control, "measure": comparison.measure})
        tracker.log_files(run_id, files | {"runs.txt": used.encode()})
    replace_runs(tracker, earlier, run_id)
