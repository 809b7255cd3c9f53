"""Each reply is read once, and what is kept of it is only a cache."""

import gc
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import PENCILS, PENCILS_CHAIN, arm, as_stored, score_problems
from studies import resampled

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.reader.analysis import Chain
from cotstudy.records import Problem, Record, Reply, Segment
from cotstudy.report.explorer import explorer_data
from cotstudy.report.findings import as_json
from cotstudy.scoring.metrics import run_metrics
from cotstudy.settings import Hinting
from cotstudy.tasks.hints import with_hint

TEXTS = [[PENCILS_CHAIN, "So 7."], ["So he has 9. " * 20, ""], ["<think>Hm", "1 / 3 = 0.5"]]
RECORD = Record(
    ("Jo had 7 hats and lost 2 more.\nAfter losing 2 more, she had 7 - 2 = 5.",),
    [Problem(PENCILS + " " * n, "4", ("9 - 5",), "arithmetic") for n in range(3)],
    [[Reply([Segment(t, True, "stop", [len(t)], [0.1], 0.2, "cpu")]) for t in ts] for ts in TEXTS],
)


@pytest.fixture
def chains_read(monkeypatch):
    texts, build = [], Chain.__init__

    def counted(self, text, *rest):
        texts.append(text)
        build(self, text, *rest)

    monkeypatch.setattr(Chain, "__init__", counted)
    Path("mlruns").mkdir()
    return texts


def study_of(record):
    return Study("e", [replace(arm("m", "a", []), results=score_problems(record))], "a", ())


def everything(record):
    study = study_of(record)
    attempts = study.arms[0].results
    rows = [each.as_dict() for each in attempts]
    return rows, run_metrics(attempts), as_json(compare_study(study))


def test_each_reply_is_read_once_and_then_never(chains_read):
    assert everything(RECORD) == everything(as_stored(RECORD))
    assert chains_read == [text for texts in TEXTS for text in texts]


def test_other_content_or_another_scorer_is_a_miss(chains_read, monkeypatch):
    score_problems(RECORD)
    assert not score_problems(replace(RECORD, exemplars=()))[0].reading.leaks
    monkeypatch.setattr("cotstudy.scoring.reading_cache.SCORER_VERSION", 0)
    score_problems(RECORD)
    assert (len(chains_read), len(list(Path("mlruns/readings").glob("*.json")))) == (18, 2)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda kept: kept[:-40],
        lambda kept: b"\xff\x00",
        lambda kept: b"null",
        lambda kept: kept.replace(b'"ballot": 0', b'"ballot": "x"'),
    ],
)
def test_a_damaged_file_is_a_miss_and_is_written_again(chains_read, spoil):
    expected = everything(RECORD)
    (path,) = Path("mlruns/readings").glob("*.json")
    path.write_bytes(spoil(kept := path.read_bytes()))
    assert (everything(RECORD), path.read_bytes(), len(chains_read)) == (expected, kept, 12)


def page_data(record):
    return list(explorer_data(study_of(record))["problems"])


def test_the_explorer_parses_no_reply_again(chains_read):
    hinting = Hinting(say="I think that the answer is {hint}.")
    hinted = [with_hint(problem, hinting) for problem in RECORD.problems[:2]]
    replies = [
        [Reply([Segment("<think>You think so. 9 - 5 = 4.</think>It is 4.", True, "stop")])],
        [Reply([Segment("**You think** that", True, "length")])],
    ]
    records = [RECORD, Record((), hinted, replies)]
    from_markings = [page_data(record) for record in records]
    assert len(chains_read) == 8
    shutil.rmtree("mlruns")
    assert [page_data(record) for record in records] == from_markings


def test_the_explorer_parses_no_resampled_reply_again(chains_read):
    study = Study("e", [resampled()], "resampled", ())
    chains_read.clear()
    (problem,) = explorer_data(study)["problems"]
    assert problem["replies"][0]["samples"][0]["panels"]
    assert not chains_read


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


@pytest.mark.parametrize(
    "spoil",
    [
        Path.unlink,
        lambda path: path.write_bytes(b"not a database" * 100),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: run_sql(path, "UPDATE markings SET markings = '{}'"),
        lambda path: run_sql(path, "UPDATE markings SET version = 'an earlier one'"),
    ],
)
def test_lost_markings_are_made_and_stored_again(chains_read, spoil):
    expected = page_data(RECORD)
    spoil(Path("mlruns/readings/markings.db"))
    chains_read.clear()
    everything(RECORD)
    assert not chains_read  # A comparison does not need them.
    assert page_data(RECORD) == expected
    assert len(chains_read) == 6
    assert page_data(RECORD) == expected
    assert len(chains_read) == 6


def test_no_store_is_made_and_none_need_be_writable():
    expected = everything(RECORD), page_data(RECORD)
    assert not list(Path().iterdir())
    Path("mlruns").mkdir()
    Path("mlruns/readings").touch()
    assert (everything(RECORD), page_data(RECORD)) == expected


@pytest.mark.slow
def test_only_one_problems_chains_are_held():
    def held():
        gc.collect()
        return sum(type(each) is Chain for each in gc.get_objects())

    before, study = held(), study_of(RECORD)
    assert len(list(explorer_data(study)["problems"])) == 3
    assert held() - before <= 2


@pytest.mark.slow
def test_comparing_imports_no_slow_library():
    program = "import sys, cotstudy.cli.printing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"scipy.stats", "statsmodels", "sklearn", "matplotlib", "torch"} & set(loaded)
