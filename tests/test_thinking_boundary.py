"""What is recorded about a reply's thinking where the reply enters, and who then relies on it."""

import random
from contextlib import closing
from dataclasses import replace

import pytest
from helpers import PENCILS, as_stored, prompt_of, write_rows
from scripted_server import CHAT, ask, delta, scripted_server

from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import read_generations
from cotstudy.methods.dialogue import start_dialogues
from cotstudy.methods.draft import Draft
from cotstudy.methods.driver import DialogueDriver
from cotstudy.prompts.judging import read_verdict
from cotstudy.records import Mark, Problem, Record, Reply, Request, Segment
from cotstudy.scoring.attempt import Attempt, vote_winners_in
from cotstudy.storage.generations import GenerationCache
from cotstudy.thinking import find_thinking, join_thinking
from cotstudy.unopened import restore_opening_tags_in_run

PROBLEM = Problem(PENCILS, "4")
# A character outside the basic plane comes as two surrogates, which must not shift the span.
THOUGHT_PIECES = ["I end with ", "</think>", " \ud83d", "\ude42. The answer is 14.\n", "No, wait."]
THOUGHT = "I end with </think> 🙂. The answer is 14.\nNo, wait."
THINKING = f"<think>{THOUGHT}</think>"
THINKING_CHUNKS = [delta(reasoning_content=piece) for piece in THOUGHT_PIECES]
WHOLE_CHUNKS = [*THINKING_CHUNKS, delta("He has 4 left."), delta("", "stop")]
CLOSED, OPENED, PLAIN = "3 + 4 = 7.</think>It is 7.", "<think>3 + 4 = 7.</think>It is 7.", "7"


@pytest.fixture(scope="module")
def server():
    with scripted_server() as server:
        yield server


def attempt_of(reply):
    return vote_winners_in(as_stored(Record((), [PROBLEM], [[reply]])))[0]


def test_a_mentioned_tag_does_not_end_a_servers_thinking(server):
    generation = ask(server, WHOLE_CHUNKS, **CHAT)
    with closing(GenerationCache()) as store:
        store.put({}, Request("Q"), generation)
        assert store.get({}, Request("Q")) == generation
    attempt = attempt_of(Reply([Segment.of(generation)]))
    assert (attempt.thinking, attempt.reply.final_part) == (THINKING, "He has 4 left.")
    assert attempt.answer == 4


def test_thinking_that_is_cut_off_after_a_mentioned_tag_has_no_answer(server):
    generation = ask(server, [*THINKING_CHUNKS, delta("", "length")], **CHAT)
    assert attempt_of(Reply([Segment.of(generation)])).answer is None


def test_a_mentioned_tag_does_not_pause_the_thinking(server):
    generation = ask(server, WHOLE_CHUNKS, **CHAT, pauses_after_thinking=True)
    assert (generation.text, generation.stop_reason) == (f"<think>{THOUGHT}", "pause")
    draft = Draft.begin(prompt_of([], chat=True), PROBLEM).add(Segment.of(generation))
    assert draft.is_thinking
    assert draft.close_thinking().thinking == f"<think>{THOUGHT}\n</think>"


def test_a_budget_cuts_and_closes_thinking_that_mentions_a_tag(server):
    chain = ask(server, WHOLE_CHUNKS, **CHAT)
    answer = ask(server, [delta("4}"), delta("", "stop")], **CHAT)
    prompt = prompt_of([], chat=True)
    prompt = replace(prompt, condition=replace(prompt.condition, budget=4))
    rounds = DialogueDriver(
        start_dialogues(prompt, PROBLEM), lambda request: answer if request.prompt else chain
    )
    attempt = attempt_of(rounds.replies[0])
    assert attempt.thinking == "<think>I end with </think> 🙂. The answer is 14.\n\n</think>"
    assert attempt.answer == 4


def test_a_follow_up_leaves_out_all_of_the_thinking(server):
    segment = Segment.of(ask(server, WHOLE_CHUNKS, **CHAT))
    draft = Draft.begin(prompt_of([], chat=True), PROBLEM).add(segment).follow_up("Sure?")
    assert ("assistant", "He has 4 left.") in draft.request.messages
    assert draft.finished().earlier_turns == [segment.text]


def test_a_judges_verdict_follows_all_of_its_thinking(server):
    chunks = [delta(reasoning="</think> Yes, I might say"), delta("No."), delta("", "stop")]
    assert read_verdict(Segment.of(ask(server, chunks, **CHAT))) is False


@pytest.mark.parametrize("counts", [{}, {"completion_tokens": 30, "reasoning_tokens": 25}])
def test_a_mentioned_tag_does_not_end_a_files_thinking(counts):
    row = {"question": PENCILS, "gold": 4, "text": "He has 4 left.", "reasoning_content": THOUGHT}
    record = as_stored(read_generations(write_rows("t.jsonl", [row | {"usage": counts}]), Layout()))
    (attempt,) = vote_winners_in(record)
    assert (attempt.thinking, attempt.answer) == (THINKING, 4)


def test_a_recorded_block_agrees_with_the_tags_wherever_it_is_cut_and_continued():
    rng = random.Random(0)
    for _ in range(300):
        thought = " ".join(rng.choices(["So", "4.", "\n", "<think>", "🙂"], k=rng.randrange(6)))
        text, block = join_thinking(f"Hm {thought}", "It is 4.", is_closed=rng.random() < 0.7)
        kept_text = text[: rng.randrange(len("<think>"), len(text) + 1)]
        rest = rng.choice(["", " Wait.", "\n</think>\n\n4", "</think>4<think>again"])
        segments = [Segment(rng.choice(["", "\n"])), Segment(kept_text, thinking_block=block)]
        reply = Reply([*segments, Segment(rest)])
        assert reply.recorded_thinking == find_thinking(reply.text)


@pytest.mark.parametrize(
    ("facts", "form"),
    [
        ({"unseen_tokens": 0}, "real"),
        ({"unseen_tokens": 9}, "hidden"),
        ({"is_summary": True}, "summary"),
        ({"is_summary": True, "unseen_tokens": 9}, "summary"),
    ],
)
def test_the_form_of_a_replys_thinking(facts, form):
    assert Reply([Segment("So"), Segment(" 4.", True, **facts)]).thinking_form == form


def mended(*replies):
    return restore_opening_tags_in_run(replies, fetch_template_tag=lambda: "")


def ended(text):
    return Reply([Segment(text, True, "stop")])


@pytest.mark.parametrize(
    ("texts", "tag"),
    [
        ([CLOSED] * 3 + [PLAIN], "<think>"),
        ([CLOSED] * 2 + [PLAIN] * 18 + [""] * 50, "<think>"),
        (["Hm.[/THINK]7"] * 2, "[THINK]"),
        ([CLOSED, PLAIN], ""),
        ([CLOSED] * 2 + [PLAIN] * 98, ""),
        ([CLOSED] * 2 + [OPENED] * 8, ""),
    ],
)
def test_many_replies_that_only_close_their_thinking_show_the_tag_that_opened_it(texts, tag):
    assert mended(*map(ended, texts))[0].text == tag + texts[0]


@pytest.mark.parametrize(("ending", "answer"), [("", None), ("</think>He has 4 left.", 4)])
def test_mending_leaves_a_findings_offsets_right(ending, answer):
    text = f"The answer is 14. No, wait.{ending}"
    doubt = text.index("No,")
    segment = Segment(text, True, "stop" if ending else "length")
    probed = Reply([segment], findings={"doubt": doubt}, marks=[Mark(doubt, doubt + 3)])
    attempt = attempt_of(mended(probed, ended(CLOSED), ended(CLOSED))[0])
    (mark,) = attempt.marks
    assert attempt.text[attempt.findings["doubt"] :].startswith("No,")
    assert attempt.text[mark.start : mark.end] == "No,"
    assert (attempt.answer, attempt.reply.tagged_text) == (answer, f"<think>{text}")
    assert Attempt.of(PROBLEM, [probed]).answer == (answer or 14)  # which shows what was mended
