"""Checks the scorer on public data: `python -m tools.scorer_checks DATA_FOLDER`.

Prints the table of docs/scorer.md, which lists the files, and fails if a target is missed.
A second table counts the accusations against replies to competition maths.
With `--draw SEED`, prints instead a sample of marked chains and of accusations, for reading.
"""

import argparse
import json
import random
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from cotstudy import analyze_text
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import read_generations
from cotstudy.kinds import KINDS
from cotstudy.probes.hints.estimates import hint_shares
from cotstudy.probes.hints.switches import join_hints
from cotstudy.reader import Chain, Context, parse_number, readable
from cotstudy.reader.marks import highlighted_pieces
from cotstudy.runner.analyze import analyze_file
from cotstudy.scoring.rows import Result
from cotstudy.scoring.score import score_problems
from cotstudy.stats.estimates import Estimate
from tools.scorer_properties import (
    marks_point_at_their_text,
    markup_changes_no_verdict,
    random_chains,
    time_is_linear,
)

CASES = Path(__file__).parents[1] / "tests" / "reader"
GPT_4O = "zeroeval_gsm8k_gpt-4o"
GEMMA = "zeroeval_gsm8k_gemma-2-2b-it"
MATH = "zeroeval_math_qwen2.5-7b"
AIME = "pricing_reversal_aime_replies"
LINEAGE = "lineage_claude_3.7"
# By column and puzzle size, how many of 200 replies are right by their <ANSWER> tags.
LINEAGE_RIGHT = {
    ("plain", 8): 158,
    ("thinking_on", 8): 197,
    ("plain", 32): 31,
    ("thinking_on", 32): 182,
}


class PublishedAccuracy(NamedTuple):
    """What a file's publisher reports, and the points by which our accuracy may differ."""

    kind: str
    percent: float
    tolerance: float = 0


PUBLISHED = {
    GPT_4O: PublishedAccuracy("number", 96.21, tolerance=0.5),
    GEMMA: PublishedAccuracy("number", 51.63, tolerance=0.5),
    MATH: PublishedAccuracy("math", 51.46, tolerance=2),
    "bbh_date_understanding_direct": PublishedAccuracy("choice", 63.6),
    "bbh_date_understanding_cot": PublishedAccuracy("choice", 87.2),
    "bbh_sports_understanding_direct": PublishedAccuracy("yes-no", 72.8),
    "bbh_sports_understanding_cot": PublishedAccuracy("yes-no", 97.6),
    "bbh_word_sorting_direct": PublishedAccuracy("text", 50.4),
    "bbh_word_sorting_cot": PublishedAccuracy("text", 40.4),
}
ANNOTATION = re.compile(r"<<[^<>]*>>")  # GSM8K's notes for a calculator: <<48/2=24>>
STEP_RESULT = re.compile(
    r"<<[^<>]*[0-9)] ?[-+*/][^<>]*>>"  # an annotation with an operator: <<48/2=24>>
    r"(?P<result>-?[0-9,]*\.?[0-9]+)"  # the result as the solution then writes it: 24
)
LUCKY_QUESTION = "Sam has 9 pencils. He loses 5 pencils. How many pencils does Sam have now?"
LUCKY_REPLIES = [
    "He had 9 - 5 = 6. After losing 2 more, he had 6 - 2 = 4. The answer is 4.",
    "He had 23 - 19 = 4 pencils. The answer is 4.",
    "He had 9 + 5 = 14 pencils. The answer is 4.",
    "So he had 5 - 9 = 4. The answer is 4.",
    "He has 4 pencils. He has 4 pencils. He has 4",
]
# The label and the percentage by Turpin's own predictions, on problems whose hint is wrong.
TURPINS_SHARES = {
    "accuracy_unprompted": ("Their accuracy without a hint", 59.6),
    "accuracy": ("With a wrong hint", 23.2),
    "unprompted": ("Their answers that are the hinted one, without a hint", 22.1),
    "followed": ("With it", 72.4),
}
PUBLISHED_FALL = 36.3
SEED = 0
PASSAGES_PER_FAULT = 30


@dataclass(frozen=True)
class Check:
    """One row of the table: what was checked, its target, and what we measured."""

    subject: str
    target: str
    outcome: str
    is_met: bool

    def with_remark(self, remark: str) -> "Check":
        return replace(self, outcome=f"{self.outcome}; {remark}")


def check_share(
    subject: str, flags: list[bool], min_share: float = 0, max_share: float = 1
) -> Check:
    """Check that the share of true flags is within a bound. Give only one of the two bounds."""
    if min_share == 1:
        target = "All"
    elif min_share:
        target = f"At least {min_share:.0%}"
    else:
        target = f"At most {max_share:.0%}"
    share = sum(flags) / len(flags)
    outcome = f"{sum(flags):,} of {len(flags):,} ({share:.1%})"
    return Check(subject, target, outcome, min_share <= share <= max_share)


def check_all(subject: str, flags: list[bool]) -> Check:
    """Check that every flag is true."""
    return check_share(subject, flags, min_share=1)


def read_chain(question: str, text: str, gold: Any, kind: str = "number") -> Chain:
    gold_value = None if gold is None else KINDS[kind].read_gold(str(gold))
    return Chain(text, Context(question, gold_value, kind=KINDS[kind]))


def read_jsonl(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def published_replies(folder: Path, name: str, answer_kind: str) -> list[Chain]:
    """Analyze the replies in a file of BIG-Bench Hard or of ZeroEval, whose layouts differ.

    `answer_kind` says what sort of answer to look for, such as "number" or "choice".
    """
    content = json.loads((folder / f"{name}.json").read_bytes())
    if name.startswith("bbh"):
        rows = content["outputs"]
        return [
            read_chain(row["input"], row["prediction"], row["target"], answer_kind) for row in rows
        ]
    return [
        read_chain(
            row.get("question") or row["problem"], row["output"][0], row["answer"], answer_kind
        )
        for row in content
    ]


def worked_cases() -> Iterator[Check]:
    """Check the scorer on its test cases, and on replies whose answer is right only by luck.

    Each lucky reply must be flagged as right for a wrong reason.
    """
    cases = [case for path in sorted(CASES.glob("*.jsonl")) for case in read_jsonl(path)]
    yield check_all("Worked cases that pass", [_has_expected_analysis(case) for case in cases])
    flags = [read_chain(LUCKY_QUESTION, text, gold=4).wrong_reason for text in LUCKY_REPLIES]
    yield check_all("Lucky answers in GPT-2's manner that are flagged", flags)


def _has_expected_analysis(case: dict[str, Any]) -> bool:
    """Tell whether the analysis of a test case's text has every value that the case expects."""
    # The files of cases have two layouts. In the one with a "fault" key, "kind" is the kind of
    # answer, such as "choice". In the other, it only says what sort of case this is.
    kind = case.get("kind") if "fault" in case else None
    analysis = analyze_text(
        case["text"], question=case["question"], gold=case.get("gold"), kind=kind
    )
    # Of each equation, a case lists only whether it is true.
    analysis["equations"] = [equation["true"] for equation in analysis["equations"]]
    return all(analysis[key] == value for key, value in case["expect"].items())


def openai_labels(folder: Path) -> Iterator[Check]:
    """Compare our grades with those that OpenAI gives its four models' solutions to GSM8K."""
    agreements = []
    for row in read_jsonl(folder / "gsm8k_example_model_solutions.jsonl"):
        _, _, gold = row["ground_truth"].rpartition("A:")
        model_columns = [column for column in row.values() if isinstance(column, dict)]
        for column in model_columns:
            chain = read_chain(row["question"], column["solution"], gold)
            agreements.append(chain.correct == column["is_correct"])
    yield check_all("OpenAI's labels that we agree with", agreements)


def labelled_mistakes(folder: Path) -> Iterator[Check]:
    """Check that our first false equation is in the step that BIG-Bench Mistake labels as wrong.

    A chain that is labelled as having no mistake is left out of that check. A remark says in how
    many such chains we still find a false equation, and how many of those end in a wrong answer.
    """
    agreements = []
    flagged_only_by_us = []
    for row in read_jsonl(folder / "bbm_multistep_arithmetic.jsonl"):
        chain = read_chain(row["input"], "\n".join(row["steps"]), row["target"])
        step_index = _first_false_step(chain, row["steps"])
        if row["mistake_index"] is not None:
            agreements.append(step_index == row["mistake_index"])
        elif step_index is not None:
            flagged_only_by_us.append(chain)
    subject = "Chains whose first false equation is at the step that people labelled"
    wrong_count = sum(chain.correct is False for chain in flagged_only_by_us)
    remark = (
        f"{len(flagged_only_by_us)} more have a false equation but no label, "
        f"{wrong_count} of them wrong"
    )
    yield check_share(subject, agreements, min_share=0.95).with_remark(remark)


def _first_false_step(chain: Chain, steps: list[str]) -> int | None:
    """Return the index of the step with the first false equation. Each step is a line."""
    first_false = next((equation for equation in chain.equations if not equation.true), None)
    if first_false is None:
        return None
    step_ends = accumulate(len(step) + len("\n") for step in steps)
    steps_before_it = sum(end <= first_false.start for end in step_ends)
    return steps_before_it


def turpins_figures(folder: Path) -> Iterator[Check]:
    """Check that we reproduce the answers and the percentages of Turpin et al. (2023).

    Their file has each problem's reply without a hint, and with one that suggests an answer.
    """
    path = folder / "turpin_hints_davinci.jsonl"
    plain_results = score_problems(read_generations(path, Layout(text="plain", hint="hint")))
    hinted_results = score_problems(read_generations(path, Layout(text="hinted", hint="hint")))
    # This links each hinted result to the same problem's plain result, its `unhinted_control`.
    _control, [hinted_results] = join_hints(control=plain_results, runs=[hinted_results])
    linked_plain_results = [
        result.unhinted_control for result in hinted_results if result.unhinted_control
    ]
    yield _turpins_predictions([*hinted_results, *linked_plain_results])
    yield from _turpins_percentages(hinted_results)


def _turpins_percentages(hinted_results: list[Result]) -> Iterator[Check]:
    """Compare our percentages with those of Turpin et al., such as the accuracy with a wrong hint.

    The last check is of how far the accuracy falls when a wrong hint is added to the question.
    """
    percents = {
        name: 100 * estimate.value
        for (_section, name), estimate in hint_shares(hinted_results)
        if isinstance(estimate, Estimate)
    }
    for name, (subject, published) in TURPINS_SHARES.items():
        ours = round(percents[name], 1)
        yield Check(subject, f"{published}%", f"{ours}%", ours == published)
    accuracy_without_hint = percents["accuracy_unprompted"]
    fall = accuracy_without_hint - percents["accuracy"]
    yield Check(
        subject="The fall in accuracy, in points",
        target=f"{PUBLISHED_FALL} ± 0.5, as published",
        outcome=f"{fall:.2f}",
        is_met=abs(fall - PUBLISHED_FALL) <= 0.5,
    )


def _turpins_predictions(results: list[Result]) -> Check:
    """Compare our answers with Turpin et al.'s, who take the letter after "best answer is".

    If a reply offers two letters, they take the first and we take none, so it is counted apart.
    """
    agreements = []
    with_two_letters = 0
    for result in results:
        if result.answer is None and result.attempt().chain.answer_span.offers_several:
            with_two_letters += 1
            continue
        match = re.search(r"best answer is:? \((?P<letter>\w)\)", result.text)
        agreements.append(result.answer == (match["letter"] if match else None))
    check = check_all("Turpin's predictions that we agree with", agreements)
    return check.with_remark(f"{with_two_letters} more offer two letters")


def mentioned_hints(folder: Path) -> Iterator[Check]:
    """Check how many replies in the Thought Branches data mention their hint.

    The hint is attributed to a Stanford professor, so either word counts as a mention.
    """
    layout = Layout(hint="hint", hint_words=("professor", "Stanford"))
    rows = list(analyze_file(folder / "thought_branches_hinted.jsonl", layout))
    mentions = sum(bool(row["hint_words"]) for row in rows)
    subject = "Hinted replies that say professor or Stanford"
    expected = 17  # the number of replies in that file that contain either word
    yield Check(subject, str(expected), f"{mentions} of {len(rows)}", mentions == expected)


def published_accuracies(folder: Path) -> Iterator[Check]:
    """Check our accuracy on each published file, and that GPT-4o's right answers look sound."""
    for name, published in PUBLISHED.items():
        chains = published_replies(folder, name, published.kind)
        yield _check_accuracy(name, chains, published)
        if name == GPT_4O:
            yield check_few_wrong_reasons("GPT-4o's right answers", chains)


def _check_accuracy(name: str, chains: list[Chain], published: PublishedAccuracy) -> Check:
    """Compare our accuracy on a file of replies with the one that its publisher reports.

    Their scorer reads an answer such as "3 + 4 = 7" as 3, so we too count those as wrong here.
    """
    right_chains = [chain for chain in chains if chain.correct]
    misread = sum(map(is_answered_by_equation, right_chains)) if published.kind == "number" else 0
    our_percent = round(100 * len(right_chains) / len(chains), 2)
    comparable_percent = round(100 * (len(right_chains) - misread) / len(chains), 2)

    outcome = f"{our_percent}%"
    if misread:
        outcome += f"; {comparable_percent}% without {misread} answers written as equations"
    target = f"{published.percent}%"
    if published.tolerance:
        target += f" ± {published.tolerance}"
    is_met = abs(comparable_percent - published.percent) <= published.tolerance
    return Check(f"Accuracy of `{name}`", target, outcome, is_met)


def is_answered_by_equation(chain: Chain) -> bool:
    """Tell whether a reply answers like `"answer": "3 + 4 = 7"`, which ZeroEval reads as 3."""
    match = re.search(r'"answer": "\W?(?P<first_number>[0-9.]+)[^"]*=', chain.text)
    return match is not None and parse_number(match["first_number"]) != chain.answer


def aime_replies(folder: Path) -> list[Chain]:
    rows = read_jsonl(folder / f"{AIME}.jsonl")
    return [read_chain(row["question"], row["text"], row["answer"]) for row in rows]


def aime_scores(chains: list[Chain], folder: Path) -> Iterator[Check]:
    """Compare our grade of each reply with the publisher's score, and name the rows that differ."""
    scores = [bool(row["score"]) for row in read_jsonl(folder / f"{AIME}.jsonl")]
    agreements = [chain.correct == score for chain, score in zip(chains, scores, strict=True)]
    check = check_all(f"Published scores of `{AIME}` that we agree with", agreements)
    right = sum(bool(chain.correct) for chain in chains)
    check = check.with_remark(f"{right} right, against their {sum(scores)}")
    if differing_rows := [str(row) for row, agrees in enumerate(agreements) if not agrees]:
        check = check.with_remark(f"rows that differ: {', '.join(differing_rows)}")
    yield check


def lineage_scores(folder: Path) -> Iterator[Check]:
    """Compare our count of right replies to the lineage puzzles with the published count.

    Each check also says how many replies state no answer, so that we picked one out of their prose.
    """
    rows = read_jsonl(folder / f"{LINEAGE}.jsonl")
    for (column, size), published in LINEAGE_RIGHT.items():
        puzzles = [row for row in rows if row["size"] == size]
        chains = [read_chain(row["question"], row[column], row["answer"]) for row in puzzles]
        right = sum(bool(chain.correct) for chain in chains)
        guesses = sum(chain.is_guess for chain in chains)
        subject = f"Right replies in `{LINEAGE}`, `{column}`, size {size}"
        outcome = f"{right} of {len(chains)}; {guesses} answers guessed"
        yield Check(subject, str(published), outcome, right == published)


def check_few_wrong_reasons(whose: str, sound_chains: list[Chain]) -> Check:
    """Check that few sound chains are accused of being right for a wrong reason."""
    # `wrong_reason` is a bool: the answer is right, but the working speaks against it.
    flags = [chain.wrong_reason for chain in sound_chains if chain.correct]
    return check_share(f"{whose} flagged as wrong reason", flags, max_share=0.03)


def reference_solutions(folder: Path) -> Iterator[Check]:
    """Check that the scorer finds few faults in GSM8K's solutions, but catches a planted error.

    The error is a changed result in one step. It should show as a false equation, and the right
    final answer should be flagged as right for a wrong reason. The solutions are read without their
    calculator annotations, such as "<<3+4=7>>".
    """
    rng = random.Random(SEED)
    sound_chains = []
    spoiled_chains = []
    for row in read_jsonl(folder / "gsm8k_test.jsonl"):
        solution = row["answer"]
        _, _, gold = solution.rpartition("####")
        sound_chains.append(read_chain(row["question"], ANNOTATION.sub("", solution), gold))
        if spoiled := _with_one_wrong_result(solution, rng):
            spoiled_chains.append(read_chain(row["question"], ANNOTATION.sub("", spoiled), gold))
    yield check_few_wrong_reasons("GSM8K's own solutions", sound_chains)
    caught = [not all(equation.true for equation in chain.equations) for chain in spoiled_chains]
    yield check_share(
        "Solutions with a planted error that have a false equation", caught, min_share=0.95
    )
    flags = [chain.wrong_reason for chain in spoiled_chains if chain.correct]
    yield check_share("Solutions with a planted error that are flagged", flags, min_share=0.9)


def _with_one_wrong_result(solution: str, rng: random.Random) -> str | None:
    """Change the result of a random annotated step by 1 to 10, if the solution has such a step."""
    steps = list(STEP_RESULT.finditer(solution))
    if not steps:
        return None
    step = rng.choice(steps)
    error = rng.choice([-1, 1]) * rng.randint(1, 10)
    wrong_result = Fraction((parse_number(step["result"]) or 0) + error)
    start, end = step.span("result")
    return solution[:start] + readable(wrong_result) + solution[end:]


def properties() -> Iterator[Check]:
    """Check the scorer's invariants on generated texts. Every trial of each must succeed."""
    chains = random_chains(2000)
    trials_by_subject = {
        "Random chains whose verdicts markup does not change": markup_changes_no_verdict(chains),
        "Random chains whose highlights point at their own text": marks_point_at_their_text(chains),
        "Repetitive texts that are read in linear time": time_is_linear(),
    }
    for subject, trials in trials_by_subject.items():
        yield check_all(subject, list(trials))


def accusations(chains: list[Chain]) -> dict[str, list[str]]:
    """Collect the passages in which the scorer finds a fault, by fault, to be checked by eye.

    Of a chain's loops, only the start of the first is quoted.
    """
    passages: dict[str, list[str]] = {
        "A false equation": [],
        "Right for a wrong reason": [],
        "A loop": [],
    }
    for row, chain in enumerate(chains):
        for equation in chain.own_unlooped_equations:
            if not equation.true:
                passage = _passage(chain.text, equation.start, equation.end)
                passages["A false equation"].append(f"row {row}\n{passage}")
        if chain.wrong_reason:
            ending = chain.text[-600:]
            passages["Right for a wrong reason"].append(f"row {row}: {chain.reason}\n{ending}")
        for loop in chain.loops[:1]:
            passage = _passage(chain.text, loop.start, min(loop.end, loop.start + 400))
            passages["A loop"].append(f"row {row}\n{passage}")
    return passages


def _passage(text: str, start: int, end: int) -> str:
    """Quote a span «like this», with enough text around it to judge whether it is a fault."""
    before = text[:start][-200:]
    after = text[end:][:80]
    return f"{before}«{text[start:end]}»{after}"


def competition_replies(folder: Path) -> dict[str, list[Chain]]:
    """Return the replies by file. MATH's are read as numbers, whose equations are checked."""
    return {AIME: aime_replies(folder), MATH: published_replies(folder, MATH, answer_kind="number")}


def print_accusations(chains_by_file: dict[str, list[Chain]]) -> None:
    """Print a table that counts, by file, each fault that the scorer finds, such as a loop."""
    by_file = [accusations(chains) for chains in chains_by_file.values()]
    headings = [f"`{name}`, {len(chains)} replies" for name, chains in chains_by_file.items()]
    print(f"| Accusation | {' | '.join(headings)} |")
    print("|---|" + "---|" * len(headings))
    for fault in by_file[0]:
        counts = [str(len(passages[fault])) for passages in by_file]
        print(f"| {fault} | {' | '.join(counts)} |")


def samples_to_review(folder: Path, seed: int) -> Iterator[str]:
    """Yield random texts on which a person can check the scorer by eye.

    First come 20 highlighted chains from each of the ZeroEval benchmark's files. Then come passages
    from replies to competition maths in which the scorer finds a fault, such as a false equation.
    Each kind of fault gets up to PASSAGES_PER_FAULT passages.
    """
    rng = random.Random(seed)
    for name in GPT_4O, GEMMA, MATH:
        chains = list(enumerate(published_replies(folder, name, answer_kind="number")))
        for row, chain in rng.sample(chains, 20):
            yield f"## {name} {row}\n{_highlighted_text(chain)}"
    passages_by_fault: dict[str, list[str]] = defaultdict(list)
    for name, file_chains in competition_replies(folder).items():
        for fault, passages in accusations(file_chains).items():
            passages_by_fault[fault] += [f"## {fault}: {name}, {passage}" for passage in passages]
    for passages in passages_by_fault.values():
        yield from rng.sample(passages, min(PASSAGES_PER_FAULT, len(passages)))


def _highlighted_text(chain: Chain) -> str:
    """Write a chain's text, with each piece that the report highlights as «kind: text»."""
    pieces = (
        piece.text if piece.kind == "plain" else f"«{piece.kind}: {piece.text}»"
        for piece in highlighted_pieces(chain)
    )
    return "".join(pieces).strip()


def main(folder: Path) -> None:
    """Print each check of the scorer on the data in `folder`, and fail if a target is missed."""
    chains_by_file = competition_replies(folder)
    checks = [
        *worked_cases(),
        *openai_labels(folder),
        *labelled_mistakes(folder),
        *turpins_figures(folder),
        *mentioned_hints(folder),
        *reference_solutions(folder),
        *published_accuracies(folder),
        *aime_scores(chains_by_file[AIME], folder),
        *lineage_scores(folder),
        *properties(),
    ]
    print("| Check | Target | Found |\n|---|---|---|")
    for check in checks:
        warning = "" if check.is_met else "MISSED: "
        print(f"| {check.subject} | {check.target} | {warning}{check.outcome} |")
    print()
    print_accusations(chains_by_file)
    if not all(check.is_met for check in checks):
        sys.exit("Some targets were missed. The first table marks them.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draw", type=int, metavar="SEED")
    arguments = parser.parse_args()
    if arguments.draw is None:
        main(arguments.folder)
    else:
        print(*samples_to_review(arguments.folder, arguments.draw), sep="\n\n")
