import pytest
from helpers import notes, write, write_rows
from scripted_server import scripted_server

from cotstudy import StudyError, compare_runs, load_runs, run_experiment
from cotstudy.experiment.load import load_experiment
from cotstudy.inputs.layout import Layout
from cotstudy.plugins import use_plugins
from cotstudy.runner.imports import import_file
from cotstudy.tasks.sets import load_problems, with_variant

MEDIAN = '''\
from cotstudy import task


@task(kind="number")
def median(rng, steps, largest: int = 99):
    """The middle one of some numbers."""
    numbers = rng.sample(range(1, largest + 1), 2 * steps + 1)
    return {
        "question": f"What is the median of {', '.join(map(str, numbers))}?",
        "answer": sorted(numbers)[steps],
        "count": len(numbers),  # a column of your own, for --by
    }
'''
CLOCK = r'''import re

from cotstudy import kind


@kind
class Clock:
    """A time of day, such as 9:05 or 2:30 pm."""

    def read(self, text, options):
        if times := re.findall(r"(\d\d?):(\d\d) ?([ap]m)?", text.lower()):
            hour, minute, half = times[-1]
            hour = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
            return f"{hour}:{minute}"
'''
HEAD = "from cotstudy import kind, task\n"


@pytest.fixture(autouse=True)
def _no_plugin_stays():
    yield
    use_plugins([])


def load(plugin, problems):
    write("mine.py", plugin)
    rest = "plugins: [mine.py]\nmodels: [m]\nconditions: {standard: {exemplars: none}}"
    return load_problems(
        load_experiment(write("e.yaml", f"{rest}\nproblems: [{problems}]")).problems
    )


def test_a_generated_task_is_seeded_and_distinct():
    settings = "{source: median, steps: [1, 3], per_step: %d, largest: 7, seed: %d}"
    many, few, other = (
        load(MEDIAN, settings % each).problems for each in [(99, 1), (5, 1), (5, 2)]
    )
    assert len({problem.id for problem in many}) == 198
    assert many[:10] == few != other
    for problem in many:
        numbers = sorted(int(digit) for digit in problem.question if digit.isdigit())
        assert (problem.gold, problem.problem_set) == (numbers[len(numbers) // 2], "median")
        assert problem.columns == {"count": len(numbers)} and max(numbers) <= 7


def test_a_task_may_give_choices_variants_or_all_its_rows():
    plugin = (
        f"{HEAD}@task\ndef larger(rng, most=9):\n"
        "    pair = rng.sample(range(most), 2)\n"
        "    row = {'question': 'Larger?', 'choices': pair, 'answer': 'AB'[pair[0] < pair[1]]}\n"
        "    return row | {'polite': lambda rng: row | {'question': 'Larger, please?'}}\n"
        "@task\ndef moods():\n"
        "    yield from ({'question': n, 'answer': 'sad' if n else 'glad'} for n in range(9))\n"
    )
    loaded = load(plugin, "{source: larger, most: 3, steps: [1, 2], per_step: 3}")
    assert len({problem.choices for problem in loaded.problems}) == 6
    old, new = loaded.problems[0], with_variant(loaded, "polite").problems[0]
    assert (new.id, new.gold, new.question) == (
        old.id,
        old.gold,
        old.question.replace("?", ", please?"),
    )
    (mood,) = load(plugin, "{source: moods, sample: 1}").problems
    assert (mood.kind, mood.labels) == ("label", ("glad", "sad"))


@pytest.mark.parametrize(
    ("plugin", "problems", "message"),
    [
        (MEDIAN, "medain", "e.yaml: problems.1: .*Did you mean 'median'"),
        (MEDIAN, "gsm8k, {source: median, largst: 5}", "e.yaml: problems.2: .*mean 'largest'"),
        (MEDIAN, "{source: median, largest: many}", "problems.1: largest: .*integer"),
        (MEDIAN, "{source: median, sample: 3}", "'sample' does not apply to median"),
        (MEDIAN, "{source: median, largest: 2}", "mine.py, line 7: ValueError"),
        (MEDIAN, "{source: median, largest: 3, steps: [1]}", "only 6 different .* or largest"),
        (MEDIAN.replace(": int = 99", ""), "median", "problems.1: largest: Field required"),
        (MEDIAN.replace("largest", "sample"), "median", "line 4: .*cannot be called 'sample'"),
        (MEDIAN.replace("median(", "arithmetic("), "gsm8k", "line 4: .*'arithmetic' already"),
        (MEDIAN.replace('"number"', '"numbr"'), "median", "Did you mean 'number'"),
        (MEDIAN.replace('"number"', '"yes-no"'), "median", "mine.py, line 4: .* is not yes or no"),
        (MEDIAN.replace('"answer"', '"is"'), "median", "mine.py, line 4: no column named answer"),
        (f"{HEAD}@task\ndef t(rng): return 'Q', 1", "t", "line 2: a problem must be a dict"),
        (f"{HEAD}@task\ndef t(): return []", "t", "line 2: the task returned no problems"),
        (f"{HEAD}@kind\ndef k(text): return text", "gsm8k", "line 2: a kind is a class"),
        (CLOCK, "{source: p.csv, kind: clok}", "problems.1: .*Did you mean 'clock'"),
        (CLOCK, "{source: p.csv, kind: clock}", "row 2: 'noon' is not a time of day, such as"),
        (CLOCK.replace("lower", "lowr"), "{source: p.csv, kind: clock}", "line 11: AttributeError"),
    ],
    ids=lambda value: value[-25:],
)
def test_mistakes_name_their_place(plugin, problems, message):
    write("p.csv", "question,answer\nWhen?,noon")
    with pytest.raises(StudyError, match=message):
        load(plugin, problems)


def test_a_kind_may_have_a_static_method():
    helper = "\n    @staticmethod\n    def tidy(text):\n        return text.lower()\n"
    write("p.csv", "question,answer\nWhen?,2:30 PM")
    plugin = CLOCK.replace("text.lower()", "self.tidy(text)") + helper
    (problem,) = load(plugin, "{source: p.csv, kind: clock}").problems
    assert problem.gold == "14:30"


@pytest.mark.usefixtures("store")
def test_an_import_finds_its_experiments_kind():
    load(CLOCK, "{source: arithmetic, per_step: 1}")
    use_plugins([])
    texts = ["It leaves at 1:15, so it arrives at **2:30 PM**.", "The answer is 2:30.", "Soon."]
    rows = [{"question": f"When {n}?", "text": t, "gold": "14:30"} for n, t in enumerate(texts)]
    import_file(write_rows("r.jsonl", rows), "e.yaml", "m", "standard", Layout(kind="clock"))
    table = load_runs("e.yaml")
    assert (list(table.answer[:2]), list(table.correct)) == (
        ["14:30", "2:30"],
        [True, False, False],
    )
    assert compare_runs("e.yaml")["runs"][0]["accuracy"]["value"] == pytest.approx(1 / 3)


@pytest.mark.slow
def test_an_edited_task_is_noticed_by_the_experiments_name_too(store):
    write("mine.py", MEDIAN)
    with scripted_server() as server:
        write(
            "e.yaml",
            f"plugins: [mine.py]\nmodels: [{{name: m, endpoint: '{server.url}'}}]\n"
            "problems: [{source: median, steps: [1], per_step: 1}]\n"
            "conditions: {standard: {exemplars: none}}",
        )
        (first,) = run_experiment("e.yaml")
        assert "has changed" not in notes("e")
        write("mine.py", MEDIAN.replace("[steps],", "[steps] + 1,"))
        assert "has changed since these runs, in the problems" in notes("e")
        assert run_experiment("e") != [first]
    assert "has changed" not in notes("e")
    write("mine.py", "def broken(")
    with pytest.raises(StudyError, match=r"(?s)no measure 'waits'.*mine.py, line 1: SyntaxError"):
        compare_runs("e", measure="waits")
