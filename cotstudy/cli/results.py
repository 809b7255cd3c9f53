"""The commands that show results: `compare`, `report` and `list`."""

import logging
from typing import TYPE_CHECKING, Annotated

import typer

from cotstudy.cli import flags
from cotstudy.cli.terminal import say
from cotstudy.errors import StudyError
from cotstudy.printable import printable_json
from cotstudy.settings import Selection

if TYPE_CHECKING:
    from cotstudy.compare.comparison import Comparison

log = logging.getLogger(__name__)
app = typer.Typer()


@app.command()
def compare(
    experiment: Annotated[str | None, typer.Argument(help="An experiment's name or path.")] = None,
    runs: Annotated[
        tuple[str, str] | None,
        typer.Option(help="Two runs, the control first: each a name such as gpt2/cot, or an id."),
    ] = None,
    wants_json: Annotated[
        bool, typer.Option("--json", help="Print data instead of tables.")
    ] = False,
    everything: Annotated[bool, typer.Option("--all", help="Print every table.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with status 1 unless every prediction held.")
    ] = False,
    model: flags.Models = None,
    condition: flags.Conditions = None,
    problems: flags.Problems = None,
    limit: flags.Limit = None,
    engine: flags.Engine = None,
    device: flags.Device = None,
    dtype: flags.Dtype = None,
    chat: flags.Chat = False,
    owner: flags.Owner = None,
    measure: flags.Measure = None,
    by: flags.By = None,
) -> None:
    """Recommend a setting, and test each condition against the control."""
    from cotstudy.cli.printing import print_comparison
    from cotstudy.compare.comparison import compare_study
    from cotstudy.compare.pair import pull_experiment_or_runs
    from cotstudy.report.findings import as_json

    selection = Selection(
        models=model or (),
        conditions=condition or (),
        problems=problems,
        limit=limit,
        engine=engine,
        device=device,
        dtype=dtype,
        chat=chat,
        owner=owner,
        measure=measure,
        by=by,
    )
    comparison = compare_study(pull_experiment_or_runs(experiment, runs, selection))
    if wants_json:
        print(printable_json(as_json(comparison), indent=2))
    else:
        print_comparison(comparison, everything)
        if not runs and not everything:
            say("For figures and every reply, use `report` in place of `compare`.", "dim")
    if check:
        _check_predictions(comparison, selection)


def _check_predictions(comparison: "Comparison", selection: Selection) -> None:
    """Raise a `StudyError`, which exits with status 1, unless there are predictions and all held.

    The check also fails if the experiment's file lists a model that has no run, unless `--model`
    left that model out.
    """
    from cotstudy.report.predictions import failed_checks

    if not comparison.predictions:
        raise StudyError(
            "--check has nothing to check. Add `predictions` to the experiment's file, such as "
            "{measure: accuracy, condition: short, as_good_as: production}, "
            "and leave out --measure and --runs."
        )
    models = [arm.model for arm in comparison.arms]
    if comparison.file and not selection.models:
        models += [model.title for model in comparison.file.models]
    if failures := list(failed_checks(comparison, list(dict.fromkeys(models)))):
        raise StudyError("\n- ".join(["Not every prediction held:", *failures]))
    log.info("Every prediction held.")


@app.command()
def report(
    experiment: flags.Experiment,
    model: flags.Models = None,
    condition: flags.Conditions = None,
    problems: flags.Problems = None,
    limit: flags.Limit = None,
    engine: flags.Engine = None,
    device: flags.Device = None,
    dtype: flags.Dtype = None,
    chat: flags.Chat = False,
    owner: flags.Owner = None,
    measure: flags.Measure = None,
    by: flags.By = None,
) -> None:
    """Write one HTML file with the findings, figures and every chain, and log it to MLflow."""
    from cotstudy.cli.printing import print_verdicts
    from cotstudy.compare.comparison import compare_study
    from cotstudy.compare.pull import pull_study
    from cotstudy.report.publish import publish

    selection = Selection(
        models=model or (),
        conditions=condition or (),
        problems=problems,
        limit=limit,
        engine=engine,
        device=device,
        dtype=dtype,
        chat=chat,
        owner=owner,
        measure=measure,
        by=by,
    )
    comparison = compare_study(pull_study(experiment, selection))
    path = publish(comparison, selection)
    print_verdicts(comparison)
    say(f"Wrote {path}")


@app.command("list")
def list_() -> None:
    """Show the experiments, and how much of each is done."""
    from cotstudy.cli.printing import print_overview
    from cotstudy.compare.overview import overview

    print_overview(overview())
