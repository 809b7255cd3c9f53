"""Spreads requests over Ray workers. They need no shared disk, and only the driver stores.

The *driver* is Ray's word for this process. It is not the `DialogueDriver` of `methods/`.
"""

import logging
import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from cotstudy.engines.base import Engine, Outcome, ResourceNeeds
from cotstudy.engines.local.backend import LocalBackend
from cotstudy.engines.local.checkpoint import SMALL_FILES, WEIGHT_FILES, Checkpoint
from cotstudy.engines.local.machine import memory_allowed, memory_in_use
from cotstudy.engines.local.memory_plan import Workload
from cotstudy.engines.settings import EngineSettings
from cotstudy.errors import StudyError
from cotstudy.records import Request

CHUNK = 64  # requests per task: enough to batch well, and the most that a dead worker loses
RETRIES = 3
LOCAL_WORKERS = 2


def import_ray() -> Any:
    """Import the optional Ray package, with its usage reports turned off by default."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    return ray


class ClusterBackend(LocalBackend):
    """A local model that runs on Ray workers. This process never loads the model itself."""

    def prepare(self, requests: Sequence[Request]) -> ResourceNeeds:
        """Check that Ray is installed, and record the workload for the workers' memory plans."""
        try:
            import_ray()
        except ImportError as error:
            raise StudyError(
                f"{self.settings.names.ray} needs the optional extra: pip install -e '.[ray]'"
            ) from error
        self._set_workload(requests)
        return ResourceNeeds()  # each worker checks and downloads for itself

    @contextmanager
    def start(self) -> Iterator[Engine]:
        """Connect to Ray, load the model on every worker, and yield an engine that uses them."""
        ray = import_ray()
        settings = replace(self.settings, device=self.device)
        try:
            ray.init(settings.ray, include_dashboard=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise StudyError(f"No Ray cluster answers at {settings.ray}: {error}") from error
        try:
            workers = _start_workers(ray, self.checkpoint, settings, self.workload)
            # An empty batch makes each worker load its model now, so that loading is not timed.
            ray.get([worker.generate.remote([]) for worker in workers])
            yield ClusterEngine(workers)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            raise StudyError(f"A Ray worker failed: {cause} Run again to resume.") from error
        finally:
            ray.shutdown()


@dataclass
class Worker:
    """A Ray actor. It loads the model once, and again only if Ray restarts it."""

    name: str
    revision: str | None
    files: dict[str, Any]  # a folder's files, as Ray references by name; empty for a Hub model
    settings: EngineSettings
    workload: Workload
    threads: int
    engine: Engine | None = None

    def generate(self, requests: list[Request]) -> list[Outcome]:
        if self.engine is None:
            self.engine = self._load_engine()
        return list(self.engine.generate(requests))

    def _load_engine(self) -> Engine:
        """Load the model from the files that this worker was sent, or else from the Hub."""
        torch.set_num_threads(self.threads)
        # Ray ends a worker by killing it, so there is no later chance to clean up. The folder is
        # therefore removed right after loading. Memory-mapped weights stay readable after that.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for filename, reference in self.files.items():
                Path(folder, filename).write_bytes(import_ray().get(reference))
            model_name = folder if self.files else self.name
            backend = LocalBackend(model_name, self.revision, self.settings)
            backend.workload = self.workload
            # This checks that the workload fits in memory, before any weights are downloaded.
            backend.prepare(requests=())
            return backend.load()


@dataclass
class ClusterEngine:
    """An engine that hands chunks of requests to whichever Ray worker is free."""

    workers: list[Any]

    def generate(self, requests: Sequence[Request]) -> Iterator[Outcome]:
        """Split the requests into chunks for the Ray workers, and yield outcomes as chunks end."""
        ray = import_ray()
        chunk_size = min(CHUNK, math.ceil(len(requests) / len(self.workers)))
        by_prompt = sorted(requests, key=lambda request: request.prompt)  # to share prefixes
        starts = range(0, len(requests), chunk_size)
        chunks = [by_prompt[start : start + chunk_size] for start in starts]
        pool = ray.util.ActorPool(self.workers)
        for outcomes in pool.map_unordered(_submit_chunk, chunks):
            yield from outcomes


def _submit_chunk(worker: Any, chunk: list[Request]) -> Any:
    return worker.generate.remote(chunk)


def _threads_of_each_worker(ray: Any, settings: EngineSettings) -> list[int]:
    """Return a list with one entry for each Ray worker to start: its number of threads.

    With CUDA, each GPU gets a worker. Otherwise each node gets a worker that uses all its cores.
    The cluster "local" is only this machine, whose cores are split among LOCAL_WORKERS workers.
    """
    node_resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if settings.device == "cuda":
        gpu_count = int(sum(node.get("GPU", 0) for node in node_resources))
        return [1] * gpu_count
    cores_by_node = [int(node["CPU"]) for node in node_resources if node.get("CPU")]
    if settings.ray == "local":
        core_count = cores_by_node[0]
        worker_count = min(LOCAL_WORKERS, core_count)
        return [core_count // worker_count] * worker_count
    return cores_by_node


def _start_workers(
    ray: Any, checkpoint: Checkpoint, settings: EngineSettings, workload: Workload
) -> list[Any]:
    """Start the Ray actors that will run the model, and return their handles.

    Raise `StudyError` if the cluster has no device of the kind that the settings ask for.
    """
    on_gpu = settings.device == "cuda"
    thread_counts = _threads_of_each_worker(ray, settings)
    if not thread_counts:
        raise StudyError(f"The Ray cluster has no {'GPU' if on_gpu else 'CPU'} to offer.")
    if settings.ray == "local" and not on_gpu:  # The workers share this machine's memory.
        spare_bytes = (settings.memory or memory_allowed("cpu")) - memory_in_use("cpu")
        settings = replace(settings, memory=max(1, spare_bytes // len(thread_counts)))

    # A model in a folder is sent to the workers. They download a Hub model for themselves.
    paths = checkpoint.files(SMALL_FILES + WEIGHT_FILES) if checkpoint.is_folder else []
    files = {path.name: ray.put(path.read_bytes()) for path in paths}
    worker_settings = replace(settings, ray=None)
    actor_class = ray.remote(max_restarts=RETRIES, max_task_retries=RETRIES)(Worker)
    # The largest workers start first, so that a small one cannot take the only large node.
    return [
        actor_class.options(num_cpus=threads, num_gpus=int(on_gpu)).remote(
            checkpoint.name, checkpoint.revision, files, worker_settings, workload, threads
        )
        for threads in sorted(thread_counts, reverse=True)
    ]
