"""The judges' answers about a run. They come after its file, so they lie beside it."""

from dataclasses import replace

from pydantic import BaseModel, TypeAdapter

from cotstudy.records import JudgeQuestion, Record, Segment

JUDGES_FILE = "judges.json"


class Judgement(BaseModel):
    question: JudgeQuestion
    settings: str  # a digest of the judge's entry in the experiment's file
    revision: str  # of its model
    answers: list[Segment | None]  # for each sample of each problem, in order


Judgements = dict[str, Judgement]  # by the judge's name
JUDGEMENTS = TypeAdapter(Judgements)


def with_judgements(record: Record, judgements: Judgements) -> Record:
    answers = {name: iter(each.answers) for name, each in judgements.items()}
    replies = [
        [
            replace(reply, judged={k: said for k in answers if (said := next(answers[k]))})
            for reply in samples
        ]
        for samples in record.replies
    ]
    judges = {name: each.question for name, each in judgements.items()}
    return replace(record, replies=replies, judges=judges) if judges else record
