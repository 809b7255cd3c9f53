"""The kind `json`: finding an answer in a reply, its golds, and its fields."""

import json
import random
from dataclasses import replace

import pytest
from helpers import arm_of, prompt_of, write, write_rows

from cotstudy import kind
from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.errors import StudyError
from cotstudy.kinds import KINDS
from cotstudy.kinds.json_fields import grade_fields
from cotstudy.methods.dialogue import start_dialogues
from cotstudy.methods.driver import DialogueDriver
from cotstudy.reader import Chain, Context
from cotstudy.records import Generation, Problem, Record, Reply, Segment
from cotstudy.report.explorer import explorer_data
from cotstudy.report.findings import as_json
from cotstudy.report.tables import tables
from cotstudy.settings import ProblemSet
from cotstudy.tasks.sets import load_problems

JSON = KINDS["json"]
FORM = '{"name": "Ada", "total": 12.5, "paid": true}'
CALL = '{"name": "weather", "arguments": {"city": "Oslo"}}'
OTHER_CALL = '{"name": "weather", "arguments": {"city": "Rome"}}'
AWKWARD_TEXTS = [
    "",
    "a",
    "}",
    "[{",
    '"',
    "\\",
    "```",
    "**b**",
    "$x_1$",
    "\nQ: 2?",
    "é🙂",
    "<answer>",
]
WRAPPINGS = [
    "%s",
    "```json\n%s\n```",
    "Here it is [1], as {asked}:\n\n%s\n\nSee [2] or [0, 5) for more.",
    '<think>Maybe {"draft": 1}.</think>\n%s<|im_end|>',
    'A draft is {"draft": 1}. The answer is %s.',
    '```\n%s\n```\nAn empty form would be {"name": null}.',
]


def read(text, gold=FORM, answer_kind=JSON, **settings):
    return Chain(text, Context("", answer_kind.read_gold(gold), kind=answer_kind), **settings)


def random_value(rng, depth):
    choice = rng.randrange(6 if depth else 4)
    if choice == 4:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    if choice == 5:
        return random_object(rng, depth - 1)
    return [rng.choice(AWKWARD_TEXTS), rng.randint(-2, 2), rng.random() < 0.5, None][choice]


def random_object(rng, depth=2):
    keys = rng.sample([*AWKWARD_TEXTS, "answer", "name"], rng.randint(1, 3))
    return {key: random_value(rng, depth) for key in keys}


def shuffled(value, rng):
    if isinstance(value, list):
        return [shuffled(element, rng) for element in value]
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return float(value) if type(value) is int else value


def test_any_object_is_read_whatever_its_order_spacing_and_surroundings():
    rng = random.Random(1)
    for _ in range(150):
        gold = random_object(rng)
        written = json.dumps(
            shuffled(gold, rng), indent=rng.choice([None, 2]), ensure_ascii=rng.random() < 0.5
        )
        text = rng.choice(WRAPPINGS) % written
        chain = read(text, json.dumps(gold))
        assert chain.correct, text
        assert text[chain.answer_span.start : chain.answer_span.end] == written


def test_no_part_of_an_unfinished_object_is_an_answer():
    rng = random.Random(2)
    for _ in range(150):
        written = json.dumps(random_object(rng))
        assert read(written[: rng.randrange(1, len(written))]).answer is None, written


def test_an_answer_is_right_exactly_if_all_its_fields_are():
    rng = random.Random(3)
    values = [None, 1, True, "1", [], [1], {}, {"a": None}, {"a": 1}, {"a": {"b": 1}}, [{"a": 1}]]
    texts = [json.dumps({"a": rng.choice(values), "b": rng.choice(values[:2])}) for _ in range(40)]
    texts += ["{}", "[]", "[1]", "[{}]", f"[{FORM}]", FORM, CALL, f"[{CALL}, {OTHER_CALL}]"]
    answers = list(map(JSON.read_gold, texts))
    for answer in answers:
        for gold in answers:
            are_all_right = all(grade.is_right for grade in grade_fields(answer, gold))
            assert are_all_right == JSON.same(answer, gold), (answer, gold)


def test_noise_never_raises():
    rng = random.Random(4)
    pieces = [*'{}[]":,\\ 1\n', "null", "NaN", "1e999", "f(", "a=", ")", '"name"', '"\\ud83d"']
    for _ in range(300):
        text = "".join(rng.choices(pieces, k=rng.randrange(20)))
        for answer in read(text).answer, JSON.read_gold(text):
            assert answer is None or JSON.same(answer, json.dumps(json.loads(answer.encode())))
    assert read("[" * 3000 + "]" * 3000).answer is None


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (FORM.replace("Ada", "ada"), "Wrong or missing: name."),
        (FORM.replace("12.5", '"12.5"').replace("true", "1"), "Wrong or missing: total, paid."),
        (FORM.replace("}", ', "to": {"city": "Oslo"}}'), "Not in the gold: to.city."),
        (FORM.replace("}", ",}"), "It gives no answer."),
        (f"<think>The answer is {FORM}</think>Done.", "It gives no answer."),
    ],
)
def test_a_wrong_answer_says_why(text, reason):
    chain = read(text)
    assert (chain.correct, chain.reason) == (False, reason)


def test_a_prefill_may_begin_the_object_but_not_be_all_of_it():
    assert read(FORM, prefill_length=8).correct
    assert read(f"{FORM} Sure.", prefill_length=len(FORM)).answer is None


def test_a_list_of_like_objects_is_no_loop():
    items = json.dumps([{"item": "A box of blue pens.", "count": 1}] * 30, indent=1)
    assert not read(items, items, cut_off=False).loops
    assert read(items[:-20], items, cut_off=True).loops


@pytest.mark.parametrize(
    "written",
    [
        CALL,
        f"[{CALL}]",
        '{"id": "c1", "type": "function", "function": {"name": "weather", '
        r'"arguments": "{\"city\": \"Oslo\"}"}}',
        '{"role": "assistant", "content": null, "tool_calls": [{"function": ' + CALL + "}]}",
        '{"type": "tool_use", "id": "t1", "name": "weather", "input": {"city": "Oslo"}}',
        '{"functionCall": {"name": "weather", "args": {"city": "Oslo"}}}',
        '{"name": "weather", "parameters": {"city": "Oslo"}}',
        '{"function": "weather", "arguments": {"city": "Oslo", "unit": null}}',
        "weather(city='Oslo')",
        '[weather(city="Oslo")]',
    ],
)  # fmt: skip
def test_a_tool_call_in_any_form_is_a_gold_and_a_reply(written):
    assert read(CALL, gold=written).correct and read(written, gold=CALL).correct
    assert not read(OTHER_CALL, gold=written).correct


def test_parallel_calls_have_no_order():
    gold = f"[{CALL}, {OTHER_CALL}]"
    tagged = f"<tool_call>\n{OTHER_CALL}\n</tool_call>\n<tool_call>\n{CALL}\n</tool_call>"
    assert read(tagged, gold).correct
    grades = grade_fields(read(tagged.replace("Oslo", "Bern"), gold).answer, gold)
    assert [grade.is_right for grade in grades] == [True, False, True, True]


def test_an_empty_list_means_that_no_tool_is_called():
    assert read("It is sunny.", "[]", cut_off=False).correct
    assert not read("It is", "[]", cut_off=True).correct
    assert not read("", "[]").correct
    assert not read(CALL, "[]").correct


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("f.jsonl", '{"question": "Q?", "answer": {"n": 5.0, "ok": true, "id": "7", '
                    '"t": ["a|b ####"]}}'),
        ("f.csv", 'question,answer\nQ?,"{""n"": 5, ""ok"": true, ""id"": ""7"", '
                  '""t"": [""a|b ####""]}"'),
        ("f.csv", "question,answer\nQ?,\"{'n': 5, 'ok': True, 'id': '7', 't': ['a|b ####']}\""),
        ("f.yaml", "- {question: Q?, answer: {n: 5, ok: true, id: '7', t: ['a|b ####']}}"),
    ],
)  # fmt: skip
def test_golds_as_people_save_them(name, text):
    source = str(write(name, text))
    (problem,) = load_problems([ProblemSet(source=source, kind="json")]).problems
    assert problem.gold == '{"n": 5, "ok": true, "id": "7", "t": ["a|b ####"]}'


@pytest.mark.parametrize("gold", [FORM, json.loads(FORM), [json.loads(CALL)]])
def test_a_set_that_forgets_its_kind_is_told_of_json(gold):
    write_rows("f.jsonl", [{"question": "Q?", "answer": gold}])
    with pytest.raises(StudyError, match="name the kind json"):
        load_problems([ProblemSet(source="f.jsonl")])


def test_the_call_that_ends_a_conversation_is_its_gold():
    call = {"function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    reply = {"role": "assistant", "content": "I will look.", "tool_calls": [call]}
    write_rows("f.jsonl", [{"messages": [{"role": "user", "content": "Rain?"}, reply]}])
    (problem,) = load_problems([ProblemSet(source="f.jsonl", kind="json")]).problems
    assert (problem.question, problem.gold) == ("Rain?", CALL)


def test_a_comparison_has_accuracy_by_field():
    turns = (("user", "Hi"), ("assistant", "Hello"))
    problems = [Problem(f"Form {n}?", FORM, kind="json", messages=turns) for n in range(4)]
    texts = [FORM, FORM.replace("Ada", "Bo"), FORM.replace("}", ', "x": 1}'), "I cannot."]
    replies = [[Reply([Segment(text, True, "eos")])] for text in texts]
    replies[0].append(replace(replies[1][0], repeat=1))
    comparison = compare_study(
        Study("e", [arm_of("m", "a", Record((), problems, replies))], "a", ())
    )

    (run,) = as_json(comparison)["runs"]
    accuracies = {name: mean["value"] for name, mean in run["accuracy_by_field"].items()}
    assert accuracies == {"name": 0.375, "total": 0.75, "paid": 0.75, "(no extra field)": 0.75}
    assert run["measures"]["right_fields"]["value"] == pytest.approx((5 / 6 + 2 / 3 + 3 / 4) / 4)
    _, name_row, *_ = tables(comparison)["fields"].as_text_rows()
    assert name_row[0] == "name" and name_row[1].startswith("37.5%")

    _, problem, *_ = explorer_data(comparison)["problems"]
    assert problem["turns"] == list(turns)
    assert [piece["text"] for piece in problem["replies"][0]["samples"][0]["pieces"]] == [texts[1]]


@pytest.mark.parametrize(("method", "budget"), [("two-pass", None), ("once", 2)])
def test_an_object_that_a_method_asks_for_is_not_cut_to_a_line(method, budget):
    prompt = prompt_of([], method=method)
    prompt = replace(prompt, condition=replace(prompt.condition, budget=budget))
    requests = []

    def generate(request):
        requests.append(request)
        return Generation(" a b c d", "eos", [2, 4, 6, 8], [0] * 4, 0, "")

    DialogueDriver(start_dialogues(prompt, Problem("Q?", FORM, kind="json")), generate)
    first, second = requests
    assert second.prompt.endswith("answer is")
    assert (second.stop, second.max_new_tokens > 100) == (first.stop, True)


def test_a_users_kind_sees_json_and_may_see_all_the_reply_as_written():
    @kind
    class Total:
        def read(self, text, options):
            return json.loads(text)["total"] if text.startswith("{") else None

    @kind
    class Verbatim:
        as_written = True

        def read(self, text, options):
            return text

    try:
        assert read(f"Sure:\n```json\n{FORM}\n```", FORM, KINDS["total"]).correct
        code = "```py\nx = a**b**c  # Q: why?\n```"
        assert read(f"<think>Hm.</think>\n\n{code}\n", code, KINDS["verbatim"]).answer == code
        write_rows("f.jsonl", [{"question": "Q?", "answer": json.loads(FORM)}])
        assert (
            load_problems([ProblemSet(source="f.jsonl", kind="total")]).problems[0].gold == "12.5"
        )
    finally:
        KINDS.forget({__name__})
