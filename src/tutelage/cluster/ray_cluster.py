"""The workers of one run, and its connection to Ray.

[Workers](../scaling.md#workers) act with the learner's weights, explore, run a guard's trials and
ask an expert. The learner, its data, any learned rewards and the run's folder stay on the machine
where you train. The environment is made there too, for its spaces and for evaluations without
workers.
"""

import dataclasses
import functools
import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from tutelage.cluster.collecting import CollectorJob, RemoteCollector
from tutelage.cluster.connection import connected
from tutelage.cluster.evaluating import Evaluating, RayJudge
from tutelage.cluster.job import PackedJob
from tutelage.cluster.reading import Reading, Shared
from tutelage.cluster.worker import Terms, Worker, stop_workers
from tutelage.collect.behaviour import BehaviourPolicy
from tutelage.collect.local import Collector, CollectorSettings
from tutelage.config.settings import Settings
from tutelage.data.sources import Context
from tutelage.envs.make import EnvSettings, PortableEnv
from tutelage.envs.notices import Notices
from tutelage.judge.workers import Judge
from tutelage.system.display import Display


class RayCluster:
    def __init__(self, settings: Settings, display: Display, stack: ExitStack) -> None:
        self._settings, own = settings, settings.cluster
        stack.enter_context(connected(own.address, os.cpu_count() or 1))
        self.used = False
        self._collecting: list[Worker] = []
        self._reading: list[Worker] = []
        stack.callback(lambda: stop_workers(self._collecting + self._reading))
        cpus = own.cpus if own.address else 0
        self._terms = Terms(cpus, own.restarts, own.timeout, "cluster.timeout", display.warn)

    def collector(
        self,
        settings: EnvSettings,
        envs: int,
        behaviour: BehaviourPolicy,
        collecting: CollectorSettings,
        notices: Notices,
    ) -> Collector:
        count, env = self._settings.workers, PortableEnv.of(settings)
        job = functools.partial(
            CollectorJob, env, envs, count, behaviour.explorer, behaviour.actor, collecting
        )
        workers = self._workers("Worker", count, job, "The environment, explorer or expert")

        def start_workers() -> list[Worker]:
            stop_workers(self._collecting)
            self._collecting = workers
            return workers

        return RemoteCollector(
            start_workers,
            count * behaviour.envs,
            behaviour,
            collecting.total,
            self._settings.cluster.fragment,
            notices,
        )

    def judges(self, count: int, copies: int) -> list[Judge]:
        job = functools.partial(Evaluating, PortableEnv.of(self._settings.env), copies)
        timeout = self._settings.evaluation.timeout
        terms = self._terms._replace(timeout=timeout, timeout_setting="evaluation.timeout")
        workers = self._workers("Evaluation worker", count, job, "The environment", terms)
        return [RayJudge(worker) for worker in workers]

    def shared(self, source: Any) -> Any:
        def start_workers(found: Any, context: Context) -> list[Worker]:
            count = self._settings.workers
            job = functools.partial(
                Reading, found, dataclasses.replace(context, worker_count=count)
            )
            workers = self._workers("Reading worker", count, job, "The source")
            self._reading += workers
            return workers

        return Shared(source, start_workers) if self._settings.workers else source

    def _workers(
        self, name: str, count: int, job: Callable[..., Any], what: str, terms: Terms | None = None
    ) -> list[Worker]:
        recipe = PackedJob.of(job, what, travels=self._settings.cluster.address is not None)
        self.used = True
        return [Worker(name, index, recipe, terms or self._terms) for index in range(count)]
