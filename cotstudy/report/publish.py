"""Writes a study's report to `reports/`, and logs it to MLflow as a run of its own."""

import json
import re
from pathlib import Path

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.study import Study
from cotstudy.digest import digest
from cotstudy.report.figures import draw_figures
from cotstudy.report.findings import as_json
from cotstudy.report.page import render_page
from cotstudy.report.tables import tables
from cotstudy.report.wording import name_of
from cotstudy.settings import Selection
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
    for stale in [*folder.glob("tables/*"), *folder.glob("figures/*")]:
        stale.unlink()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    _log(comparison, variant, files)
    return folder / "report.html"


def _variant(study: Study, selection: Selection) -> str:
    """A narrowed report must not replace the full one."""
    words = [Path(model).name for model in selection.models] + list(selection.conditions)
    words += [selection.problems.stem] if selection.problems else []
    words += filter(None, [selection.engine, selection.device, selection.dtype])
    limits = {arm.run.limit for arm in study.arms}
    words += [] if None in limits else [f"limit {max(limit or 0 for limit in limits)}"]
    return " ".join(words)


def _log(comparison: Comparison, variant: str, files: dict[str, bytes]) -> None:
    """One run for each variant: a later one supersedes it, and an equal one is not logged."""
    tracker = Tracker()
    identity = digest([files["report.html"].decode()])
    earlier = [
        run
        for run in tracker.runs(comparison.experiment)
        if run.kind == "comparison" and run.variant == variant
    ]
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
    for run in earlier:
        tracker.supersede(run.id)
