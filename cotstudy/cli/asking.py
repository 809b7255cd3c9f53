"""The commands that ask a model, or prepare to: `run`, `ask` and `new`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from cotstudy.cli import flags
from cotstudy.cli.terminal import say
from cotstudy.errors import StudyError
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
    until_decided: flags.UntilDecided = False,
    max_cost: flags.MaxCost = None,
    memory: flags.Memory = None,
    weights: flags.Weights = None,
    device: flags.Device = None,
    dtype: flags.Dtype = None,
    ray: flags.Ray = None,
    trust_remote_code: flags.TrustCode = False,
) -> None:
    """Make one MLflow run for each model and condition."""
    from cotstudy.runner.run import run_experiment

    selection = Selection(
        models=model or (),
        conditions=condition or (),
        problems=problems,
        limit=limit,
        engine=engine,
        chat=chat,
    )
    options = Options.from_flags(
        device=device,
        dtype=dtype,
        weights=weights,
        memory=memory,
        ray=ray,
        trust_remote_code=trust_remote_code,
        until_decided=until_decided,
        max_cost=max_cost,
    )
    if dry_run:
        _print_dry_run(experiment, selection, options, fresh, until_decided)
    else:
        run_experiment(experiment, selection, options, fresh)
        # A user who stops early, or tries settings for thinking, wants to know which condition
        # wins. So print that now, without waiting for `cotstudy compare`.
        if until_decided or _tries_thinking_settings(experiment):
            _print_conclusion(experiment, replace(selection, device=device, dtype=dtype))


def _print_dry_run(
    experiment: str, selection: Selection, options: Options, fresh: bool, until_decided: bool
) -> None:
    """Print what `run` would ask of the models, and its time and cost. Nothing is stored.

    A local model may write a few replies, to estimate the time.
    """
    from cotstudy.experiment.load import load_experiment
    from cotstudy.runner.deciding import with_control
    from cotstudy.runner.preview import preview

    whole_experiment = load_experiment(experiment)
    if until_decided:  # Nothing can be decided without the control, so it is run too.
        selection = with_control(whole_experiment, selection)
    selected = whole_experiment.narrowed(selection)
    options = replace(options, engine=selected.engine)  # The file may name it, if --engine did not.
    for text in preview(selected, selection.limit, options, fresh):
        say(text)


def _tries_thinking_settings(experiment: str) -> bool:
    """Tell whether an experiment sets a budget or an effort, or switches thinking on and off."""
    from cotstudy.experiment.load import load_experiment
    from cotstudy.experiment.locate import has_file

    if not has_file(experiment):
        return False
    conditions = load_experiment(experiment).conditions.values()
    switches_thinking = len({condition.wording.thinking for condition in conditions}) > 1
    return switches_thinking or any(condition.sets_amount_of_thinking for condition in conditions)


def _print_conclusion(experiment: str, selection: Selection) -> None:
    """Compare the runs that were just made, and print the verdicts if there are any."""
    from cotstudy.cli.printing import print_closing
    from cotstudy.compare.comparison import compare_study
    from cotstudy.compare.pull import pull_study

    with suppress(StudyError):  # The runs are made, and `compare` would explain this error.
        print_closing(compare_study(pull_study(experiment, selection)))


@app.command()
def ask(
    question: str,
    model: Annotated[str | None, typer.Option(help="By default the experiment's first.")] = None,
    condition: Annotated[str | None, typer.Option(help="By default cot, or else the last.")] = None,
    experiment: Annotated[str, typer.Option(help="Where the condition is.")] = "baseline",
    engine: flags.Engine = None,
    chat: flags.Chat = False,
    memory: flags.Memory = None,
    weights: flags.Weights = None,
    device: flags.Device = None,
    dtype: flags.Dtype = None,
    ray: flags.Ray = None,
    trust_remote_code: flags.TrustCode = False,
) -> None:
    """Ask one question, and show the chain with its steps marked."""
    from cotstudy.cli.printing import print_attempt
    from cotstudy.experiment.load import load_experiment
    from cotstudy.runner.ask import ask_once

    whole_experiment = load_experiment(experiment)  # It supplies the prompt and the default model.
    if not condition:
        condition_names = list(whole_experiment.conditions)
        condition = "cot" if "cot" in condition_names else condition_names[-1]
    models = [model] if model else ()
    selection = Selection(models=models, conditions=[condition], engine=engine, chat=chat)
    selected = whole_experiment.narrowed(selection)
    options = Options.from_flags(
        device=device,
        dtype=dtype,
        weights=weights,
        memory=memory,
        ray=ray,
        trust_remote_code=trust_remote_code,
    )
    print_attempt(ask_once(selected, question, replace(options, engine=selected.engine)))


@app.command()
def new(
    name: str,
    example: Annotated[str | None, typer.Option("--from", help="An experiment to copy.")] = None,
) -> None:
    """Start an ablation: a commented experiment file, and exemplars to edit."""
    from cotstudy.experiment.scaffold import create_experiment

    written_paths = " and ".join(map(str, create_experiment(name, example)))
    command = f"make {name}" if Path("Makefile").exists() else f"cotstudy run {name}"
    say(f"Wrote {written_paths}.\nAfter editing: {command}")
