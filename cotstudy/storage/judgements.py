"""The judges' answers about a run, in `judges.json` beside the run's file.

They have a file of their own because judges are asked later, and `run.json` is written once.
"""

from dataclasses import replace

from pydantic import BaseModel, TypeAdapter

from cotstudy.digest import digest
from cotstudy.records import JudgeQuestion, Record, Segment
from cotstudy.settings import Judge

JUDGES_FILE = "judges.json"


class Judgement(BaseModel):
    """One judge's answers about one run."""

    question: JudgeQuestion
    settings: str  # a digest of the judge's entry in the experiment's file
    revision: str  # of its model
    answers: list[Segment | None]  # for each sample of each problem, in order
    sampled_by: str | None = None  # "publisher" or "server", if the file set no temperature


Judgements = dict[str, Judgement]  # by the judge's name
JUDGEMENTS = TypeAdapter(Judgements)


def settings_digest(judge: Judge) -> str:
    """Return a digest of a judge's settings, which shows whether its stored answers still hold."""
    return digest(judge.model_dump(mode="json", exclude_defaults=True))


def with_judgements(record: Record, judgements: Judgements) -> Record:
    """Return a run's record with each judge model's answers attached to its replies.

    The record's `judges` also gets each judge's question, settings and model revision. These tell
    later whether the answers are still current.
    """
    if not judgements:
        return record
    # A judge's answers are one flat list, in the order of the record's replies.
    answers_by_judge = {name: iter(judgement.answers) for name, judgement in judgements.items()}

    def answers_for_next_reply() -> dict[str, Segment]:
        answers = {name: next(answers_by_judge[name]) for name in judgements}
        return {name: answer for name, answer in answers.items() if answer}

    replies = [
        [replace(reply, judged=answers_for_next_reply()) for reply in samples]
        for samples in record.replies
    ]
    judges = {
        name: replace(judgement.question, settings=judgement.settings, revision=judgement.revision)
        for name, judgement in judgements.items()
    }
    return replace(record, replies=replies, judges=judges)
