"""The commands that ask a model, or prepare to."""

from pathlib import Path
from typing import Annotated

import typer

from cotstudy.cli import flags
from cotstudy.cli.terminal import say
from cotstudy.settings import Options, Selection

app = typer.Typer()


@app.command()
def run(
    experiment: flags.Experiment,
    model: flags.Models = None,
    condition: flags.Conditions = None,
    problems: flags.Problems = None,
    limit: flags.Limit = None,
    engine: flags.Engine = None,
    chat: flags.Chat = False,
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

    selection = Selection(model or (), condition or (), problems, limit, engine, chat=chat)
    chosen = load_experiment(experiment).narrowed(selection)
    budget, dtype = flags.parse_memory(memory), dtype or "float32"
    options = Options(chosen.engine, device, dtype, weights, budget, ray, trust_remote_code)
    if dry_run:
        say(preview(chosen, limit, options, fresh))
    else:
        run_experiment(chosen, limit, options, fresh)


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


@app.command()
def new(name: str) -> None:
    """Start an ablation: a commented experiment file, and exemplars to edit."""
    from cotstudy.experiment.scaffold import create_experiment

    experiment, exemplars = create_experiment(name)
    command = f"make {name}" if Path("Makefile").exists() else f"cotstudy run {name}"
    say(f"Wrote {experiment} and {exemplars}.\nEdit them, then: {command}")
