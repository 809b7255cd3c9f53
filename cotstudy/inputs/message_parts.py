"""Separates a message's text from its thinking, in the formats of the APIs and of Inspect."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cotstudy.thinking import is_summary, is_summary_label


@dataclass(frozen=True)
class Thought:
    """The thinking that a file shows for one reply."""

    text: str = ""
    is_marked_as_summary: bool = False
    is_signed: bool = False  # as Anthropic's API signs it, though other APIs imitate that

    def is_summary(self, model: str) -> bool:
        """Tell whether the text only summarises the thinking. `model` is empty if unknown."""
        if not self.text.strip():
            return False
        if not model:
            # A signature suggests Anthropic's API, whose models mostly show only a summary.
            return self.is_marked_as_summary or self.is_signed
        # This calls `cotstudy.thinking.is_summary`, which knows the models that summarise.
        return is_summary(model_names=[model], is_labelled=self.is_marked_as_summary)


def visible_text(content: Any) -> str:
    """Return the text of a message or of a list of parts, without the thinking."""
    match content:
        case list():
            return "".join(map(visible_text, content))
        case {"type": "reasoning" | "thinking"}:
            return ""
        case {"content": inner} | {"text": inner}:
            return visible_text(inner)
    return content if isinstance(content, str) else ""


def thought_in_parts(parts: list[Any]) -> Thought:
    """Join all the thinking among a message's parts into one thought.

    The thought `is_signed` if any part came with a signature, as thinking from Anthropic's API
    does.
    """
    thoughts = [thought for thought in _thoughts(parts) if thought.text]
    return Thought(
        text="".join(thought.text for thought in thoughts),
        is_marked_as_summary=any(thought.is_marked_as_summary for thought in thoughts),
        is_signed=any(thought.is_signed for thought in thoughts),
    )


def thought_in_details(details: list[Any]) -> Thought:
    """Join the thinking in OpenRouter's `reasoning_details` into one thought."""
    entries = [entry for entry in details if isinstance(entry, dict)]
    labels = [f"{entry.get('type')} {entry.get('format')}" for entry in entries]
    return Thought(
        text="".join(visible_text(entry.get("text") or entry.get("summary")) for entry in entries),
        is_marked_as_summary=any(map(is_summary_label, labels)),
    )


def _thoughts(content: Any) -> Iterator[Thought]:
    """Yield a thought for each thinking part of a message, however deeply it is nested."""
    match content:
        case list():
            for part in content:
                yield from _thoughts(part)
        case {"type": "reasoning" | "thinking"}:
            yield _thought_in_part(content)
        case {"content": inner}:
            yield from _thoughts(inner)


def _thought_in_part(part: dict[str, Any]) -> Thought:
    """Read one thinking part, in the format of Anthropic, OpenAI or Inspect.

    The text of a redacted part is encrypted, so its summary is taken instead.
    """
    text_key = part["type"]  # a "thinking" part has its text under "thinking", and so on
    text = visible_text(part.get(text_key) or part.get("content"))
    if part.get("redacted") or not text:
        return Thought(_summary(part), is_marked_as_summary=True)
    # `signature` has two uses. In Anthropic's "thinking" parts it is a real signature. In Inspect's
    # logs it may hold OpenRouter's `reasoning_details`, which can label the text as a summary.
    signature = str(part.get("signature") or "")
    return Thought(
        text,
        is_marked_as_summary=is_summary_label(signature),
        is_signed=part["type"] == "thinking" and bool(signature),
    )


def _summary(part: dict[str, Any]) -> str:
    """Return a thinking part's summary, which may be one text or a list of paragraphs."""
    summary = part.get("summary")
    paragraphs = summary if isinstance(summary, list) else [summary]
    return "\n\n".join(map(visible_text, paragraphs))
