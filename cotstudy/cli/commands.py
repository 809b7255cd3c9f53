"""Parses arguments, calls one function, prints. Imports wait, so that `--help` is instant."""

import json
import logging
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from cotstudy.cli import flags
from cotstudy.cli.terminal import Handler, say
from cotstudy.errors import StudyError
from cotstudy.settings import Options, Selection

log = logging.getLogger("cotstudy")
app = typer.Typer(
    help="Does chain-of-thought prompting help this model, and what do its chains really do?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def run(
    experiment: flags.Experiment,
    model: flags.Models = None,
    condition: flags.Conditions = None,
    problems: flags.Problems = None,
    limit: flags.Limit = None,
    engine: flags.Engine = None,
    fresh: flags.Fresh = False,
    dry_run: flags.DryRun = False,
    memory: flags.Memory = None,
    weights: flags.Weights = None,
    device: flags.Device = None,
    dtype: flags.Dtype = None,
    ray: flags.Ray = None,
    trust_remote_code: flags.TrustCode = False,
) -> None:
    """Make one MLflow run for each model and condition."""
    from cotstudy.experiment.load import load_experiment
    from cotstudy.running.preview import preview
    from cotstudy.running.runner import run_experiment

    selection = Selection(model or (), condition or (), problems, limit, engine)
    chosen = load_experiment(experiment).narrowed(selection)
    budget, dtype = flags.parse_memory(memory), dtype or "float32"
    options = Options(chosen.engine, device, dtype, weights, budget, ray, trust_remote_code)
    if dry_run:
        say(preview(chosen, limit, options, fresh))
    else:
        run_experiment(chosen, limit, options, fresh)


@app.command()
def compare(
    experiment: Annotated[str | None, typer.Argument(help="An experiment's name or path.")] = None,
    runs: flags.Runs = None,
    wants_json: flags.Json = False,
    model: flags.Models = None,
    condition: flags.Conditions = None,
    problems: flags.Problems = None,
    limit: flags.Limit = None,
    engine: flags.Engine = None,
    device: flags.Device = None,
    dtype: flags.Dtype = None,
) -> None:
    """Test each condition against the control, and say what the evidence supports."""
    from cotstudy.cli.printing import print_comparison
    from cotstudy.compare.comparison import compare_study
    from cotstudy.compare.pull import pull_pair, pull_study
    from cotstudy.report.findings import as_json

    selection = Selection(model or (), condition or (), problems, limit, engine, device, dtype)
    if runs and selection != Selection():
        raise StudyError("--runs names both runs, so no other flag can choose them.")
    if runs:
        study = pull_pair(*runs)
    elif experiment:
        study = pull_study(experiment, selection)
    else:
        raise StudyError("Name an experiment, or two runs with --runs A B.")
    comparison = compare_study(study)
    if wants_json:
        print(json.dumps(as_json(comparison), indent=2))
    else:
        print_comparison(comparison)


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
) -> None:
    """Write one HTML file with the findings, figures and every chain, and log it to MLflow."""
    from cotstudy.compare.pull import pull_study
    from cotstudy.report.publish import publish

    selection = Selection(model or (), condition or (), problems, limit, engine, device, dtype)
    say(f"Wrote {publish(pull_study(experiment, selection), selection)}")


@app.command()
def analyze(file: Annotated[Path, typer.Argument(help="Rows of question, text and gold.")]) -> None:
    """Print each text's answer, equations, loops and leaks as a line of JSON."""
    from cotstudy.running.analyze import analyze_file

    for analysis in analyze_file(file):
        print(json.dumps(analysis))


@app.command()
def ask(
    question: str,
    model: Annotated[str | None, typer.Option(help="By default the experiment's first.")] = None,
    condition: Annotated[str, typer.Option(help="One of the experiment's conditions.")] = "cot",
    experiment: Annotated[str, typer.Option(help="Where the condition is.")] = "baseline",
    engine: flags.Engine = None,
    trust_remote_code: flags.TrustCode = False,
) -> None:
    """Ask one question, and show the chain with its steps marked."""
    from cotstudy.cli.printing import print_attempt
    from cotstudy.experiment.load import load_experiment
    from cotstudy.running.preview import ask_once

    selection = Selection([model] if model else (), [condition], engine=engine)
    chosen = load_experiment(experiment).narrowed(selection)
    print_attempt(ask_once(chosen, question, trust_remote_code))


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="Rows of question, text and gold, or lm-eval's.")],
    experiment: Annotated[str, typer.Option(help="Any name; it needs no file.")],
    model: Annotated[str, typer.Option(help="What wrote the texts.")],
    condition: Annotated[str, typer.Option(help="How it was asked, such as standard or cot.")],
) -> None:
    """Make a run of generations that were made elsewhere."""
    from cotstudy.experiment.locate import experiment_name
    from cotstudy.running.imports import import_file

    import_file(file, experiment_name(experiment), model, condition)


@app.command()
def new(name: str) -> None:
    """Start an ablation: a commented experiment file, and exemplars to edit."""
    from cotstudy.experiment.scaffold import create_experiment

    experiment, exemplars = create_experiment(name)
    command = f"make {name}" if Path("Makefile").exists() else f"cotstudy run {name}"
    say(f"Wrote {experiment} and {exemplars}.\nEdit them, then: {command}")


@app.command("list")
def list_() -> None:
    """Show the experiments, and how much of each is done."""
    from cotstudy.cli.printing import print_overview
    from cotstudy.compare.overview import overview

    print_overview(overview())


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Serve the MLflow UI on this machine, until Ctrl-C."""
    from cotstudy.tracking.ui import serve

    serve(port)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log.addHandler(Handler())
    log.setLevel(logging.DEBUG)
    log.propagate = False
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # tidy up as for Ctrl-C
    try:
        app(prog_name="cotstudy")
    except (StudyError, OSError) as error:
        log.error(str(error))
        sys.exit(1)
