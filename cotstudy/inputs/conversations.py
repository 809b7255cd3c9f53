"""Splits each row's conversation into its earlier turns, its question and its reference reply.

Users store conversations in three ways:
- `messages` has only the earlier turns, and the question has a column of its own;
- there is no such column, and the question is the last of the user's turns;
- the question is in both places.
In the last two, the conversation may end with the assistant's reply, which the model must not see.
"""

import logging
from dataclasses import dataclass, replace

from cotstudy.inputs.bad_rows import RowErrors, read_each_row
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.turns import Turn, is_conversation, is_transcript, read_turns
from cotstudy.table_row import InputRow

log = logging.getLogger(__name__)

CONVERSATION_COLUMN = "messages"
# An experiment's problems may have their turns under any of these names. The first one wins.
USUAL_CONVERSATION_COLUMNS = (
    CONVERSATION_COLUMN,
    "history",
    "chat_history",
    "chat history",
    "conversation",
    "conversations",  # ShareGPT's
    "conversation_history",
    "conversation history",
)
# A shorter question, such as "yes", could be part of another turn by chance.
MIN_EMBEDDED_QUESTION_CHARACTERS = 20

Messages = tuple[tuple[str, str], ...]  # each a role and its text


@dataclass(frozen=True)
class Conversation:
    """A row's turns, split at the one that asks the question."""

    earlier_turns: list[Turn]
    question_turn: Turn | None = None  # None if only the row's question column has the question
    reply: str = ""  # the assistant's next words or tool calls, if the row has them


def split_conversations(
    rows: list[InputRow], layout: Layout, errors: RowErrors
) -> tuple[list[InputRow], list[Messages]]:
    """Take apart each row's conversation. Return the rows, and the turns before each question.

    If a row has no question, its conversation supplies one. If the rows are problems for an
    experiment, the conversation also supplies a missing gold answer, and a row whose turns cannot
    be used adds its error to `errors`.
    """
    column = _conversation_column(rows, layout)
    if column is None:
        if layout.is_for_experiment:
            _warn_of_unsent_turns(rows, layout)
        return rows, [()] * len(rows)
    is_in_question_column = column in layout.columns("question")
    if is_in_question_column:
        rows = [_with_question_as_turn(row, column) for row in rows]
    # An experiment must send the turns to a model. An import of finished replies does not, so it
    # discards the errors of unreadable turns.
    turn_errors = errors if layout.is_for_experiment else {}
    no_turns: list[Turn] = []
    turns_by_row = read_each_row(
        rows, lambda row: read_turns(row, column), default=no_turns, errors=turn_errors
    )

    question_columns = [name for name in layout.columns("question") if name != column]
    questions = read_each_row(
        rows, lambda row: row.text(question_columns), default="", errors=errors
    )
    conversations = _split_at_questions(turns_by_row, questions)
    if layout.is_for_experiment:
        _check_can_be_sent(rows, column, conversations, questions, errors)

    column_to_overwrite = column if is_in_question_column else None
    filled_rows = [
        _with_question_and_gold(row, conversation, question, column_to_overwrite, layout)
        for row, conversation, question in zip(rows, conversations, questions, strict=True)
    ]
    return filled_rows, [_as_messages(conversation.earlier_turns) for conversation in conversations]


def _with_question_as_turn(row: InputRow, column: str) -> InputRow:
    """Wrap a row's plain question in a conversation of one turn, the user's.

    This is for a column in which other rows hold whole conversations.
    """
    cell = row.cells.get(column)
    if not isinstance(cell, str) or is_conversation(cell):
        return row
    return replace(row, cells=row.cells | {column: [{"role": "user", "content": cell}]})


def _conversation_column(rows: list[InputRow], layout: Layout) -> str | None:
    """Return the name of the column that holds conversations, or None if the file has none.

    The question's column is tried first, since `input` holds conversations in the data of OpenAI's
    evals and of Inspect. Then the column `messages` is tried. For an experiment's problems, so are
    other usual names, such as `history`. This second search skips a column that a prompt already
    quotes, as in "{messages}".
    """
    for name in layout.columns("question"):
        cells = [cell for row in rows for cell in row.find(name)]
        if any(isinstance(cell, list) and is_conversation(cell) for cell in cells):
            return name
    for name in USUAL_CONVERSATION_COLUMNS if layout.is_for_experiment else [CONVERSATION_COLUMN]:
        cells = [cell for row in rows for cell in row.find(name)]
        if name not in layout.needs.shown_columns and any(map(is_conversation, cells)):
            return name
    return None


def _warn_of_unsent_turns(rows: list[InputRow], layout: Layout) -> None:
    """Warn of each column that seems to hold earlier turns, in a file where none could be read.

    Otherwise the model would be tested without the conversation, and the user would not know.
    """
    used_columns = layout.candidate_columns_and_parents() | layout.needs.quoted_columns
    places_by_column: dict[str, str] = {}
    for row in rows:
        for name, cell in row.cells.items():
            is_filled_messages = name == CONVERSATION_COLUMN and cell and cell != "[]"
            seems_to_hold_turns = is_filled_messages or is_conversation(cell) or is_transcript(cell)
            if seems_to_hold_turns and name not in used_columns:
                places_by_column.setdefault(name, row.place)
    for name, place in places_by_column.items():
        log.warning(
            f"{place}: the column `{name}` is not sent. Earlier turns need a column named "
            f'`{CONVERSATION_COLUMN}`, with lists such as [{{"role": "user", "content": "Hi"}}]. '
            f"To send it as plain text, put {{{name}}} in a condition's `system`."
        )


def _split_at_questions(turns_by_row: list[list[Turn]], questions: list[str]) -> list[Conversation]:
    """Split each row's turns into those before its question, the question's turn, and the reply.

    `questions` has the text in each row's question column. Where that is "", the question is the
    user's last turn.

    A turn that matches a question may only be an earlier time that the user asked it. So we split
    at a match only if it is the last turn, or if most rows that have turns have a match.
    """
    positions = list(map(_question_position, turns_by_row, questions))
    match_count = sum(position is not None for position in positions)
    most_include_question = match_count > sum(map(bool, turns_by_row)) / 2

    conversations = []
    for turns, question, position in zip(turns_by_row, questions, positions, strict=True):
        is_trusted = not question or most_include_question or position == len(turns) - 1
        if position is None or not is_trusted:
            conversations.append(Conversation(earlier_turns=turns))
            continue
        # `turn.calls` is a text too: the tool calls, written as JSON.
        replies = (turn.calls or turn.text for turn in turns[position:] if turn.role == "assistant")
        conversation = Conversation(
            earlier_turns=turns[:position], question_turn=turns[position], reply=next(replies, "")
        )
        conversations.append(conversation)
    return conversations


def _question_position(turns: list[Turn], question: str) -> int | None:
    """Return the index of the last turn in which the user asks the question, or None.

    A long question may be just a part of that turn. A short one could match by chance, so it must
    be the whole turn. An empty question matches the user's last turn.
    """
    question = _single_spaced(question)
    may_be_part_of_turn = not question or len(question) >= MIN_EMBEDDED_QUESTION_CHARACTERS
    for position in reversed(range(len(turns))):
        text = _single_spaced(turns[position].text)
        asks_question = question in text if may_be_part_of_turn else question == text
        if turns[position].role == "user" and asks_question:
            return position
    return None


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def _check_can_be_sent(
    rows: list[InputRow],
    column: str,
    conversations: list[Conversation],
    questions: list[str],
    errors: RowErrors,
) -> None:
    """Report the parts of each row's conversation that cannot be sent to a model as they are.

    A row with an image or other media adds an error to `errors`. Tool calls get a warning, since
    they are sent as plain text. A turn that holds the question and further text also gets a
    warning, since only the question is sent.

    `column` holds the conversations. `questions` has the text in each row's question column, or ""
    if the question is to come from the conversation.
    """
    places_with_tools = []
    places_with_longer_turn = []
    for index, (row, conversation) in enumerate(zip(rows, conversations, strict=True)):
        sent_turns = list(conversation.earlier_turns)
        if question_turn := conversation.question_turn:
            if not questions[index].strip():
                sent_turns.append(question_turn)
            elif _single_spaced(question_turn.text) != _single_spaced(questions[index]):
                places_with_longer_turn.append(row.place)
        if media_type := next((turn.media_type for turn in sent_turns if turn.media_type), ""):
            cause = f"a turn has a part of the type '{media_type}', and only text can be sent."
            errors.setdefault(index, row.skippable_error(cause))
        if any(turn.calls or turn.role == "tool" for turn in sent_turns):
            places_with_tools.append(row.place)

    if places_with_tools:
        log.warning(
            f"{len(places_with_tools)} row(s) have tool calls in their earlier turns; the first is "
            f"{places_with_tools[0]}. A call is sent as JSON text, and its result as a user's turn."
        )
    if places_with_longer_turn:
        log.warning(
            f"In {len(places_with_longer_turn)} row(s), the turn that has the question says more; "
            f"the first is {places_with_longer_turn[0]}. Only the question is asked. To ask the "
            f"whole turn, set `question: {column}` in the problem set."
        )


def _with_question_and_gold(
    row: InputRow,
    conversation: Conversation,
    existing_question: str,
    column_to_overwrite: str | None,
    layout: Layout,
) -> InputRow:
    """Fill a row's question and gold answer from its conversation, if it lacks them.

    A row of chat data may have only turns. The user's last turn is then the question, and the
    assistant's reply to it may be the gold.

    `existing_question` is what the row already has outside its conversation, or "". Some files keep
    the conversation in the question's own column, such as `input`. That column is then
    `column_to_overwrite`, and gets the plain question. For other files the argument is None.
    """
    cells = dict(row.cells)
    if column_to_overwrite:
        cells[column_to_overwrite] = existing_question
    # The user may have misspelled a column, as in `question: qestion`. We must not create that
    # column here, or a later check could not report that the file lacks it.
    user_named_other_column = bool(layout.question) and not column_to_overwrite
    if not existing_question.strip() and not user_named_other_column:
        destination = column_to_overwrite or layout.columns("question")[0]
        cells[destination] = conversation.question_turn.text if conversation.question_turn else ""

    # These are the names that a gold column may have, so there is one even if the row lacks it.
    gold_columns = layout.columns("gold")
    lacks_gold = not layout.gold and not row.present_columns(gold_columns)
    # In an experiment's data, the assistant's reply is the gold. In an import, it is model output.
    if lacks_gold and layout.is_for_experiment and conversation.reply:
        cells[gold_columns[0]] = conversation.reply
    return replace(row, cells=cells)


def _as_messages(turns: list[Turn]) -> Messages:
    """Return each turn's role and text. A tool's result is the user's, as it has no call's id."""
    return tuple(("user" if turn.role == "tool" else turn.role, turn.text) for turn in turns)
