"""Values that a reply gives under a name: in a tag, in an object, or on a line of their own."""

import re
from collections.abc import Iterator

from cotstudy.reader.markup.plain import PlainText

# Names of fields. Each is a pattern, in which a space also stands for an underscore.
ANSWER_NAMES = "answer"
VERDICT_NAMES = "verdict|judge?ment|decision|ruling|grade|winner"
RESULT_NAMES = "result|conclusion|prediction|choice|option|label|output|value|(?:is )?correct"

_TAG = re.compile(  # <verdict>no</verdict>
    r"<(?P<name>[\w -]{1,30}+)>\s*+(?P<value>[^<]{1,1000}+)(?:</(?P=name)>)", re.IGNORECASE
)
_OBJECT_FIELD = re.compile(
    r"""
    [{,] \s{0,40}+ (?P<quote>["']) (?P<name>\w[\w ]{0,30}+) (?P=quote) \ ?:\s{0,40}+
    (?: "(?P<double>[^"\n]{1,1000}+)"                    # "verdict": "no"
      | '(?P<single>[^\n]{1,1000}?)'(?=\s{0,40}+[,}])    # 'answer': 'Oslo'
      | \[(?P<list>[^][\n]{1,200}+)\]                    # 'answer': [12, 13]
      | (?P<bare>[\w.+/-]{1,100}+) )                     # 'answer': 42
    """,
    re.VERBOSE,
)
# Judges are often told to write [[B]].
_DOUBLE_BRACKETS = re.compile(r"\[\[(?P<value>[^][\n]{1,40})\]\]")
_QUALIFIER = r"(?:(?:final|overall|my|our|the) ){0,3}"


def fields(final_part: PlainText, names: str) -> Iterator[PlainText]:
    """Yield the value of each tag and each object's field whose name matches the pattern `names`.

    For "verdict", that is the "no" of `<verdict>no</verdict>` or of `{"final_verdict": "no"}`.
    A field whose name is in double quotes and contains "answer" is left out.
    """
    if not final_part.text:
        return
    # Search the reply as it was written, since removing its markup took away brackets and quotes.
    start, end = final_part.source_span
    for pattern in _TAG, _OBJECT_FIELD:
        for field in pattern.finditer(final_part.source, start, end):
            name = re.sub("[_-]", " ", field["name"])
            # Removing the markup turned a JSON key "answer" into "Final answer:". It is found as
            # such a marker, and must not be found twice.
            is_already_a_statement = (
                field.groupdict().get("quote") == '"' and "answer" in name.lower()
            )
            if is_already_a_statement or not re.fullmatch(f"{_QUALIFIER}(?:{names})", name, re.I):
                continue
            assert field.lastgroup  # in both patterns, the last group to match holds the value
            value = final_part.between_offsets(*field.span(field.lastgroup))
            value = value[: len(value.text.rstrip())]
            if value.text:
                yield value


def headed_lines(final_part: PlainText, names: str) -> Iterator[PlainText]:
    """Yield each value that the reply's prose gives under a name, up to the end of its sentence.

    `names` is a regex of alternatives, such as "verdict|decision". With that, "Verdict: no" and
    "my verdict is no" both give "no".
    """
    pattern = rf"""
        (?: (?:^[^\w\n]{{0,9}}+|(?<=[.!]\ ))                    # at a line's or sentence's start:
            (?-x:{_QUALIFIER}(?:{names})) \ ?(?:[:=]|$|[-–—]\ )  # "Final verdict:"
          | \b(?:my|our|final|overall|the(?=\ verdict))\        # or anywhere:
            (?-x:{names}) (?:\ is:?|:) )                        # "my verdict is"
        \s{{0,9}}+ (?P<value>[^\n]{{1,300}}?) (?=[.!](?:\s|$)|$)  # the rest of the sentence
    """
    for line in re.finditer(pattern, final_part.text, re.VERBOSE | re.IGNORECASE | re.MULTILINE):
        yield final_part[line.start("value") : line.end("value")]


def verdicts(final_part: PlainText) -> Iterator[PlainText]:
    """Yield each text that the reply gives as its verdict."""
    yield from fields(final_part, VERDICT_NAMES)
    yield from headed_lines(final_part, VERDICT_NAMES)
    for brackets in _DOUBLE_BRACKETS.finditer(final_part.text):
        yield final_part[brackets.start("value") : brackets.end("value")]
