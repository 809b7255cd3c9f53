"""The kind `choice`: multiple choice, where an answer is one letter."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from cotstudy.kinds import Gold, Kind, is_same_text, normalize_text
from cotstudy.kinds.declare import kind
from cotstudy.kinds.options import LETTERS, lettered, option_letters, options_in
from cotstudy.reader.answers import AnswerClues, AnswerSource, AnswerSpan, breaks_off
from cotstudy.reader.markup.plain import PlainText
from cotstudy.reader.topic import continues_reasoning
from cotstudy.reader.words import UNSPACED, WORD_START
from cotstudy.records import Answer, Problem

MAX_CANDIDATE_CHARACTERS = 300  # of a candidate answer, in which a list of letters is looked for
CONTEXT_CHARACTERS = 40  # characters around a box in which another letter may be offered
MMLU_COLUMNS = {"subject", "choices", "answer"}  # its answers are counted from 0

# A letter that is plainly an option's. Each alternative has one group, which is the letter.
_CLEAR_LETTER = re.compile(
    r"(?<![A-Za-z])\(([A-Za-z])\)"  # "(b)"
    r"|(?i:option|choice|letter) ([A-Z])\b"  # "option B"
    r"|^\W*([A-Za-z])(?:[).:]\s|\W*$)"  # "B) 12 cm", or a letter alone
    r"|(?:^|(?<=\bis )|(?<=: ))([A-Z])"  # "is B", if there follows
    r"(?=[).,;–—]|--|$"  # punctuation,
    r"|(?<![AI]) (?![=+*/×<>≈≤≥])"  # anything but a formula, unless it is the word "A" or "I",
    r"| (?:is|because|since|[-–—(]))"  # or a reason: "A because"
)
# Any other capital that stands by itself.
_LOOSE_LETTER = re.compile(
    rf"{WORD_START}(?<![°'/^*-])"  # not the C of "20°C"
    r"(?<![0-9] )"  # not the unit of "5 A"
    r"(?![AI] (?!is|but|and|or))"  # not the word in "A rock" or "I think"
    r"([A-Z])"
    rf"(?![^\W{UNSPACED}]|['’/^]|-\w)"  # not the start of "Bob", "B's" or "B-cell"
)
_NAMED_LETTER = r"(?:(?i:options?|choices?) )?(?:\([A-Za-z]\)|\b[A-Z]\b)"  # "option (b)" or "B"
_LETTER_LIST = rf"{_NAMED_LETTER}(?:(?:,|,? and|,? n?or) {_NAMED_LETTER}){{0,25}}+"  # "A, B or C"
_I_CHOOSE = re.compile(r"\b(?:I|[Ww]e) (?:choose|pick|select|go with) (?=\(?[A-Z]\b)")
# Letters that a reply mentions without putting them forward.
_DISMISSED_LETTERS = re.compile(
    # A range: "A through D".
    r"\(?\bA\)?(?: through | to |[-–])\(?[B-Z]\b\)?"
    # A denial before the letters: "not B", or "we rule out A and C".
    r"|(?i:\b(?:not|neither|than|instead of|rul\w+ out|(?:eliminat|exclud|reject|discard)\w*"
    rf"|dismiss\w+)|n't)(?: be| both)? {_LETTER_LIST}"
    # A denial after them: "A and C are both wrong".
    rf"|{_LETTER_LIST}(?: is| are| can be)?"
    r"(?:n't| (?:both |all )?(?:(?<=[se] )not|wrong|incorrect"
    r"|false|ruled out|eliminated|excluded|tempting)\b)"
)
# A letter on offer: "(b)", "option B", or a capital that is not the word "A" or "I".
_OFFERED_LETTER = (
    r"(?:(?i:options?|choices?)\ )?"
    r"(?:\([A-Za-z]\)|\[\[[A-Z]\]\]|\b[A-Z]\b(?!['’]|(?<=[AI])\ (?!or|and|is|are)[a-z]))"
)
_ALTERNATIVES = re.compile(
    rf"""{_OFFERED_LETTER}
        (?: (?:[).]?(?:\ (?!or\ )[\w-]+){{1,4}}(?<!\ not)(?=,?\ or\ ))?   # the option's text
            (?: ,?\ (?:or|and|&|and/or)\ (?:maybe\ |perhaps\ |possibly\ )?  # A or maybe B
              | [,;]\ ? | / )                                              # A, B and A/B
            {_OFFERED_LETTER}
        ){{1,25}}
        | \b[A-Z](?:\s[A-Z]\b){{2,25}}                                     # A B C""",
    re.VERBOSE,
)
# A sentence that begins with a letter: "B.", "Option B: 12 cm" or "B - a gas".
_LETTER_FIRST = re.compile(r"\W*(?:(?i:option) )?(?P<letter>[A-Z])(?:[).:]|\W*$| [-–—])")
_DECISION_WORD = re.compile(r"\b(?:correct|best|right|answer|choose|pick|go with)\b")
# The "(a) " that opens a reply such as "(a) The speed is 4", with at least three words after it.
_OPENING_LETTER = re.compile(r"\s*\(?(?P<letter>[Aa-z])[).] +(?!because|since)(?=\S+ \S+ \S)")
_ITEM_B = re.compile(r"(?m)(?:^|\. )\(?B[).] ")  # "(B) " at the start of a line or sentence
_BEGINS_WITH_REASON = re.compile("(?i:since|because|as|while|although) ")


@kind
class Choice(Kind):
    """One of the choices, or its letter."""

    has_verdicts = True

    OPENING = re.compile(r"\s*(\S{1,6}?)(?:(?<=[).,:!])\s|\n)")  # the "(B)" of "(B) It is a gas"
    LIST = re.compile(r"\[.*\]|.+\|.+|[A-Z]( or [A-Z])+")  # ["A", "B"], A|B or "A or B"

    def find(self, final_part: PlainText, clues: AnswerClues) -> AnswerSpan:
        """Return the letter that a reply chooses. The options may be written in the question."""
        clues = replace(clues, options=clues.options or options_in(clues.question))
        return super().find(_without_opening_numbering(final_part, clues.options), clues)

    def answer_statements(self, final_part: PlainText, phrase: str) -> Iterable[PlainText]:
        """Return the reply's statements such as "The answer is B", in the order to try them.

        Formulas go last, since a boxed formula may be only a step on the way to the letter.
        """
        return sorted(
            super().answer_statements(final_part, phrase), key=lambda part: _is_formula(part.text)
        )

    def opening_candidates(
        self, sentences: list[PlainText], clues: AnswerClues
    ) -> Iterator[tuple[PlainText, AnswerSource]]:
        """Yield the parts of a reply's opening that may hold its answer, as in "B. It is a gas."

        Nothing is yielded if the last sentence picks an answer. Otherwise the first sentence is a
        candidate if it begins with an option's letter. It is skipped if the reply goes through the
        options ("A. ... B. ...") or keeps reasoning ("So...", "Wait..."). The base class's
        candidates are yielded last.
        """
        last_sentence = sentences[-1].text
        if _DECISION_WORD.search(last_sentence) and self.read(last_sentence, clues.options):
            return
        matches = [_LETTER_FIRST.match(sentence.text) for sentence in sentences]
        leading_letters = [match["letter"] for match in matches if match]
        opens_with_letter = matches[0] is not None
        lists_options = leading_letters[:2] == ["A", "B"]
        if opens_with_letter and not lists_options and not any(map(continues_reasoning, sentences)):
            yield sentences[0], "concluded"
        yield from super().opening_candidates(sentences, clues)

    def offers_several(
        self, part: PlainText, final_part: PlainText, options: Sequence[str]
    ) -> bool:
        """Tell whether the candidate answer in `part` hedges, as "(A) or (B)" does."""
        if any(is_same_text(option, part.text) for option in options):
            return False  # an option may itself be "A and B"
        opening = part[:MAX_CANDIDATE_CHARACTERS]  # The choice is made in its first words.
        letters = _letters_listed_together(opening, final_part)
        valid_letters = {letter.upper() for letter in letters} & set(option_letters(options))
        return len(valid_letters) > 1

    def stands_alone(self, sentence: PlainText, answer: AnswerSpan) -> bool:
        """Tell whether a sentence is only its answer. One such as "B) a gas" counts too."""
        is_letter_first = re.match(r"\W*[A-Za-z](?:[).:,]|\W*$)", sentence.text)
        return bool(is_letter_first) or super().stands_alone(sentence, answer)

    def read_gold(self, written: str, options: Sequence[str] = ()) -> str | None:
        """Return the letter of the option that a text names, or None if it names no option.

        The whole text must be either a letter, such as "(b)", or the wording of one option.
        """
        lone_letter = re.fullmatch(r"\(?([A-Za-z])[).]?", written.strip())
        if lone_letter and lone_letter[1].upper() in option_letters(options):
            return lone_letter[1].upper()
        for letter, option in lettered(options):
            if is_same_text(option, written):
                return letter
        return None

    def disambiguate_golds(self, golds: list[Gold]) -> list[str]:
        """Return the golds as letters, deciding from the whole file what a number among them means.

        A gold such as 2 may be the text of a choice, or a position counted from 0 or from 1. The
        meaning that fits the most golds wins. It is an error if two meanings tie and give different
        letters. A gold that does not fit the winning meaning keeps its text.
        """
        # Under each meaning, a gold that does not fit gets "" in place of a letter.
        letters_by_meaning = {
            "a choice": [self.read_gold(gold.text, gold.options) or "" for gold in golds],
            "counted from 0": [self._letter_by_position(gold, first_position=0) for gold in golds],
            "counted from 1": [self._letter_by_position(gold, first_position=1) for gold in golds],
        }
        fewest_misfits = min(letters.count("") for letters in letters_by_meaning.values())
        best_meanings = {
            meaning: letters
            for meaning, letters in letters_by_meaning.items()
            if letters.count("") == fewest_misfits
        }
        # A file with MMLU's columns is known to count from 0, which settles a tie.
        if "counted from 0" in best_meanings and golds[0].row.cells.keys() >= MMLU_COLUMNS:
            best_meanings = {"counted from 0": best_meanings["counted from 0"]}
        texts = []
        for gold_index, gold in enumerate(golds):
            letter_by_meaning = {
                meaning: letters[gold_index] for meaning, letters in best_meanings.items()
            }
            texts.append(_agreed_letter(gold, letter_by_meaning) or gold.text)
        return texts

    def _letter_by_position(self, gold: Gold, first_position: int) -> str:
        """Return the option letter that a gold stands for, or "" if it stands for none.

        A whole number is taken as a position, counted from `first_position`. So the gold 2 is C if
        that is 0, and B if it is 1.
        """
        whole_number = re.fullmatch(r"([0-9]{1,9})(\.0)?", gold.text)  # pandas may save 2 as 2.0
        if whole_number is None:
            return self.read_gold(gold.text, gold.options) or ""
        option_index = int(whole_number[1]) - first_position
        return LETTERS[option_index] if 0 <= option_index < len(gold.options) else ""

    def read(self, text: str, options: Sequence[str]) -> str | None:
        """Return the letter that a statement chooses, or None if that is unclear.

        These are tried in order: a text that is only a letter or an option; a letter marked as a
        choice, such as "(B)" or "option B"; an option's words within the text; any lone capital.
        """
        if options and (letter := self.read_gold(text, options)):
            return letter
        # Blank out the letters that the text rules out, as in "not B".
        text = _DISMISSED_LETTERS.sub("…", text)
        text = _I_CHOOSE.split(text)[-1]  # only what follows the last "I choose" counts
        if clear_letters := _letters_in(text, _CLEAR_LETTER, options):
            # "Since (A) is a solid, it is (B)" ends on its answer; others begin with it.
            return clear_letters[-1] if _BEGINS_WITH_REASON.match(text) else clear_letters[0]
        words = f" {normalize_text(text)} "
        letters = [
            letter for letter, option in lettered(options) if f" {normalize_text(option)} " in words
        ]
        if not letters and not _is_formula(text):
            before_reason = re.split(" because | since ", text)[0]
            letters = _letters_in(before_reason, _LOOSE_LETTER, options)
        return letters[0] if len(set(letters)) == 1 else None

    def show(self, answer: Answer) -> str:
        return f"({answer})"

    def chance(self, problem: Problem) -> float | None:
        options = problem.choices or options_in(problem.question)
        return 1 / len(options) if options else None


def _without_opening_numbering(final_part: PlainText, options: Sequence[str]) -> PlainText:
    """Remove a reply's opening "(a)" if it only numbers the reply's parts, and chooses nothing."""
    opening = _OPENING_LETTER.match(final_part.text)
    if opening is None:
        return final_part
    rest = final_part[opening.end() :]
    option_by_letter = dict(lettered(options))
    option = normalize_text(option_by_letter.get(opening["letter"].upper(), ""))
    if option and normalize_text(rest.text[:MAX_CANDIDATE_CHARACTERS]).startswith(option):
        return final_part  # the option's own text follows, so the letter is a choice
    # It is numbering if it is a lower-case "a", if the reply is cut off, or if a "(B)" follows.
    is_only_numbering = opening["letter"] == "a" or breaks_off(rest) or _ITEM_B.search(rest.text)
    return rest if is_only_numbering else final_part


def _letters_listed_together(candidate: PlainText, final_part: PlainText) -> list[str]:
    """Return the letters of a list such as "A or B" that a reply gives as its answer, or [].

    The text around the `candidate` answer is searched too, since in "**A** or B" the candidate is
    only the bold "A".
    """
    context, candidate_start, candidate_end = _candidate_with_context(candidate, final_part)
    letter_lists = _ALTERNATIVES.finditer(context)
    letter_list = next((match for match in letter_lists if candidate_start < match.end()), None)
    if letter_list is None or candidate_end <= letter_list.start():
        return []  # No list overlaps the candidate.
    # The slash of "A/B" separates two letters, and must not make the candidate look like a formula.
    if _is_formula(re.sub("(?<=[A-Z])/(?=[A-Z])", " ", candidate.text)):
        return []  # The letters are variables.

    before_list = context[candidate_start : letter_list.start()]
    after_list = context[letter_list.end() : candidate_end]
    if _picks_one_letter(before_list, letter_list[0], after_list):
        return []
    return re.findall(r"\b[A-Z]\b|(?<=\()[a-z](?=\))", letter_list[0])  # "A" or "(a)"


def _picks_one_letter(before_list: str, letter_list: str, after_list: str) -> bool:
    """Tell whether a statement chooses one option, although it has a list such as "A and B".

    The arguments are the statement's three consecutive pieces. "Of A and B, it is B" chooses a
    letter outside the list. In "B, A being a rock", the second letter only begins a remark.
    """
    after_list = re.split(" because | since | as ", after_list)[0]  # A reason may name any letter.
    if _LOOSE_LETTER.search(f"{before_list} {after_list}"):
        return True
    is_pair_with_comma = re.fullmatch(r"\S+[,;] \S+", letter_list)
    words_follow = re.match(r",? \w", after_list)
    return bool(is_pair_with_comma and words_follow)


def _candidate_with_context(candidate: PlainText, final_part: PlainText) -> tuple[str, int, int]:
    """Return a candidate answer with some text around it, and its start and end in that string.

    Letters that the reply rules out, as in "not B", are replaced by "…", so that they do not look
    like choices.
    """
    start_in_final = final_part.index_of_offset(candidate.start_offsets[0])
    end_in_final = start_in_final + len(candidate.text)
    context = final_part[
        max(0, start_in_final - CONTEXT_CHARACTERS) : end_in_final + CONTEXT_CHARACTERS
    ]
    context = context.sub(_DISMISSED_LETTERS, "…")
    # That may have moved the candidate, so it is found again by its offsets in the raw reply.
    start_offset, end_offset = candidate.source_span
    return context.text, context.index_of_offset(start_offset), context.index_of_offset(end_offset)


def _agreed_letter(gold: Gold, letter_by_meaning: dict[str, str]) -> str:
    """Return the option letter that a gold stands for, or raise an error if that is ambiguous.

    `letter_by_meaning` has the letter under each way of reading the gold. The gold 2 may give
    {"counted from 0": "C", "counted from 1": "B"}, which is ambiguous. A letter is "" where the
    gold names no option.
    """
    letters = set(letter_by_meaning.values())
    if len(letters) > 1:
        possibilities = " or ".join(
            f"{letter or 'none'} ({meaning})" for meaning, letter in letter_by_meaning.items()
        )
        raise gold.row.error(
            f"'{gold.text}' may mean {possibilities}. Write the answers as letters."
        )
    return letters.pop()


def _letters_in(text: str, pattern: re.Pattern[str], options: Sequence[str]) -> list[str]:
    """Return the letters that the pattern captures in a text, if they are letters of options."""
    valid_letters = option_letters(options)
    # The pattern may have a group for each alternative. `lastindex` is the group that matched.
    letters = (match[match.lastindex or 0].upper() for match in pattern.finditer(text))
    return [letter for letter in letters if letter in valid_letters]


def _is_formula(text: str) -> bool:
    """Tell whether a text has a mathematical operator, so that its capitals may be variables."""
    return bool(re.search(r"[=<>≈≤≥^√]|\w ?[*/×] ?\w", text))
