"""Loads an experiment's problem sets, and rewords them for a condition's variant or hint.

A task gives rows as a file does, so `inputs/` turns both into problems in the same way.
A *variant* is a rewording of a problem, such as "distractor", which adds an irrelevant sentence.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from pathlib import Path
from random import Random

import numpy as np
from pydantic import ValidationError

from cotstudy import limits
from cotstudy.errors import StudyError, Unreachable, suggest
from cotstudy.inputs.choices import with_choices, with_shuffled_choices
from cotstudy.inputs.conversations import CONVERSATION_COLUMN
from cotstudy.inputs.files.tables import read_rows
from cotstudy.inputs.files.text import as_utf8
from cotstudy.inputs.gold_cells import is_prose
from cotstudy.inputs.identity import first_index_by_repeat, shown_digest, unshown_context_advice
from cotstudy.inputs.layout import Layout, ProblemNeeds
from cotstudy.inputs.rows import read_problems, read_question, usable_problems
from cotstudy.kinds import KINDS
from cotstudy.plugins import blaming_plugins
from cotstudy.records import Problem
from cotstudy.settings import Hinting, ProblemSet
from cotstudy.table_row import InputRow, column_name
from cotstudy.tasks.declare import TASKS, task_row
from cotstudy.tasks.hints import with_hint

log = logging.getLogger(__name__)

NO_NEEDS = ProblemNeeds()
RowsAndProblems = list[tuple[InputRow, Problem]]


@dataclass(frozen=True)
class LoadedProblems:
    """The problems of all of an experiment's sets, one set after another."""

    problems: list[Problem]
    missing_set_titles: Sequence[str] = ()  # the sets that could not be downloaded
    limit: int | None = None  # the most problems of each set, or None if none was left out
    rows: Mapping[str, InputRow] = field(default_factory=dict, repr=False)  # by problem id

    def limited_per_set(self, limit: int | None) -> "LoadedProblems":
        """Keep only the first `limit` problems of each set, or all of them if it is None."""
        # The problems of a set are adjacent, as `groupby` needs.
        sets = groupby(self.problems, key=lambda problem: problem.problem_set)
        first_problems = [problem for _, members in sets for problem in islice(members, limit)]
        if len(first_problems) == len(self.problems):
            return self
        return replace(self, problems=first_problems, limit=limit)


def is_generated(problem_set: ProblemSet) -> bool:
    """Tell whether the set's problems are drawn at random by a task."""
    return problem_set.source in TASKS and "rng" in TASKS[problem_set.source].parameters


def validate_problem_set(problem_set: ProblemSet) -> ProblemSet:
    """Validate a set's keys against its source, and return it with a task's options filled in."""
    source = problem_set.source
    task = TASKS.get(source)
    if not (task or problem_set.is_file or "/" in source):
        cause = f"the source '{source}' is neither a file nor a Hub data set (owner/name)."
        raise StudyError(f"{cause} {suggest(source, TASKS)}")
    valid_keys = _valid_keys(problem_set)
    if unknown_keys := problem_set.model_fields_set - set(valid_keys):
        key = min(unknown_keys)
        raise StudyError(f"'{key}' does not apply to {source}. {suggest(key, valid_keys)}")
    if len(set(problem_set.steps)) < len(problem_set.steps):
        raise StudyError("a step count is repeated. List each once in `steps`.")
    if len(problem_set.steps) * problem_set.per_step > limits.ROWS:
        raise StudyError(f"that is over the limit of {limits.ROWS:,} problems. Lower `per_step`.")
    if problem_set.kind:
        problem_set = problem_set.model_copy(
            update={"kind": KINDS.canonical_name(problem_set.kind)}
        )
    if task is None:
        return problem_set
    try:
        # `settings` is the task's own pydantic model: a `ProblemSet` with its options as fields.
        return task.settings(**problem_set.model_dump(exclude_unset=True))
    except ValidationError as error:
        first_error = error.errors()[0]
        option_name = first_error["loc"][0]
        raise StudyError(f"{option_name}: {first_error['msg']}") from error


def _valid_keys(problem_set: ProblemSet) -> list[str]:
    """Return the keys that a problem set with this source may have."""
    keys = ["source", "name", "seed"]
    if is_generated(problem_set):
        keys += ["steps", "per_step"]
    else:
        keys += ["sample", "question", "answer", "kind", "choices", "id"]
    if task := TASKS.get(problem_set.source):
        keys += list(task.options)
    elif not problem_set.is_file:  # it is a data set on the Hub
        keys += ["config", "split"]
    return keys


def load_problems(
    problem_sets: Sequence[ProblemSet], needs: ProblemNeeds = NO_NEEDS
) -> LoadedProblems:
    """Load the problems of every set. One that is in several sets counts only in the first.

    A task whose data cannot be downloaded, such as gsm8k, is left out with a warning.
    """
    problems: list[Problem] = []
    rows_by_id: dict[str, InputRow] = {}
    missing_sets = []
    for problem_set in map(validate_problem_set, problem_sets):
        try:
            pairs = _read_set(problem_set, needs)
        except Unreachable as error:
            if problem_set.source not in TASKS:
                raise
            log.warning(error)
            missing_sets.append(problem_set.title)
            continue
        new_pairs = _not_in_earlier_sets(pairs, problems, problem_set, needs)
        if shared_count := len(pairs) - len(new_pairs):
            log.warning(f"{shared_count} question(s) of {problem_set.title} are in an earlier set.")
        problems += _with_set_titles([problem for _, problem in new_pairs], problem_set)
        rows_by_id |= {problem.id: row for row, problem in new_pairs}
    if not problems:
        raise StudyError("There are no problems to ask.")
    return LoadedProblems(problems, missing_sets, rows=rows_by_id)


def _not_in_earlier_sets(
    pairs: RowsAndProblems, earlier: list[Problem], problem_set: ProblemSet, needs: ProblemNeeds
) -> RowsAndProblems:
    """Leave out the problems of a set that an earlier set has, and keep all ids distinct.

    Two sets may use one id for different problems, as when both number their rows from 1. The
    later problem's id is then prefixed with its set's title, as in "forms/1".
    """
    earlier_ids = {problem.id for problem in earlier}
    earlier_digests = {shown_digest(problem, needs.shown_columns) for problem in earlier}
    new_pairs = []
    for row, problem in pairs:
        if shown_digest(problem, needs.shown_columns) in earlier_digests:
            continue
        if problem.id in earlier_ids:
            # `problem.id` is a property that returns `paired_by`, so this gives it the new id.
            problem = replace(problem, paired_by=f"{problem_set.title}/{problem.id}")
        new_pairs.append((row, problem))
    return new_pairs


def _read_set(problem_set: ProblemSet, needs: ProblemNeeds) -> RowsAndProblems:
    """Return the set's distinct problems, each paired with its row.

    If `problem_set.sample` is a number, return only that many of them, drawn at random.
    """
    # Each problem stores the title as text. A title from a file's name may not be valid UTF-8.
    if as_utf8(problem_set.title) != problem_set.title:
        source = as_utf8(problem_set.source)
        raise StudyError(f"{source}: the name is not UTF-8 text. Rename the file.")
    rows, layout = _rows_and_layout(problem_set, needs)
    if layout.kind in (None, "choice"):
        # This changes only rows with a column for the right answer and others for wrong ones.
        rows = [with_shuffled_choices(row, layout, problem_set.seed) for row in rows]
    problems = usable_problems(rows, layout)
    _warn_of_duplicates(problems, rows, layout)
    _warn_of_prose_golds(list(problems.values()), problem_set, needs)
    duplicates = first_index_by_repeat(problems)  # keyed by the index of each one's row
    pairs = [
        (rows[index], problem) for index, problem in problems.items() if index not in duplicates
    ]

    sample_size = problem_set.sample
    if sample_size is None:
        return pairs
    if sample_size > len(pairs):
        log.warning(f"{problem_set.title} has only {len(pairs)} problems, not {sample_size}.")
    # This is the order that `datasets.Dataset.shuffle` gives for the same seed.
    order = np.random.default_rng(problem_set.seed).permutation(len(pairs))
    return [pairs[index] for index in order[:sample_size]]


def _warn_of_duplicates(problems: dict[int, Problem], rows: list[InputRow], layout: Layout) -> None:
    """Warn of rows whose question, as the model sees it, duplicates an earlier row's.

    Such a duplicate counts only once if it has the same id as the earlier row. If the user gave it
    another id, it counts again. Each of the two cases gets one warning. `problems` is keyed by the
    index of its row.
    """
    first_index_by_digest: dict[str, int] = {}
    # These two map the index of a duplicate to the index of its original.
    same_id_duplicates = first_index_by_repeat(problems)
    other_id_duplicates = {}
    for index, problem in problems.items():
        problem_digest = shown_digest(problem, layout.needs.shown_columns)
        first_index = first_index_by_digest.setdefault(problem_digest, index)
        if index != first_index and index not in same_id_duplicates:
            other_id_duplicates[index] = first_index

    def warn(duplicates: dict[int, int], consequence: str) -> None:
        """Warn of duplicate rows, given as a map from each one's index to its original's index."""
        index = min(duplicates)
        original = problems[duplicates[index]]
        advice = unshown_context_advice(problems[index], original, layout)
        place = rows[index].place
        log.warning(
            f"{len(duplicates)} repeated question(s) {consequence}; the first is {place}.{advice}"
        )

    if same_id_duplicates:
        warn(same_id_duplicates, "count once")
    if other_id_duplicates:
        warn(other_id_duplicates, "have their own ids, and count")


def _warn_of_prose_golds(
    problems: list[Problem], problem_set: ProblemSet, needs: ProblemNeeds
) -> None:
    """Warn if most of a set's gold answers are sentences, and no judge model grades replies.

    Replies will seldom match such a gold word for word. There is no warning if the user named the
    set's kind of answer.
    """
    if needs.has_grader or problem_set.kind:
        return
    sentence_count = sum(
        problem.kind == "text" and is_prose(str(problem.gold)) for problem in problems
    )
    if sentence_count > len(problems) / 2:
        log.warning(
            f"The answers of {problem_set.title} are sentences, and a reply counts as right only "
            "if it has the same words. To grade by meaning, add a judge and name it as `grader`."
        )


def _rows_and_layout(problem_set: ProblemSet, needs: ProblemNeeds) -> tuple[list[InputRow], Layout]:
    """Fetch the set's rows from its task, its file or the Hub, with the layout to read them by."""
    layout = Layout(
        question=problem_set.question,
        gold=problem_set.answer,
        choices=problem_set.choices,
        kind=problem_set.kind,
        id=problem_set.id,
        is_for_experiment=True,
        needs=needs,
    )
    if task := TASKS.get(problem_set.source):
        return task.rows(problem_set), replace(layout, kind=problem_set.kind or task.kind)
    if problem_set.is_file:
        path = Path(problem_set.source)
        header_names = [*layout.columns("question"), CONVERSATION_COLUMN]
        return read_rows(path, header_names, layout.missing_column_advice("question")), layout
    from cotstudy.inputs.files.hub import hub_rows  # slow to import

    return hub_rows(problem_set.source, problem_set.config, problem_set.split), layout


def _with_set_titles(problems: list[Problem], problem_set: ProblemSet) -> list[Problem]:
    """Give each problem the title of its set, and return them grouped by that title.

    A problem with more steps than the task's few-shot exemplars tests generalization to longer
    problems, so it goes into a separate set, "TITLE-longer". No such split is made if all the set's
    problems are longer than the exemplars.
    """
    task = TASKS.get(problem_set.source)
    exemplar_steps = task.exemplar_steps if task else 0
    has_short_problems = min(problem_set.steps) <= exemplar_steps
    problems_by_title: dict[str, list[Problem]] = {}
    for problem in problems:
        is_longer = has_short_problems and len(problem.steps) > exemplar_steps
        title = f"{problem_set.title}-longer" if is_longer else problem_set.title
        problems_by_title.setdefault(title, []).append(replace(problem, problem_set=title))
    return [problem for members in problems_by_title.values() for problem in members]


def with_variant_and_hint(
    loaded: LoadedProblems, variant: str | None, hint: Hinting | None
) -> LoadedProblems:
    """Apply the two changes that a condition may make to its problems: a variant and a hint.

    The problems are first reworded as the variant, such as "distractor". The hint, a sentence that
    suggests a wrong answer, is then added. Each change is skipped if its argument is None.
    """
    if variant:
        loaded = with_variant(loaded, variant)
    problems = [with_hint(problem, hint) if hint else problem for problem in loaded.problems]
    return replace(loaded, problems=problems)


def with_variant(loaded: LoadedProblems, name: str) -> LoadedProblems:
    """Reword every problem as the named variant, keeping each paired with its original.

    A problem's rewording does not depend on which other problems are loaded.
    """
    if not loaded.rows:  # A question that the user typed has no row to take a rewording from.
        raise StudyError(f"The variant '{name}' needs a problem set, not a single question.")
    problems = [
        _reworded(problem, loaded.rows[problem.id], column_name(name))
        for problem in loaded.problems
    ]
    return replace(loaded, problems=problems)


@blaming_plugins()
def _reworded(problem: Problem, row: InputRow, variant: str) -> Problem:
    """Return a reworded version of the problem, which stays paired with the original.

    `variant`, such as "distractor", names either a function that the task returned with the row, or
    a column. A function returns a whole new problem, and a column holds only another question.
    """
    variant_functions = {
        column_name(name): value for name, value in row.task_extras.items() if callable(value)
    }
    if variant in variant_functions:
        rng = Random(f"{variant}/{problem.id}")
        variant_row = task_row(row.place, variant_functions[variant](rng))
        (reworded,) = read_problems([variant_row], Layout(kind=problem.kind))
        reworded = replace(
            reworded, labels=problem.labels, columns=problem.columns, messages=problem.messages
        )
    elif row.has_column(variant):
        question = with_choices(read_question(row, [variant]), problem.choices)
        reworded = replace(problem, question=question)
    else:
        if variant_functions:
            advice = suggest(variant, variant_functions)
        else:
            advice = f"That would be a column, and {row.place} has only {', '.join(row.cells)}."
        raise StudyError(
            f"The problem set {problem.problem_set} has no variant '{variant}'. {advice}"
        )
    # `paired_by` lets a comparison match this problem's results with the original's.
    return replace(
        reworded,
        problem_set=problem.problem_set,
        paired_by=problem.id,
        original=problem.question,
    )
