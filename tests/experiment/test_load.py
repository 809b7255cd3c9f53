import re
from fractions import Fraction
from itertools import combinations
from pathlib import Path

import pytest
from helpers import PENCILS, ROOT, write

from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.scaffold import create_experiment
from cotstudy.inputs.files.yamlfile import read_yaml
from cotstudy.methods.dialogue import rehearse
from cotstudy.methods.sameness import ask_the_same
from cotstudy.prompts.exemplars import wei2022
from cotstudy.prompts.prompt import Prompt, request_as_text
from cotstudy.records import Problem
from cotstudy.settings import Sweep

CHILD = "extends: baseline\n"
BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{name}: &{name} [{', '.join([f'*{before}'] * 9)}]\n"
    for before, name in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/*.yaml")), ids=lambda p: p.stem)
def test_shipped_experiments_load(path):
    experiment, written = load_experiment(path.stem), read_yaml(path)
    assert (experiment.path, bool(experiment.description)) == (path, True)
    own = [name for name, entry in written.get("conditions", {}).items() if entry]
    made = {each.sweep.name if each.sweep else name for name, each in experiment.conditions.items()}
    assert made >= set(own)
    assert len(experiment.predictions) == len(written.get("predictions", []))
    assert experiment.test_count > 0
    for first, second in combinations(experiment.conditions.values(), 2):
        assert not ask_the_same(first, second), (first.name, second.name)
    problem = Problem(PENCILS, Fraction(4), solution="So 9 - 5 = 4.")
    for condition in experiment.conditions.values():
        requests = rehearse(Prompt(condition, chat=experiment.models[0].chat_template), problem)
        prompts = [request_as_text(request) for request in requests]
        assert all(PENCILS in prompt for prompt in prompts)
        assert all(exemplar.question in prompts[0] for exemplar in condition.exemplars)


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
    assert (decoding.seed, decoding.max_new_tokens, len(loaded.models)) == (3, None, 3)


@pytest.mark.parametrize("written", ["0.03", "3%", "3 %"])
def test_a_margin_is_a_share_or_a_percentage(written):
    assert load_experiment(write("x.yaml", f"{CHILD}margin: {written}")).margin == 0.03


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
        (CHILD + "margin: 5", "x.yaml: margin: .* Five points are 0.05 or 5%"),
        ("extends: basline", "x.yaml: extends: .* Did you mean 'baseline'"),
        ("extends: x", "circular: x -> x"),
        (CHILD + "conditions: {a: {exemplars: wei2022, style: chian}}", "a.style: .*'chain'"),
        (CHILD + "conditions: {a: {exemplars: b.yaml}}", "a.exemplars: b.yaml: no such file"),
        (CHILD + "conditions: {a: {exemplars: e.yaml}}", "e.yaml, row 1: no column named answer"),
        (CHILD + "conditions: {a: {exemplars: {from: wei2022, pick: [9]}}}", "no exemplar 9"),
        (CHILD + "conditions: {a: {exemplars: {from: wei2022, replace: {1: {q: r}}}}}", "no 'q'"),
        (
            CHILD + "decoding: {temperature: 0}\n"
            "conditions: {a: {exemplars: none, method: {name: vote, samples: 3}}}",
            "greedy",
        ),
        (
            CHILD + "conditions: {a: {exemplars: none, template: 'Q: {question}'}}",
            "a.template: .*reply",
        ),
        (CHILD + "conditions: {a: {exemplars: none, sweep: {seed: 1}}}", "one key with a list"),
        (CHILD + "conditions: {a: {exemplars: none, sweep: {decoding.sed: [1]}}}", "mean 'seed'"),
        (CHILD + "conditions: {a: {exemplars: none, method: {trigger: Go}}}", "does not apply"),
        (CHILD + "conditions: {a: {exemplars: none, method: vot}}", "a.method: .*mean 'vote'"),
        (CHILD + "conditions: {a: {exemplars: none, method: vote}}", "'vote' needs 'samples'"),
        (CHILD + "conditions: {a: {exemplars: none, method: {name: vote, samples: 0}}}", "1 to"),
        (CHILD + "conditions: {a: {exemplars: none, method: {name: edit, edit: cut}}}", "edit: "),
        (CHILD + "conditions: {a: {exemplars: none, method: guided, style: dots}}", "the style"),
        (CHILD + "conditions: {cto: null}", "no such condition to drop. Did you mean 'cot'"),
        (CHILD + "problems: [{source: arithmetic, sample: 3}]", "'sample' does not apply"),
        (CHILD + "problems: [gsm8]", "Did you mean 'gsm8k'"),
        (
            CHILD + "predictions: {measure: loop, condition: cot, below: std}",
            "predictions.1: 'std'",
        ),
        (CHILD + "predictions: {measure: loop, condition: cot, below: 50}", "0.5 or 50%"),
        (CHILD + "problems: [{source: gsm8k, split: train}]", "'split' does not apply"),
        (CHILD + "decoding: {max_new_tokens: many}", "decoding.max_new_tokens: .* integer"),
        (CHILD + f"models: {[f'm{n}' for n in range(101)]}", "limit of 200 runs"),
        (CHILD + "models:\n\t- a", "line 3: not valid YAML"),
        ("conditions: {a: {exemplars: none}}", "no 'models'"),
        (CHILD + "judges: {Is Polite: {model: m, ask: q}}", "Is Polite.* lower-case letters"),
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


def test_new_writes_a_valid_experiment_and_overwrites_nothing():
    create_experiment("mine")
    assert load_experiment("mine").primary == ("mine",)
    targets = re.findall(r"^([a-z-]+):.*## ", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert "test" in targets
    for name in "mine", "baseline", "../x", *targets:
        with pytest.raises(StudyError):
            create_experiment(name)


def test_new_renames_each_copied_file_once():
    for plugin in "a.py", "data.py":
        write(f"experiments/{plugin}", "")
    write("experiments/example.yaml", "extends: baseline\nplugins: [a.py, data.py]")
    create_experiment("mine", "example")
    assert "plugins: [mine-a.py, mine-data.py]" in Path("experiments/mine.yaml").read_text()


def test_several_mappings_can_be_merged_and_the_first_wins():
    conditions = (
        "conditions:\n"
        "  brief: &brief {exemplars: none, instruction: Be brief.}\n"
        "  hard: &hard {exemplars: none, instruction: Think hard., prefill: So}\n"
        "  both: {<<: [*brief, *hard]}\n"
    )
    wording = load_experiment(write("x.yaml", CHILD + conditions)).conditions["both"].wording
    assert (wording.instruction, wording.prefill) == ("Be brief.", "So")


def test_a_sweep_becomes_ordinary_conditions():
    write(
        "experiments/parent.yaml",
        f"{CHILD}conditions:\n"
        "  shots: {exemplars: wei2022, Sweep: {Exemplars.count: [0, 8]}}\n"
        "  said: {exemplars: none, sweep: {instruction: [Be brief., Think hard.]}}\n",
    )
    loaded = load_experiment("parent")
    conditions = loaded.conditions
    assert loaded.primary == ("shots-0", "shots-8", "said-1", "said-2")
    assert (conditions["shots-0"].exemplars, conditions["said-2"].wording.instruction) == (
        (),
        "Think hard.",
    )
    assert conditions["shots-8"].sweep == Sweep("shots", "exemplars.count", "8")
    assert ask_the_same(conditions["shots-8"], conditions["cot"])
    text = "  said: null\n  shots: {exemplars: wei2022, sweep: {exemplars.count: [2]}}"
    child = load_experiment(write("x.yaml", f"extends: parent\nconditions:\n{text}"))
    assert list(child.conditions) == ["standard", "cot", "shots-2"]


def test_each_wording_is_another_run():
    keys = ["style: chain", "system: A", "instruction: A", "prefill: A", "thinking: false"]
    keys += ["template: '{question} {reply}'", "variant: more", "decoding: {stop: A}"]
    keys += ["method: two-pass", "method: {name: two-pass, trigger: A}"]
    text = "".join(f"  c{n}: {{exemplars: none, {key}}}\n" for n, key in enumerate(keys))
    loaded = load_experiment(write("x.yaml", f"{CHILD}conditions:\n{text}"))
    conditions = [loaded.conditions[name] for name in loaded.primary]
    assert len(conditions) == len(keys)
    assert not any(ask_the_same(*pair) for pair in combinations(conditions, 2))


def test_a_labelled_model_keeps_its_settings_under_its_full_name():
    models = "models: [{name: o/m, label: chatty, chat_template: true}, o/n, p/n]"
    loaded = load_experiment(write("x.yaml", CHILD + models))
    assert {loaded.model_named(name) for name in ("chatty", "o/m", "m")} == {loaded.models[0]}
    with pytest.raises(StudyError, match="Choose from: o/n, p/n"):
        loaded.model_named("n")


def test_new_from_an_example_has_its_own_plugin():
    written = create_experiment("mine", "resample")
    assert [path.name for path in written] == ["mine.yaml", "mine-first_wrong_step.py"]
    assert load_experiment("mine").measure == "fall_on_step"


def test_new_from_an_example_has_its_own_exemplar_files():
    written = create_experiment("mine", "exemplars")
    assert sorted(path.name for path in written) == [
        "mine-matched.yaml",
        "mine-varied.yaml",
        "mine.yaml",
    ]
    ours, theirs = (load_experiment(name).conditions["varied"] for name in ("mine", "exemplars"))
    assert (ours.exemplars, ours.exemplar_source) == (theirs.exemplars, "mine-varied.yaml")
    with pytest.raises(StudyError, match="Did you mean 'formats'"):
        create_experiment("other", "format")


@pytest.mark.parametrize(
    ("conditions", "setting", "is_chat"),
    [
        ("", "", True),
        ("", ", chat_template: false", False),
        ("conditions: {plain: {}}", "", True),
        ("conditions: {cot: {exemplars: wei2022}}", "", False),
    ],
)
def test_a_judge_on_a_server_chats_unless_the_experiment_is_few_shot(conditions, setting, is_chat):
    model = f"{{name: j, endpoint: 'http://server.invalid/v1'{setting}}}"
    text = f"judges: {{checks: {{model: {model}, ask: 'Does it check?'}}}}\n"
    if conditions:
        text += f"models: [o/m]\nproblems: [{{source: arithmetic}}]\n{conditions}\n"
    experiment = load_experiment(write("experiments/judged.yaml", text))
    assert experiment.judges["checks"].model.chat_template is is_chat
