"""Describes each condition for the page: in words, as settings, and as a diff of its prompt."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from cotstudy.compare.study import Arm, Study, listed
from cotstudy.experiment.public import public_condition
from cotstudy.experiment.written import flat_settings, without_defaults
from cotstudy.methods.lookup import traits_of
from cotstudy.prompts.prompt import Prompt, request_as_text
from cotstudy.records import Problem
from cotstudy.report.wording import counted
from cotstudy.settings import Condition, Decoding

STYLES = {
    "answer": "with only the answer",
    "chain": "with a worked solution and the answer",
    "equations": "with only the equations and the answer",
    "dots": "with dots in place of the equations",
    "answer-first": "with the answer before the worked solution",
}
LONGEST_QUOTE = 120  # characters
SENTENCE_BREAK = re.compile(r"(?<=[.?!:])(?=\s)")  # after the punctuation, and before the space

Diff = list[tuple[str, str]]  # stretches of text, each after its HTML element: span, ins or del


@dataclass(frozen=True)
class ConditionDescription:
    """What the page shows of one condition. The defaults describe an imported one."""

    words: str = "Its replies were imported, so its prompt is not known."
    # Each setting has its value in this condition, and then its value in the control.
    settings: dict[str, tuple[str, str]] = field(default_factory=dict)
    # The keys are headings: "Chat messages" for chat models, and "Prompt" for the others.
    prompts: dict[str, Diff] = field(default_factory=dict)


def describe_conditions(study: Study) -> dict[str, ConditionDescription]:
    """Describe each condition that has a run in the study, by name."""
    names = dict.fromkeys(arm.condition for arm in study.arms)
    return {name: _describe_condition(study, name) for name in names}


def _describe_condition(study: Study, name: str) -> ConditionDescription:
    """Describe a condition in sentences, and set its settings and prompt beside the control's.

    If its settings are unknown, the description says only that its replies were imported.
    """
    arms = [arm for arm in study.arms if arm.condition == name and arm.run.kind != "imported"]
    if not arms or name not in study.conditions:
        return ConditionDescription()
    condition = study.conditions[name]
    # If the control's settings are unknown, as an import's are, the condition stands in for it.
    control_name = study.control if study.control in study.conditions else name
    control = study.conditions[control_name]

    prompts = {}  # One example is shown for the chat models, and one for the others.
    for arm in arms:
        is_chat = arm.run.params.get("chat_template") == "True"  # MLflow stores it as text.
        control_problem, problem = _first_problem_of_both(study, arm)
        control_prompt = _prompt_text(control, is_chat, control_problem)
        prompt = _prompt_text(condition, is_chat, problem)
        heading = "Chat messages" if is_chat else "Prompt"
        prompts[heading] = _diff_by_sentence(control_prompt, prompt)

    condition_settings = _settings_across_models(study, name)
    control_settings = _settings_across_models(study, control_name)
    settings = {
        key: (condition_settings.get(key, "none"), control_settings.get(key, "none"))
        for key in condition_settings | control_settings
    }
    return ConditionDescription(_condition_in_sentences(study, name, control), settings, prompts)


def _as_asked_of_each_model(study: Study, name: str) -> dict[str, Condition]:
    """Return a condition as each model's run stored it, by the model's short name.

    These may differ, since a model that can think has its own sampling settings. If no run stored
    the condition, the result holds only the study's definition of it, under the key "".
    """
    conditions = {
        study.short_model_names[arm.model]: arm.run.settings.condition
        for arm in study.arms
        if arm.condition == name and arm.run.settings
    }
    return conditions or {"": study.conditions[name]}


def _condition_in_sentences(study: Study, name: str, control: Condition) -> str:
    """Describe the condition called `name` in a paragraph of plain sentences.

    A sentence that holds for only some of the models begins with their names, as in "gpt2: Thinking
    is off."
    """
    conditions = _as_asked_of_each_model(study, name)
    models_by_sentence = defaultdict(list)
    for model, condition in conditions.items():
        sentences = [
            *_setting_sentences(condition, control),
            *_repeat_sentences(study, name, model),
        ]
        for sentence in sentences:
            models_by_sentence[sentence].append(model)
    return " ".join(
        sentence if len(models) == len(conditions) else f"{listed(models)}: {sentence}"
        for sentence, models in models_by_sentence.items()
    )


def _repeat_sentences(study: Study, name: str, model: str) -> Iterator[str]:
    """Say how often a model was really asked each problem under a condition, if more than once."""
    for arm in study.arms:
        if arm.condition == name and study.short_model_names[arm.model] == model:
            repeats = arm.run.params.get("repeats", "1")  # MLflow stores it as text.
            if repeats != "1":
                yield f"Each problem is asked {repeats} times."


def _settings_across_models(study: Study, name: str) -> dict[str, str]:
    """Return a condition's settings as text. Where models differ in one, it lists each value."""
    conditions = _as_asked_of_each_model(study, name)
    model_settings = [_shown_settings(condition) for condition in conditions.values()]
    keys = dict.fromkeys(key for settings in model_settings for key in settings)
    return {
        key: " or ".join(dict.fromkeys(settings.get(key, "none") for settings in model_settings))
        for key in keys
    }


def _first_problem_of_both(study: Study, arm: Arm) -> tuple[Problem, Problem]:
    """Return the control's first problem, and that problem as this arm was asked it.

    The two differ if the arm's condition adds a hint or rewords the problem. If the arm was not
    asked that problem, both are the control's.
    """
    control_arm = study.control_of(arm) or arm
    control_problem = control_arm.results[0].problem
    for result in arm.results:
        if result.problem.id == control_problem.id:
            return control_problem, result.problem
    return control_problem, control_problem


def _setting_sentences(condition: Condition, control: Condition) -> list[str]:
    """Describe a condition's settings in plain sentences."""
    return [
        *_exemplar_sentences(condition, control),
        *_wording_sentences(condition),
        *_thinking_sentences(condition),
        *_asking_sentences(condition),
    ]


def _exemplar_sentences(condition: Condition, control: Condition) -> Iterator[str]:
    """Say how many exemplars a condition has, and how they differ from the control's."""
    if not condition.exemplars:
        yield "No exemplars."
        return
    style = STYLES.get(condition.style, f"in the style {condition.style}")
    yield f"{counted(len(condition.exemplars), 'exemplar')} {style}."
    if control.exemplars and condition.exemplars != control.exemplars:
        yield _compare_exemplars(condition, control)


def _wording_sentences(condition: Condition) -> Iterator[str]:
    """Quote the texts that a condition adds to the prompt."""
    wording = condition.wording
    if wording.system:
        yield f"The system prompt is {_quote_to_end_sentence(wording.system)}"
    if wording.instruction:
        yield f"The question is followed by {_quote_to_end_sentence(wording.instruction)}"
    if wording.prefill:
        yield f"The reply is made to begin {_quote_to_end_sentence(wording.prefill)}"
    if phrase := Prompt(condition).custom_answer_phrase:
        yield f"The answer is stated as “{phrase.replace('{answer}', '…')}”."


def _quote_to_end_sentence(text: str) -> str:
    """Quote the start of a text at the end of a sentence, with a full stop if it has none."""
    excerpt = textwrap.shorten(text, LONGEST_QUOTE, placeholder="…")
    full_stop = "" if excerpt.endswith((".", "?", "!")) else "."
    return f"“{excerpt}”{full_stop}"


def _thinking_sentences(condition: Condition) -> Iterator[str]:
    """Say whether a condition sets the model's thinking, and what its budget is."""
    thinking = condition.wording.thinking
    if isinstance(thinking, str):
        yield f"It thinks with {thinking} effort."
    elif thinking is not None:
        yield f"Thinking is {'on' if thinking else 'off'}."
    if condition.budget is not None:
        yield from _budget_sentences(condition, condition.budget)


def _budget_sentences(condition: Condition, budget: int) -> Iterator[str]:
    """Say what happens when a reply reaches `budget`, a limit on its tokens of reasoning.

    The limit applies to the thinking, or to the chain if the model does not think. Unless the
    server enforces it, we cut the text there ourselves. The model is then either forced to answer
    at once, or has its thinking block closed and writes a normal reply.
    """
    tokens = counted(budget, "token")
    when = f"after {tokens}" if budget else "at once"
    if condition.leaves_budget_to_server:
        yield f"The server limits its thinking to {tokens}, so no other budget shares its chain."
    elif condition.after_budget == "answer":
        yield f"It is made to answer {when}."
    elif condition.expects_thinking:
        yield f"Its thinking is closed {when}, and it then replies freely."
    else:  # The model is not known to write a thinking block.
        yield f"It is made to answer {when}, unless it has thinking to close."
    if condition.budget_message:
        yield f"The cut is followed by {_quote_to_end_sentence(condition.budget_message)}"


def _asking_sentences(condition: Condition) -> Iterator[str]:
    """Say how a condition changes each problem, which method asks it, and how it is sampled.

    `sampled_by` says whose sampling settings are used if the user set none: those of the model's
    publisher, or of its server.
    """
    if condition.hint:
        yield f"Each question ends on “{condition.hint.say}”, with a wrong answer as the hint."
    if condition.variant:
        yield f"The variant “{condition.variant}” rewrites each problem to which it applies."
    if method_description := traits_of(condition).description:
        yield method_description
    elif condition.plugin:  # The method is the user's own, and has no description.
        yield f"It is asked by the method “{condition.method.name}”."
    elif condition.decoding.temperature and not condition.sampled_by:
        yield f"The reply is sampled, with seed {condition.decoding.seed}."
    if condition.sampled_by == "publisher":
        temperature = condition.decoding.temperature
        yield f"It is sampled as its publisher advises, at temperature {temperature:g}."
    elif condition.sampled_by == "server":
        yield "It is sampled by its server's defaults."


def _compare_exemplars(condition: Condition, control: Condition) -> str:
    """Describe a condition's exemplars as a change to the control's, or say where they are from."""
    # Exemplars are referred to by their number in the control.
    number_of = {exemplar: number for number, exemplar in enumerate(control.exemplars, start=1)}
    shared = [number_of[exemplar] for exemplar in condition.exemplars if exemplar in number_of]
    missing = [number for number in number_of.values() if number not in shared]
    are_all_from_control = len(shared) == len(condition.exemplars)
    if are_all_from_control:
        is_in_order = shared == sorted(shared)
        is_shorter_to_list_missing = 0 < len(missing) < len(shared)
        if is_in_order and is_shorter_to_list_missing:
            return f"They are those of {control.name} without {_list_numbers(missing)}."
        order = "" if is_in_order else ", in that order"
        return f"It takes {_list_numbers(shared)} from {control.name}{order}."
    # As many exemplars as the control has, but some of them replaced by others.
    if shared and missing and len(condition.exemplars) == len(control.exemplars):
        return f"They are those of {control.name}, with {_list_numbers(missing)} changed."
    return f"They come from {condition.exemplar_source}."


def _list_numbers(numbers: list[int]) -> str:
    """Return words such as "exemplar 3" or "exemplars 1 and 4"."""
    noun = "exemplars" if len(numbers) > 1 else "exemplar"
    return f"{noun} {listed(map(str, numbers))}"


def _shown_settings(condition: Condition) -> dict[str, str]:
    """Return a condition's settings as text, without the decoding defaults that seldom matter."""
    settings = flat_settings(public_condition(condition))
    count = len(condition.exemplars)
    settings["exemplars"] = f"{count} from {condition.exemplar_source}" if count else "none"
    settings["max_new_tokens"] = condition.decoding.max_new_tokens or "default"
    settings |= {f"method.{key}": value for key, value in condition.method.options.items()}
    changed_keys = without_defaults(condition.decoding).keys()
    always_shown_keys = {"max_new_tokens", "temperature"}
    hidden_keys = Decoding.model_fields.keys() - changed_keys - always_shown_keys
    return {
        key: str(value)
        for key, value in settings.items()
        if key not in hidden_keys and value is not None
    }


def _prompt_text(condition: Condition, is_chat: bool, problem: Problem) -> str:
    """Return all that a condition sends for a problem, with any prefill, as one text."""
    prompt = Prompt(condition, is_chat)
    request = prompt.request(problem.question, problem.columns, earlier_turns=problem.messages)
    return request_as_text(request) + prompt.prefill_for(problem.columns)


def _diff_by_sentence(old_text: str, new_text: str) -> Diff:
    """Diff two texts by whole sentences, since even unrelated texts share many words.

    Each part of the result is an HTML element's name and its text: "span" for unchanged text, "del"
    for removed text and "ins" for added text.
    """
    old_sentences = SENTENCE_BREAK.split(old_text)
    new_sentences = SENTENCE_BREAK.split(new_text)
    matcher = SequenceMatcher(None, old_sentences, new_sentences)
    diff: Diff = []
    for change, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        old_part = "".join(old_sentences[old_start:old_end])
        new_part = "".join(new_sentences[new_start:new_end])
        if change == "equal":
            diff.append(("span", new_part))
        else:
            diff += [("del", old_part), ("ins", new_part)]
    return [(element, text) for element, text in diff if text]
