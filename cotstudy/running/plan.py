"""What one run will ask, and how much of that is already stored."""

from dataclasses import dataclass, field
from functools import cached_property

from cotstudy.engines.base import Backend
from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Experiment
from cotstudy.methods.choose import EXTRA_TOKENS, start_dialogues
from cotstudy.methods.rounds import Rounds
from cotstudy.prompts.prompt import Prompt
from cotstudy.records import Generation, Record, Request
from cotstudy.settings import Condition, Model, Options
from cotstudy.store import Store, generation_key
from cotstudy.tasks.sets import LoadedProblems


def open_backend(model: Model, options: Options) -> Backend:
    # Imported late: torch takes seconds, and a server needs none of it.
    if model.endpoint is None:
        from cotstudy.engines.cluster import ClusterBackend
        from cotstudy.engines.local.backend import LocalBackend

        kind = ClusterBackend if options.ray else LocalBackend
        return kind(model.name, model.revision, options)
    if options.ray or options.weights or options.device or options.dtype != "float32":
        flags = "--ray, --device, --dtype and --weights"
        raise StudyError(f"Model {model.title} is on a server: {flags} cannot apply to it.")
    from cotstudy.engines.server.backend import ServerBackend

    return ServerBackend(model.name, model.endpoint, model.revision)


def run_name(model: str, condition: str) -> str:
    return f"{model.rpartition('/')[2]} · {condition}"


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
        chat = self.backend.apply_chat_template if self.model.chat_template else None
        return Prompt.of(self.condition.exemplars, self.condition.style, chat)

    @cached_property
    def source(self) -> dict[str, str]:
        return self.backend.source

    @property
    def size(self) -> int:
        return len(self.loaded.problems) * self.condition.method.samples

    def check_context(self) -> None:
        """A prompt is never cut: one that leaves no room for the reply is refused."""
        context, reply = self.backend.context, self.condition.decoding.max_new_tokens
        reply += EXTRA_TOKENS.get(self.condition.method.name, 0)
        for problem in self.loaded.problems if context else ():
            tokens = self.backend.count_tokens(self.prompt.render(problem.question)) or 0
            if context and tokens + reply > context:
                raise StudyError(
                    f"{self.name}: problem {problem.id} ('{problem.question[:50]}...') is "
                    f"{tokens + reply - context} tokens over the model's context of {context}: "
                    f"{tokens} of prompt and {reply} for the reply. "
                    "Use fewer or shorter exemplars, or lower max_new_tokens."
                )

    def begin(self, store: Store | None) -> Rounds:
        """Starts every dialogue. Without a store, nothing counts as already generated."""

        def stored(request: Request) -> Generation | None:
            return store.get(generation_key(self.source, request)) if store else None

        dialogues = [
            dialogue
            for problem in self.loaded.problems
            for dialogue in start_dialogues(self.condition, self.prompt, problem.question)
        ]
        self.rounds = Rounds(dialogues, stored)
        return self.rounds

    def record(self) -> Record:
        rounds = self.rounds
        if rounds.failures:
            raise StudyError(
                f"{self.name}: {len(rounds.failures)} of {self.size} replies failed "
                f"({rounds.failures[0]}). The rest are stored: repeat the command to resume."
            )
        samples = self.condition.method.samples
        replies = [rounds.replies[index] for index in range(self.size)]
        grouped = [replies[start : start + samples] for start in range(0, self.size, samples)]
        return Record(self.prompt.exemplar_texts, self.loaded.problems, grouped)
