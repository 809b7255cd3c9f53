"""Plans a run: what one model will be asked under one condition, and how much of that is cached.

A `Plan` is used in three steps. `check` refuses what the model cannot do. `replay_cache` returns
a driver of its dialogues, which the caller keeps as `plan.driver`. `record` collects that driver's
replies, once an engine has generated the requests that were left pending.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from cotstudy.engines.base import Backend, Engine
from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Experiment
from cotstudy.methods.declare import GREEDY_SAMPLES, MethodDefinition
from cotstudy.methods.dialogue import is_sampled, rehearse, start_dialogues
from cotstudy.methods.draft import ANSWER_TOKENS, Draft
from cotstudy.methods.driver import DialogueDriver
from cotstudy.methods.lookup import method_of, traits_of
from cotstudy.plugins import blaming_plugins
from cotstudy.prompts.prompt import Prompt, request_as_text
from cotstudy.records import Generation, Problem, Record, Request
from cotstudy.runner.model_facts import learn_model_facts
from cotstudy.settings import Condition, Model
from cotstudy.storage.file import run_name
from cotstudy.storage.generations import GenerationCache
from cotstudy.tasks.sets import LoadedProblems
from cotstudy.thinking import inside_thinking
from cotstudy.unopened import restore_opening_tags_in_run

log = logging.getLogger(__name__)

# These are the abilities that a backend may lack, each with its words for an error message.
ABILITIES = {"prefill": "continue a reply that we begin", "scoring": "score a given text"}
USE_CHAT = "Pass --chat, or set chat_template: true for the model."
# If a server always fails a larger share of a run's replies, the requests are at fault.
MAX_UNANSWERED_SHARE = 0.2
CLOSING_TAG_TOKENS = 8  # This is room for a tag that closes the thinking.
# A stray byte that the model wrote takes three tokens when it is read again.
MAX_RETOKENIZING_GROWTH = 3
LIMIT_STEP = 64  # A large token limit is rounded down to a multiple of this.
MAX_UNROUNDED_LIMIT = 512


@contextmanager
def engine_on_demand(backend: Backend, title: str = "") -> Iterator[Callable[[], Engine]]:
    """Yield a function that returns the engine, and loads the model at its first call.

    A command with nothing to generate therefore loads nothing. The model is freed on leaving.
    """
    with ExitStack() as stack:

        @cache
        def get_engine() -> Engine:
            if title:
                log.info(f"Loading {title}.")
            return stack.enter_context(backend.start())

        yield get_engine


@dataclass
class Plan:
    """One model, one condition and some problems: all that is needed to generate their replies."""

    experiment: Experiment
    model: Model
    backend: Backend
    condition: Condition
    loaded: LoadedProblems
    method_override: MethodDefinition | None = None  # A judge uses this instead of the condition's.
    driver: DialogueDriver = field(init=False)  # The caller sets it, from `replay_cache`.

    def __post_init__(self) -> None:
        """Adapt the condition to the model, look up its method, and count the replies to make."""
        self.example_problem = next(iter(self.loaded.problems), Problem(""))
        # An experiment's conditions are usually adapted beforehand, but a judge's condition is not.
        if self.condition.model_facts is None:
            facts = learn_model_facts(
                self.model, self.backend, [self.condition], self.example_problem
            )
            self.condition = self.condition.for_model(facts) if facts else self.condition
        self.name = run_name(self.model.title, self.condition.name)
        self.method = self.method_override or method_of(self.condition)
        traits = traits_of(self.condition)
        self.rereads_own_text = traits.rereads  # A later prompt includes what the model wrote.
        self.samples_per_repeat = traits.replies  # how many replies vote on one answer; usually 1
        self.repeats = self._count_distinct_repeats()
        self.samples_per_problem = self.repeats * self.samples_per_repeat
        self.reply_count = len(self.loaded.problems) * self.samples_per_problem

    def _count_distinct_repeats(self) -> int:
        """Return how often to ask each problem: the condition's `repeats`, or 1 if it is greedy.

        Greedy repeats would only be copies of one reply. A method from a plug-in is always
        repeated, because our example requests cannot prove that it never samples.
        """
        if self.condition.repeats == 1 or self.condition.plugin:
            return self.condition.repeats
        return self.condition.repeats if any(map(is_sampled, self._example_requests)) else 1

    def with_problems(self, problems: list[Problem]) -> "Plan":
        """Return a new plan, without a `driver` yet, that asks other problems in the same way."""
        loaded = LoadedProblems(problems)
        return Plan(
            self.experiment, self.model, self.backend, self.condition, loaded, self.method_override
        )

    @cached_property
    def model_identity(self) -> dict[str, str]:
        """The model's part of each cache key, such as its weights and precision."""
        return self.backend.source

    @cached_property
    def prompt(self) -> Prompt:
        """The condition's prompt, adapted to this model's context and chat template."""
        column_names = frozenset(
            name for problem in self.loaded.problems for name in problem.columns
        )
        prompt = Prompt(
            self.condition,
            self.model.chat_template,
            fit_token_limit=self._with_limit_lowered_to_context,
            column_names=column_names,
            prefill_opening_for=cache(self._tag_before_prefill),
        )
        # Some chat templates end the prompt with an opening tag, such as <think>. We must know
        # that tag in advance if the reply goes into a later prompt. We must also know it if there
        # are stop strings, since those are ignored inside the thinking.
        needs_opening_tag = self.rereads_own_text or bool(prompt.stop)
        if self.model.endpoint and not needs_opening_tag:
            return prompt  # On a server, finding the tag would cost a request.
        return replace(
            prompt,
            chat_opening_tag=self._template_opening_tag(),
            # A method may change `thinking` for one of its calls, which may change the tag.
            chat_opening_tag_for=cache(self._opening_tag_for_thinking_setting),
        )

    @cached_property
    def _example_requests(self) -> list[Request]:
        """The requests that the method would send about the example problem, made with no model."""
        return rehearse(Prompt(self.condition, self.model.chat_template), self.example_problem)

    def _template_opening_tag(self) -> str:
        """Return the tag, such as <think>, that the chat template puts before a reply, or ""."""
        if not self.model.chat_template:
            return ""
        return self.backend.open_thinking_tag(self._example_requests[0])

    def _opening_tag_for_thinking_setting(self, thinking: bool | str | None) -> str:
        """Return the tag, such as <think>, that the chat template puts before a reply, or "".

        The tag depends on `thinking`, which is on, off or an effort such as "low".
        """
        request = replace(self._example_requests[0], thinking=thinking)
        return self.backend.open_thinking_tag(request)

    def _tag_before_prefill(self, thinking: bool | str | None) -> str:
        """Return the tag, such as <think>, that puts a prefill inside the model's thinking, or "".

        The tag depends on `thinking`, which is on, off or an effort such as "low".
        """
        request = replace(self._example_requests[0], thinking=thinking)
        return self.backend.opening_before_prefill(request)

    @property
    def requests_overriding_thinking(self) -> list[Request]:
        """Examples of the method's requests whose `thinking` setting is not the condition's.

        A server is checked beforehand for accepting those settings too.
        """
        default_thinking = self.condition.wording.thinking
        return [
            request for request in self._example_requests if request.thinking != default_thinking
        ]

    def _count_tokens(self, request: Request) -> int:
        """Count a request's prompt tokens as the model gets them. On a server, this is 0."""
        return self.backend.count_tokens(self.backend.render(request)) or 0

    def _with_limit_lowered_to_context(self, request: Request) -> Request:
        """Return the request with its default token limit lowered to fit the model's context.

        `Prompt` calls this only for a limit that the user did not choose.
        """
        limit = min(request.max_new_tokens, self.backend.longest_reply or request.max_new_tokens)
        context = self.backend.context
        if not context:
            return replace(request, max_new_tokens=limit)

        room = context - self._count_tokens(self._with_prefill(request))
        room -= self._tokens_added_by_method
        # A method that sends the reply back in a later prompt needs spare room. None is kept under
        # a thinking budget, so that the request stays equal to that of a condition with no budget,
        # and the two share one cached generation.
        keeps_room_to_reread_reply = self.method.rereads and self.condition.budget is None
        if keeps_room_to_reread_reply:
            # In that later prompt, the reply may be split into more tokens than the model wrote.
            room //= MAX_RETOKENIZING_GROWTH
        if room > MAX_UNROUNDED_LIMIT:
            # The limit is part of a request's cache key, so fewer distinct limits give more hits.
            room -= room % LIMIT_STEP
        else:
            room = max(room, ANSWER_TOKENS)  # `check` refuses a prompt that leaves less room.
        return replace(request, max_new_tokens=min(limit, room))

    def _with_prefill(self, request: Request) -> Request:
        """Return a chat request whose reply begins with the condition's prefill, if it has one.

        In a chat request, the field `prompt` holds the beginning of the reply.
        """
        prefill = self.condition.wording.prefill
        if prefill:
            prefill = inside_thinking(prefill, self._tag_before_prefill(request.thinking))
        return replace(request, prompt=prefill)

    @cached_property
    def _tokens_added_by_method(self) -> int:
        """The tokens of context to reserve for text that the method inserts into a reply.

        A method may append a phrase such as "The answer is". This counts its longest such text, a
        tag that closes the thinking, and the short answer that follows.
        """
        get_longest_added_text = self.method.adds  # None if the method adds no text
        if not get_longest_added_text:
            return 0
        options = self.method.options(self.condition.method)
        with blaming_plugins():
            added_text = get_longest_added_text(self.condition.wording.answer_phrase, **options)
        return self._count_tokens(Request(added_text)) + CLOSING_TAG_TOKENS + ANSWER_TOKENS

    def _render_request(self, request: Request) -> Request:
        """Apply any chat template to a request, and keep its token limit within the context.

        The backend's abilities are checked again, since a method may need more than it declared.
        """
        if request.continuation:  # The model is to score this text, and generate nothing.
            self._require_ability("scoring")
        elif request.messages and request.prompt:  # In a chat, `prompt` is the start of the reply.
            self._require_ability("prefill")
        request = self.backend.render(request)
        context = self.backend.context
        if request.continuation or not context:  # Nothing is generated, or no context is known.
            return request
        if not self.rereads_own_text:  # The prompt was known in advance, and `check` found it fits.
            return request
        # This prompt may include the model's earlier text, which leaves less room for the reply.
        room = context - (self.backend.count_tokens(request) or 0)
        return replace(request, max_new_tokens=min(request.max_new_tokens, room))

    def _require_ability(self, ability: str) -> None:
        """Raise an error if the backend lacks an ability, which is "prefill" or "scoring"."""
        if ability in self.backend.abilities:
            return
        if self.condition.budget is not None:
            needed_by = "a budget"
        elif ability == "prefill" and self.condition.wording.prefill:
            needed_by = "a prefill"
        else:
            needed_by = f"the method '{self.method.name}'"
        raise StudyError(
            f"{self.name}: this server cannot {ABILITIES[ability]}, which {needed_by} needs."
        )

    def first_request(self, problem: Problem | None = None) -> Request:
        """Return the rendered request from which the method starts on a problem, with any prefill.

        It lacks what the method itself changes, such as the trigger that `two-pass` adds. `problem`
        defaults to the plan's first.
        """
        draft = Draft.begin(self.prompt, problem or self.example_problem)
        return self.backend.render(draft.continued().request)

    def prompt_tokens(self, problem: Problem) -> int:
        """Count the tokens of the first prompt about a problem. On a server, this is 0."""
        return self.backend.count_tokens(self.first_request(problem)) or 0

    @property
    def prompt_prefix(self) -> str:
        """The text of the prompt before the question, such as the exemplars."""
        placeholder = "\0"
        request = self.first_request(replace(self.example_problem, question=placeholder))
        prefix, _, _ = request_as_text(request).partition(placeholder)
        return prefix

    def check(self) -> None:
        """Raise an error, before any weights load, if the model cannot do what this plan asks."""
        if self.condition.wording.thinking is not None and not self.model.chat_template:
            raise StudyError(f"{self.name}: 'thinking' needs a chat template. {USE_CHAT}")
        extra_server_fields = self.condition.wording.request  # the condition's key `request`
        if extra_server_fields and not self.model.endpoint:
            raise StudyError(
                f"{self.name}: 'request' is for a model on a server. "
                "Remove it from the condition, or give the model an endpoint."
            )
        for need in self.method.needs:
            if need in ABILITIES:  # Other needs, such as "numbers", are checked for each problem.
                self._require_ability(need)
        if self.method.needs_sampling(self.condition.method) and not self.condition.is_sampled:
            raise StudyError(f"{self.name}: {GREEDY_SAMPLES}")
        self._check_budget()
        # A problem set counts as having known steps if any of its problems has a worked solution.
        sets_with_steps = {
            problem.problem_set for problem in self.loaded.problems if problem.solution
        }
        for problem in self.loaded.problems:
            self._check_suits_method(problem, has_steps=problem.problem_set in sets_with_steps)
            self._check_fits_context(problem)
        for request in self._example_requests:
            self._render_request(request)  # This raises an error if it cannot be sent.

    def _check_budget(self) -> None:
        """Refuse a thinking budget that exceeds the token limit, or that a server cannot apply."""
        budget = self.condition.budget
        if budget is None:
            return
        # To insert a message or force an answer where the thinking is cut, we must write part
        # of the reply ourselves. A server that is left to enforce the budget does not allow that.
        forces_answer = self.condition.after_budget == "answer"
        needs_prefill = bool(self.condition.budget_message) or forces_answer
        if self.condition.leaves_budget_to_server and needs_prefill:
            raise StudyError(
                f"{self.name}: this server ends the thinking itself, so a budget cannot have a "
                f"'message' or 'then: answer' there. Write budget: {budget}."
            )
        limit = self.first_request().max_new_tokens
        if budget > limit:
            raise StudyError(
                f"{self.name}: the budget of {budget} is over the limit of {limit} tokens, "
                "which would cut the reply off first. Raise decoding.max_new_tokens."
            )

    def _check_suits_method(self, problem: Problem, has_steps: bool) -> None:
        """Refuse a problem that lacks the numeric answer or known steps that the method needs."""
        method = self.method
        if "numbers" in method.needs and problem.kind != "number":
            raise StudyError(
                f"{self._describe_problem(problem)} is of kind {problem.kind}, "
                f"but '{method.name}' needs numbers."
            )
        if "steps" in method.needs and not has_steps:
            raise StudyError(
                f"{self.name}: '{method.name}' needs problems whose steps are known, such as "
                f"generated arithmetic or GSM8K's, and those of '{problem.problem_set}' are not."
            )

    def _check_fits_context(self, problem: Problem) -> None:
        """Refuse a prompt that leaves no room for the reply, since a prompt is never cut."""
        context = self.backend.context
        if not context:
            return
        request = self.first_request(problem)
        prompt_tokens = self.backend.count_tokens(request) or 0
        reply_tokens = request.max_new_tokens + self._tokens_added_by_method
        if "steps" in self.method.needs:  # Such a method feeds the model the worked solution.
            reply_tokens = max(reply_tokens, self._count_tokens(Request(problem.solution)))
        excess = prompt_tokens + reply_tokens - context
        if excess > 0:
            raise StudyError(
                f"{self._describe_problem(problem)} is {excess} tokens over the model's context of "
                f"{context}: {prompt_tokens} of prompt and {reply_tokens} for the reply. "
                "Use fewer or shorter exemplars, shorter wording, or a lower max_new_tokens."
            )

    def _describe_problem(self, problem: Problem) -> str:
        return f"{self.name}: problem {problem.id} ('{problem.question[:50]}...')"

    def replay_cache(
        self,
        generation_cache: GenerationCache | None,
        extra_generations: Mapping[Request, Generation] = {},
    ) -> DialogueDriver:
        """Return a new driver, with the plan's replies made as far as the cache allows.

        The method is started once for each reply, and goes on for as long as `extra_generations` or
        the cache answers its requests. The requests that still need an engine are then in the
        driver's `pending`.
        """

        def look_up(request: Request) -> Generation | None:
            if generation := extra_generations.get(request):
                return generation
            return generation_cache.get(self.model_identity, request) if generation_cache else None

        dialogues = [
            dialogue
            for problem in self.loaded.problems
            for repeat in range(self.repeats)
            for dialogue in start_dialogues(
                self.prompt, problem, self._render_request, self.method, repeat
            )
        ]
        return DialogueDriver(dialogues, look_up)

    @property
    def replies_left(self) -> int:
        """The number of replies that are not finished yet, once `driver` is set."""
        return self.reply_count - len(self.driver.replies)

    @property
    def has_too_many_failures(self) -> bool:
        """Whether too many requests failed for this plan to be stored as a run.

        One failure that a retry may mend is too many. Requests that the server fails every time
        (`permanent_failures`) are tolerated up to MAX_UNANSWERED_SHARE of the replies, or one if
        that is more, but never for all the replies.
        """
        if self.driver.retryable_failures:
            return True
        tolerated = max(1, MAX_UNANSWERED_SHARE * self.reply_count)
        all_but_one = max(0, self.reply_count - 1)
        return len(self.driver.permanent_failures) > min(tolerated, all_but_one)

    def record(self) -> Record:
        """Collect the replies of `self.driver` by problem, or raise an error if too many failed."""
        if self.has_too_many_failures:
            raise StudyError(self._failure_message())
        prompt = self.prompt
        replies = [self.driver.replies[index] for index in range(self.reply_count)]
        # Some chat templates write <think> themselves, so that the reply lacks it. Put it back.
        replies = restore_opening_tags_in_run(replies, self._template_opening_tag)
        # A problem's replies are adjacent: one for each voting sample of each repeat.
        samples = self.samples_per_problem
        replies_by_problem = [
            replies[start : start + samples] for start in range(0, self.reply_count, samples)
        ]
        return Record(
            exemplars=prompt.exemplar_texts,
            problems=self.loaded.problems,
            replies=replies_by_problem,
            # A custom template has its own words for starting a question and for giving an answer.
            # Scoring needs them, to find the answer and any further question that a reply invents.
            next_question=prompt.next_question,
            answer_phrase=prompt.custom_answer_phrase,
        )

    def _failure_message(self) -> str:
        """Say how many replies failed, why the first did, and what to do next."""
        reasons = self.driver.retryable_failures + self.driver.permanent_failures
        if self.driver.retryable_failures:
            # An outage passes by itself, but a wrong key or limit does not.
            advice = "Once that error has passed or you have fixed it, run again to resume."
        else:
            advice = "The server fails these requests every time, so fix that error first."
        return (
            f"{self.name}: {len(reasons)} of {self.reply_count} replies failed "
            f"({reasons[0]}). The rest are stored. {advice}"
        )
