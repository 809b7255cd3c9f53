"""What one run will ask, and how much of that is already stored."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

from cotstudy.chains.thinking import find_thinking
from cotstudy.chains.unopened import opened_unseen
from cotstudy.engines.base import Backend
from cotstudy.engines.identity import where_is
from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.resolved import Experiment
from cotstudy.methods.choose import abilities_needed, ask_the_same, start_dialogues, words_added
from cotstudy.methods.continuing import ANSWER_TOKENS, continued
from cotstudy.methods.rounds import Rounds
from cotstudy.prompts.exemplars import exemplar_warnings
from cotstudy.prompts.prompt import Prompt, as_text
from cotstudy.records import Generation, Problem, Record, Reply, Request
from cotstudy.runs.file import run_name
from cotstudy.settings import Condition, Model, Options, host_and_port
from cotstudy.stats.power import can_be_significant
from cotstudy.store import Store
from cotstudy.tasks.sets import LoadedProblems
from cotstudy.tasks.variants import with_variant

log = logging.getLogger(__name__)

ABILITIES = {"prefill": "continue a reply that we begin", "scoring": "score a given text"}
USE_CHAT = "Pass --chat, or set chat_template: true for the model."
CLOSING_TOKENS = 8  # for a mark that closes the thinking


def open_backend(experiment: Experiment, model: Model, options: Options) -> Backend:
    # Imported late: torch takes seconds, and a server needs none of it.
    if model.endpoint is None:
        from cotstudy.engines.cluster import ClusterBackend
        from cotstudy.engines.local.backend import LocalBackend

        kind = ClusterBackend if options.ray else LocalBackend
        return kind(where_is(model.name), model.revision, options)
    if options.ray or options.weights or options.device or options.dtype != "float32":
        flags = "--ray, --device, --dtype and --weights"
        raise StudyError(f"Model {model.title} is on a server: {flags} cannot apply to it.")
    from cotstudy.engines.server.backend import ServerBackend

    models = load_experiment(experiment.path).models  # all of them, whatever --model chose
    is_alone = len({host_and_port(each.endpoint) for each in models if each.endpoint}) == 1
    return ServerBackend(model.name, model.endpoint, model.revision, model.chat_template, is_alone)


@dataclass
class Plan:
    experiment: Experiment
    model: Model
    backend: Backend
    condition: Condition
    loaded: LoadedProblems
    rounds: Rounds = field(init=False)

    @property
    def name(self) -> str:
        return run_name(self.model.title, self.condition.name)

    @cached_property
    def prompt(self) -> Prompt:
        prompt = Prompt(self.condition, self.model.chat_template, fitted=self._fitted)
        # It costs a server a reply, so it is asked now only if that changes what is asked next.
        is_single_pass = self.condition.method.name in ("once", "vote")
        if self.model.endpoint and is_single_pass and not prompt.stop:
            return prompt
        return replace(prompt, chat_opens=self._opened_by_template())

    def _opened_by_template(self) -> str:
        if not self.model.chat_template:
            return ""
        prompt, method = Prompt(self.condition, chat=True), self.condition.method
        begun = prompt.prefill + (method.trigger if method.name == "two-pass" else "")
        return self.backend.opened_thinking(continued(prompt.request(""), begun))

    def _fitted(self, request: Request) -> Request:
        """With its limit lowered to what this model has room for."""
        limit = min(request.max_new_tokens, self.backend.longest_reply or request.max_new_tokens)
        if context := self.backend.context:
            begun = continued(request, self.condition.wording.prefill)
            tokens = self.backend.count_tokens(self.backend.render(begun)) or 0
            room = context - tokens - self._added_tokens
            if self.condition.method.name not in ("once", "vote", "guided"):
                room //= 3  # these read the reply again, and a stray byte then takes three tokens
            # Rounded, so that a store has few limits to look a request up under.
            limit = min(limit, room - room % 64 if room > 512 else max(room, ANSWER_TOKENS))
        return replace(request, max_new_tokens=limit)

    @cached_property
    def _added_tokens(self) -> int:
        """The most that the method's own words and further pass add to a reply."""
        if not (words := words_added(self.condition)):
            return 0
        return (self.backend.count_tokens(Request(words)) or 0) + CLOSING_TOKENS + ANSWER_TOKENS

    def first_request(self, question: str) -> Request:
        """As the model gets it, with any prefill."""
        return self.backend.render(continued(self.prompt.request(question), self.prompt.prefill))

    @property
    def prefix(self) -> str:
        """What comes before any question."""
        return as_text(self.first_request("\0")).rpartition("\0")[0]

    @cached_property
    def source(self) -> dict[str, str]:
        return self.backend.source

    @property
    def size(self) -> int:
        return len(self.loaded.problems) * self.condition.method.samples

    def check(self) -> None:
        """Refuses what the model cannot do, before anything loads."""
        if self.condition.wording.thinking is not None and not self.model.chat_template:
            raise StudyError(f"{self.name}: 'thinking' needs a chat template. {USE_CHAT}")
        for ability, purpose in abilities_needed(self.condition).items():
            if ability not in self.backend.abilities:
                raise StudyError(
                    f"{self.name}: this server cannot {ABILITIES[ability]}, which {purpose} needs."
                )
        if self.condition.method.name == "guided":
            known = {each.problem_set for each in self.loaded.problems if each.solution}
            if unknown := {each.problem_set for each in self.loaded.problems} - known:
                raise StudyError(
                    f"{self.name}: 'guided' needs problems whose steps are known, such as "
                    f"generated arithmetic or GSM8K's, and those of '{min(unknown)}' are not."
                )
        self.first_request("")  # the model may have no chat template
        for problem in self.loaded.problems:
            self._check_problem(problem)

    def _check_problem(self, problem: Problem) -> None:
        method, context = self.condition.method.name, self.backend.context
        about = f"{self.name}: problem {problem.id} ('{problem.question[:50]}...')"
        if method in ("calculator", "edit") and problem.kind != "number":
            raise StudyError(f"{about} is of kind {problem.kind}, but '{method}' needs numbers.")
        if not context:
            return
        # A prompt is never cut: one that leaves no room for the reply is refused.
        request = self.first_request(problem.question)
        tokens = self.backend.count_tokens(request) or 0
        reply = request.max_new_tokens + self._added_tokens
        if method == "guided":
            reply = max(reply, self.backend.count_tokens(Request(problem.solution)) or 0)
        if tokens + reply > context:
            raise StudyError(
                f"{about} is {tokens + reply - context} tokens over the model's context of "
                f"{context}: {tokens} of prompt and {reply} for the reply. "
                "Use fewer or shorter exemplars, shorter wording, or a lower max_new_tokens."
            )

    def begin(self, store: Store | None) -> Rounds:
        """Starts every dialogue. Without a store, nothing counts as already generated."""

        def stored(request: Request) -> Generation | None:
            return store.get(self.source, request) if store else None

        dialogues = [
            dialogue
            for problem in self.loaded.problems
            for dialogue in start_dialogues(self.prompt, problem)
        ]
        self.rounds = Rounds(dialogues, stored, self.backend.render)
        return self.rounds

    def record(self) -> Record:
        rounds = self.rounds
        if rounds.failures:
            raise StudyError(
                f"{self.name}: {len(rounds.failures)} of {self.size} replies failed "
                f"({rounds.failures[0]}). The rest are stored: repeat the command to resume."
            )
        samples, prompt = self.condition.method.samples, self.prompt
        replies = self._with_opened_thinking([rounds.replies[index] for index in range(self.size)])
        return Record(
            prompt.exemplar_texts,
            self.loaded.problems,
            [replies[start : start + samples] for start in range(0, self.size, samples)],
            prompt.next_question,
            prompt.own_answer_phrase,
        )

    def _with_opened_thinking(self, replies: list[Reply]) -> list[Reply]:
        """Marks the thinking that a server's template opened: unclosed, it is no answer."""
        mark = opened_unseen(reply.text for reply in replies)
        endings = [reply.segments[-1].stop_reason for reply in replies]
        ended = [r for r, why in zip(replies, endings, strict=True) if why in ("stop", "eos")]
        if not mark and "length" in endings and all(find_thinking(each.text) for each in ended):
            mark = self._opened_by_template()  # too few have ended to tell

        def lacks_mark(reply: Reply) -> bool:
            thinking = find_thinking(reply.text)
            is_refused = reply.segments[-1].stop_reason == "refusal"
            return not (is_refused or (thinking and thinking.is_opened))

        return [reply.after(mark) if lacks_mark(reply) else reply for reply in replies]


def plan_models(
    experiment: Experiment, loaded: LoadedProblems, options: Options
) -> tuple[list[list[Plan]], list[str]]:
    """Each usable model's plans, and what is wrong with the others. Loads no weights."""
    for warning in _warnings(experiment, loaded):
        log.warning(f"{experiment.path}: {warning}")
    plans, failures, conditions = [], [], experiment.conditions.values()
    variants = dict.fromkeys(each.variant for each in conditions)
    problems = {name: with_variant(loaded, name) if name else loaded for name in variants}
    for model in experiment.models:
        try:
            backend = open_backend(experiment, model, options)
            if backend.has_chat_template and not model.chat_template:
                log.warning(f"{model.title} has a chat template, and is run without it. {USE_CHAT}")
            own = [Plan(experiment, model, backend, c, problems[c.variant]) for c in conditions]
            for plan in own:
                plan.check()
            plans.append(own)
        except StudyError as error:
            failures.append(str(error))
    return plans, failures


def _warnings(experiment: Experiment, loaded: LoadedProblems) -> Iterator[str]:
    questions = [problem.question for problem in loaded.problems]
    for exemplars, name in {c.exemplars: name for name, c in experiment.conditions.items()}.items():
        yield from (
            f"conditions.{name}: {each}" for each in exemplar_warnings(exemplars, questions)
        )
    if experiment.test_count and not can_be_significant(len(questions), experiment.test_count):
        yield (
            f"with {len(questions)} problem(s) and {experiment.test_count} test(s), no outcome "
            "could reach significance. That is fine for a first look."
        )
    for first, second in combinations(experiment.conditions.values(), 2):
        if ask_the_same(first, second):
            yield f"the conditions {first.name} and {second.name} ask exactly the same thing."
