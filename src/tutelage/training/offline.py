"""The driver that learns from recordings alone."""

import zlib
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from tutelage.buffers.datasets import BLOCK, OWN, Datasets
from tutelage.judge.agreement import Agreement
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.nets.trained import Networks, Trained
from tutelage.parts.closed_loop import Plant
from tutelage.parts.learner import reward_units_of
from tutelage.parts.updater import BatchSource, Indices, Updater
from tutelage.training import overfitting


class Twin(NamedTuple):
    """A second learner, which goes without some steps so that the policy need not."""

    updater: Updater
    rows: Int[np.ndarray, " rows"]
    agreement: Agreement


class OfflineDriver:
    """A step is one update. A block's batches are drawn from the seed and the block's number
    alone, so the count of updates is all the random state that there is to save."""

    env_steps = 0

    def __init__(
        self,
        learner: Any,
        updater: Updater,
        blueprint: Blueprint,
        statistics: Statistics,
        datasets: Datasets,
        seed: int,
        plant: Plant | None = None,
    ) -> None:
        self._batch_size, self._updater, self._blueprint = learner.batch_size, updater, blueprint
        self._datasets, self._seed, self._plant = datasets, seed, plant
        self._statistics, self._normalizer = statistics, jax.device_put(statistics.normalizer())
        own, spec, score = datasets[OWN], learner.spec, learner.score
        self._agreement = None if own.held_out is None else Agreement(own.held_out, score)
        self._drawn: dict[Updater, tuple[int, Indices]] = {}
        self._reward_units = reward_units_of(learner)

        # A side loss may raise the held-out loss on purpose, and that of a flow head does not
        # say how good its draws are.
        plain = blueprint.form.head == "direct" and not updater.has_side_losses
        stops = spec.stops_early and own.may_hold_out and plain
        cheap = own.rows in overfitting.TWIN_ROWS and not blueprint.observations.has_images
        cheap &= not blueprint.form.is_recurrent  # Which could not skip stretches either.
        self._twin, self._stopping = None, None
        if stops and own.held_out is None and cheap and not own.recordings.streams:
            unseen = overfitting.stretches(own.rows)
            held_out = Agreement(own.on_host, score, own.on_host.drawn(np.flatnonzero(unseen)))
            self._twin = Twin(updater.twin(), np.flatnonzero(~unseen), held_out)
        if stops and (self._twin or self._agreement):
            tolerance = overfitting.TWIN_TOLERANCE if self._twin else overfitting.TOLERANCE
            objective = getattr(learner, "objective", None)
            about = (own.fingerprint, own.recordings.checksums()[0], objective)
            measure = zlib.crc32(repr(about).encode())
            self._stopping = overfitting.EarlyStopping(updater.networks.actor, tolerance, measure)

    @property
    def updates(self) -> int:
        return self._updater.updates

    steps = updates

    def advance(self, until: int) -> None:
        if self._stopping is None:
            self._train(self._updater, until)
            return
        while self.updates < until:
            check = overfitting.next_check(self.updates)
            with self._updater.undone_on_failure():
                self._train(self._updater, min(until, check))
                if self._twin is not None:
                    with self._twin.updater.undone_on_failure():
                        self._train(self._twin.updater, self.updates, self._twin.rows)
                if self.updates == check:
                    self._stopping.check(self._updater.networks.actor, check, self._held_out_loss())

    def _train(
        self, updater: Updater, until: int, among: Int[np.ndarray, " rows"] | None = None
    ) -> None:
        while updater.updates < until:
            block, start = divmod(updater.updates, BLOCK)
            if updater not in self._drawn or self._drawn[updater][0] != block:
                rng = np.random.default_rng([self._seed, 4, block])
                count = self._datasets[OWN].rows if among is None else len(among)
                rows = rng.integers(count, size=(BLOCK, self._batch_size))
                indices = Indices.of(rows if among is None else among[rows], rng)
                self._drawn[updater] = block, jax.device_put(indices)
            tables = self._datasets.tables(updater.updates)
            source = BatchSource(tables[OWN], tables, self._normalizer, plant=self._plant)
            span = range(start, min(BLOCK, start + until - updater.updates))
            with updater.undone_on_failure():
                updater.run(source, self._drawn[updater][1], span)

    def _held_out_loss(self) -> float:
        updater, _, agreement = self._twin or (self._updater, None, self._agreement)
        assert agreement is not None
        return agreement(self._normalizer, updater.networks.actor)["loss"]

    def _chosen(self) -> tuple[Networks, int]:
        """The policy that the run gives, and the updates that made it."""
        networks = self._updater.networks
        if self._stopping is None:
            return networks, self.updates
        actor, updates = self._stopping.choose(networks.actor, self.updates)
        return networks._replace(actor=actor), updates

    def take_metrics(self) -> dict[str, float]:
        metrics, (networks, updates) = self._updater.take_metrics(), self._chosen()
        if "critic/value_mean" in metrics:
            metrics["critic/value_mean"] = self._reward_units.value_of(metrics["critic/value_mean"])
        if self._agreement is not None:
            held_out = self._agreement(self._normalizer, networks.actor)
            metrics |= {f"held_out/{name}": value for name, value in held_out.items()}
        if self._stopping is not None:
            metrics["policy/updates"] = updates
        return metrics

    def trained(self) -> Trained:
        return Trained(self._blueprint, self._statistics, self._chosen()[0], self._reward_units)

    @property
    def state(self) -> dict[str, Any]:
        stopping = {} if self._stopping is None else self._stopping.state
        stopping |= {} if self._twin is None else {"twin": self._twin.updater.saved}
        return self._updater.saved | {"demonstrations": self._datasets.state, "stopping": stopping}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._updater.saved, self._datasets.state = state, state["demonstrations"]
        if self._stopping is not None:
            self._stopping.state = state["stopping"]
        if self._twin is not None:
            self._twin.updater.saved = state["stopping"]["twin"]
