"""Opens a model's backend, with the settings that the flags and the store call for."""

from cotstudy.addresses import host_and_port
from cotstudy.engines.base import Backend
from cotstudy.engines.server.meter import Meter
from cotstudy.engines.settings import EngineSettings, SettingNames
from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.resolved import Experiment
from cotstudy.reader import find_loops
from cotstudy.settings import Model, Options
from cotstudy.storage.local_models import model_folder_or_hub_id, pinned_fingerprints

# An engine knows nothing of the command line, so it is told what to call each setting in errors.
FLAG_NAMES = SettingNames(
    device="--device",
    dtype="--dtype",
    weights="--weights",
    memory="--memory",
    ray="--ray",
    trust_remote_code="--trust-remote-code",
)


def open_backend(experiment: Experiment, model: Model, options: Options) -> Backend:
    """Return the model's backend: local, on a Ray cluster or on a server. No weights are loaded."""
    if model.endpoint is None:
        return _local_backend(model, options)
    return _server_backend(experiment, model, model.endpoint, options)


def engine_settings(options: Options) -> EngineSettings:
    """Translate the command's flags into the settings of a local engine."""
    return EngineSettings(
        engine=options.engine,
        device=options.device,
        dtype=options.dtype,
        weights=options.weights,
        memory=options.memory,
        ray=options.ray,
        trust_remote_code=options.trust_remote_code,
        # A fingerprint is a hash of a local model's files, and part of each cache key. A pinned
        # one is the hash that an older release computed, so that its cached replies stay usable.
        pinned_fingerprints=pinned_fingerprints(),
        find_loops=find_loops,  # With this, the engine can give up on a reply that repeats itself.
        names=FLAG_NAMES,  # Its errors call each setting by its flag, such as --device.
    )


def _local_backend(model: Model, options: Options) -> Backend:
    # These are imported late, because torch takes seconds and a server needs none of it.
    from cotstudy.engines.cluster import ClusterBackend
    from cotstudy.engines.local.backend import LocalBackend

    backend_class = ClusterBackend if options.ray else LocalBackend
    return backend_class(
        model_folder_or_hub_id(model.name), model.revision, engine_settings(options)
    )


def _server_backend(
    experiment: Experiment, model: Model, endpoint: str, options: Options
) -> Backend:
    """Return the backend of a model on a server, after checking that the flags suit it."""
    has_dtype_flag = options.dtype != Options.dtype  # It differs from the default.
    if options.ray or options.weights or options.device or has_dtype_flag:
        flags = "--ray, --device, --dtype and --weights"
        raise StudyError(
            f"Model {model.title} is on a server: {flags} cannot apply to it. "
            "Leave them out, or select only local models with --model."
        )
    from cotstudy.engines.server.backend import ServerBackend

    # An API key that names no host is sent only if the experiment has a single server. So count
    # the servers in the whole file, including those that --model leaves out.
    whole_experiment = load_experiment(experiment.path)
    judge_models = [judge.model for judge in whole_experiment.judges.values()]
    if options.spending:
        _check_prices([model, *judge_models])
    all_models = [*whole_experiment.models, *judge_models]
    servers = {host_and_port(other.endpoint) for other in all_models if other.endpoint}
    return ServerBackend(
        model.name,
        endpoint,
        model.revision,
        chat=model.chat_template,
        is_only_server=len(servers) == 1,
        meter=Meter(model.price, options.spending),
        api=model.api,
        concurrency=model.concurrency,
    )


def _check_prices(models: list[Model]) -> None:
    """Refuse `--max-cost` if a model on a server has no price."""
    for model in models:
        if model.endpoint and not model.price:
            raise StudyError(
                f"--max-cost needs the price of {model.title}. Give the model a price for a "
                "million tokens, such as price: {input: 1.1, output: 4.4}, or 0 for both."
            )
