"""Exemplars in a style, ready to be put before a question."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cotstudy.prompts.styles import STYLES
from cotstudy.settings import Exemplar

ChatTemplate = Callable[[list[dict[str, str]]], str]


@dataclass(frozen=True)
class Prompt:
    turns: tuple[tuple[str, str], ...]  # each exemplar's question and reply
    chat: ChatTemplate | None = None

    @classmethod
    def of(
        cls, exemplars: Sequence[Exemplar], style: str, chat: ChatTemplate | None = None
    ) -> "Prompt":
        return cls(tuple((each.question, STYLES[style](each)) for each in exemplars), chat)

    def render(self, question: str) -> str:
        if self.chat is None:
            shown = "".join(f"Q: {asked}\nA: {reply}\n\n" for asked, reply in self.turns)
            return f"{shown}Q: {question}\nA:"
        messages = [
            {"role": role, "content": content}
            for turn in (*self.turns, (question,))
            for role, content in zip(("user", "assistant"), turn, strict=False)
        ]
        return self.chat(messages)

    @property
    def prefix(self) -> str:
        """What comes before any question."""
        return self.render("\0").rpartition("\0")[0]

    @property
    def stop(self) -> tuple[str, ...]:
        """A reply ends as the exemplars' do: with its line if they are one line each."""
        if self.chat:
            return ()  # the template's end-of-turn token
        if self.turns and not any("\n" in reply for _, reply in self.turns):
            return ("\n",)
        return ("\n\nQ:", "\nQ:")

    @property
    def exemplar_texts(self) -> tuple[str, ...]:
        return tuple(f"{question}\n{reply}" for question, reply in self.turns)
