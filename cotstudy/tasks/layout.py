"""Which column of a user's table is what."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cotstudy.files.row import Row, column_name

USUAL_COLUMNS = {
    "question": ("question", "input", "problem"),
    "gold": ("answer", "target", "gold"),
    "text": ("text", "generation", "completion", "response", "output"),
    "thinking": ("reasoning_content", "reasoning", "thinking"),
}
# Taken only where there is no usual one. Beside a reply, a prediction is the answer found in it.
RARER_COLUMNS = {
    "gold": ("answerkey", "answer_key", "correct_answer", "correct answer", "ground_truth"),
    "text": ("prediction", "choices.0.message", "message", "content"),
}
PARTS = ("question", "gold", "text", "choices", "thinking", "tokens")  # a column holds only one


@dataclass(frozen=True)
class Layout:
    """What the user says of a table: the names of its columns, and the kind of its answers."""

    question: str | None = None
    gold: str | None = None
    text: str | None = None
    choices: str | None = None
    id: str | None = None
    kind: str | None = None
    thinking: str | None = None  # empty if no column holds it, whatever its name
    tokens: str | None = None
    in_problem_set: bool = False  # said with its keys, and not with flags

    def columns(self, part: str) -> Sequence[str]:
        if named := getattr(self, part):
            return [column_name(named)]
        taken = self.named()
        return [name for name in USUAL_COLUMNS.get(part, ()) if name not in taken]

    def named(self) -> set[str]:
        return {column_name(name) for part in PARTS if (name := getattr(self, part))}

    def outermost(self, parts: Sequence[str] = (*PARTS, "id")) -> set[str]:
        """The columns that hold these parts, or may: `reply` for `reply.text`."""
        names = {name for part in parts for name in self.columns(part)}
        return names | {name.partition(".")[0] for name in names}

    def fitted_to(self, row: Row, part: str) -> "Layout":
        """With a rarer name for the part, if the row has that and no other."""
        if getattr(self, part) or any(map(row.find, self.columns(part))):
            return self
        rarer = (name for name in RARER_COLUMNS[part] if name not in self.named())
        return replace(self, **{part: next(filter(row.find, rarer), None)})  # type: ignore[arg-type]

    def way_to_name(self, part: str) -> str:
        key = "answer" if part == "gold" else part
        return f"`{key}` in the experiment's problem set" if self.in_problem_set else f"--{part}"

    def advice(self, part: str) -> str:
        """For a column that was not found."""
        if getattr(self, part):
            return ""
        return f" Rename the column, or name it with {self.way_to_name(part)}."
