import pytest
from helpers import ROOT, write

from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.scaffold import create_experiment
from cotstudy.prompts.exemplars import wei2022

CHILD = "extends: baseline\n"
BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{name}: &{name} [{', '.join([f'*{before}'] * 9)}]\n"
    for before, name in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/*.yaml")), ids=lambda p: p.stem)
def test_shipped_experiments_load(path):
    assert load_experiment(path.stem).primary


def test_inheritance():
    write("sub/e.csv", "question,chain,answer\nHow many?,3 + 4 = 7. The answer is 7.,007\n")
    text = "conditions:\n  standard: null\n  no: {exemplars: e.csv, decoding: {seed: 3}}\n"
    loaded = load_experiment(write("sub/x.yaml", f"{CHILD}{text}Control: cot\n"))
    assert (list(loaded.conditions), loaded.primary, loaded.predictions) == (
        ["cot", "no"],
        ("no",),
        (),
    )
    (exemplar,), decoding = loaded.conditions["no"].exemplars, loaded.conditions["no"].decoding
    assert (exemplar.chain, exemplar.answer) == ("3 + 4 = 7.", "007")
    assert (decoding.seed, decoding.max_new_tokens, len(loaded.models)) == (3, 160, 3)


def test_derived_exemplars():
    conditions = load_experiment("exemplars").conditions
    assert conditions["neither"].exemplars == tuple(wei2022()[i] for i in (0, 2, 3, 4, 5, 7))
    assert set(conditions["shuffled"].exemplars) == set(wei2022())
    assert conditions["shuffled"].exemplars != wei2022()
    golf = conditions["cars-7-golf-6"].exemplars[6]
    assert ("58 - 23 = 35" in golf.chain, "35 - 6 = 29" in golf.chain, golf.answer) == (
        True,
        True,
        "29",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CHILD + "modles: [a]", "x.yaml: the key 'modles' is unknown. Did you mean 'models'"),
        (CHILD + "control: a\ncontrol: b", "x.yaml, line 3: the key 'control' is repeated"),
        (CHILD + "control: standrd", "x.yaml: control: .* Did you mean 'standard'"),
        (CHILD + "measure: leaks", "x.yaml: measure: .* Did you mean 'leak'"),
        ("extends: basline", "x.yaml: extends: .* Did you mean 'baseline'"),
        ("extends: x", "circular: x -> x"),
        (CHILD + "conditions: {a: {exemplars: wei2022, style: chian}}", "a.style: .*'chain'"),
        (CHILD + "conditions: {a: {exemplars: b.yaml}}", "a.exemplars: b.yaml: no such file"),
        (CHILD + "conditions: {a: {exemplars: e.yaml}}", "e.yaml, row 1: no column named answer"),
        (CHILD + "conditions: {a: {exemplars: {from: wei2022, pick: [9]}}}", "no exemplar 9"),
        (CHILD + "conditions: {a: {exemplars: {from: wei2022, replace: {1: {q: r}}}}}", "no 'q'"),
        (CHILD + "conditions: {a: {exemplars: none, method: {name: vote, samples: 3}}}", "greedy"),
        (CHILD + "conditions: {cto: null}", "no such condition to drop. Did you mean 'cot'"),
        (CHILD + "problems: [{source: arithmetic, sample: 3}]", "'sample' does not apply"),
        (CHILD + "problems: [gsm8]", "Did you mean 'gsm8k'"),
        (CHILD + "predictions: {metric: loop, condition: cot, below: std}", "predictions.1: 'std'"),
        (CHILD + "predictions: {metric: loop, condition: cot, below: 50}", "0.5 or 50%"),
        (CHILD + "problems: [{source: gsm8k, split: train}]", "'split' does not apply"),
        (CHILD + "decoding: {max_new_tokens: many}", "decoding.max_new_tokens: .* integer"),
        (CHILD + f"models: {[f'm{n}' for n in range(101)]}", "limit of 200 runs"),
        (CHILD + "models:\n\t- a", "line 3: not valid YAML"),
        ("description: nothing", "no 'models'"),
        ("", "expected keys"),
        ("a: &a [*a]", "contains itself"),
        (BOMB, "expands past the limit"),
    ],
    ids=lambda value: value[-40:],
)
def test_mistakes_name_their_place(text, message):
    write("e.yaml", "- {question: Why, chain: Because}")
    with pytest.raises(StudyError, match=message):
        load_experiment(write("x.yaml", text))


def test_only_what_is_asked_changes_the_hash():
    def spec(text):
        loaded = load_experiment(write("x.yaml", CHILD + text))
        return loaded.spec_hash(loaded.conditions["cot"])

    assert spec("") == spec("# note\r\ndescription: other\r\ndecoding: {seed: 0}")
    assert spec("") != spec("decoding: {max_new_tokens: 9}")


def test_new_writes_a_valid_experiment_and_overwrites_nothing():
    create_experiment("mine")
    assert load_experiment("mine").primary == ("mine",)
    for name in "mine", "baseline", "test", "../x":
        with pytest.raises(StudyError):
            create_experiment(name)


def test_a_prediction_names_its_measure_with_either_key():
    files = (
        f"{CHILD}predictions: {{{key}: loop, condition: cot, below: 0.5}}"
        for key in ("metric", "measure")
    )
    first, second = (load_experiment(write("x.yaml", text)).predictions for text in files)
    assert (first, first[0].metric) == (second, "loop")
