"""The driver that learns from recordings alone."""

import zlib
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from tutelage.judge.agreement import Agreement, closeness
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.nets.trained import Networks, Trained
from tutelage.parts.interfaces import Learner
from tutelage.run import overfitting
from tutelage.run.demonstrations import BLOCK, OWN, Library
from tutelage.run.plan import has_images, reward_units_of
from tutelage.run.ticker import Draws, Material, Ticker


class Twin(NamedTuple):
    """A second learner, which goes without some steps so that the policy need not."""

    ticker: Ticker
    rows: Int[np.ndarray, " rows"]
    agreement: Agreement


class OfflineDriver:
    """A step is one update. A block's batches are drawn from the seed and the block's number
    alone, so the count of updates is all the random state that there is to save."""

    env_steps = 0

    def __init__(
        self,
        learner: Learner[Any],
        ticker: Ticker,
        blueprint: Blueprint,
        statistics: Statistics,
        library: Library,
        seed: int,
    ) -> None:
        self._batch_size, self._ticker, self._blueprint = learner.batch_size, ticker, blueprint
        self._library, self._seed = library, seed
        self._statistics, self._normalizer = statistics, jax.device_put(statistics.normalizer())
        own, score = library[OWN], getattr(learner, "score", closeness)
        self._agreement = None if own.held_out is None else Agreement(own.held_out, score)
        self._drawn: dict[Ticker, tuple[int, Draws]] = {}
        self._reward_units = reward_units_of(learner)

        # A side loss may raise the held-out loss on purpose, and that of a flow head does not
        # say how good its draws are.
        plain = blueprint.form.head == "direct" and not ticker.has_side_losses
        stops = getattr(learner, "stops_early", False) and own.may_hold_out and plain
        cheap = own.rows in overfitting.TWIN_ROWS and not has_images(blueprint.observations)
        self._twin, self._stopping = None, None
        if stops and own.held_out is None and cheap and not own.recordings.streams:
            unseen = overfitting.stretches(own.rows)
            held_out = jax.tree.map(lambda column: column[unseen], own.host)
            self._twin = Twin(ticker.twin(), np.flatnonzero(~unseen), Agreement(held_out, score))
        if stops and (self._twin or self._agreement):
            tolerance = overfitting.TWIN_TOLERANCE if self._twin else overfitting.TOLERANCE
            about = (
                own.fingerprint,
                own.recordings.checksums()[0],
                getattr(learner, "objective", ""),
            )
            measure = zlib.crc32(repr(about).encode())
            self._stopping = overfitting.EarlyStopping(ticker.networks.actor, tolerance, measure)

    @property
    def updates(self) -> int:
        return self._ticker.updates

    steps = updates

    def advance(self, until: int) -> None:
        if self._stopping is None:
            self._train(self._ticker, until)
            return
        while self.updates < until:
            check = overfitting.next_check(self.updates)
            with self._ticker.undone_on_failure():
                self._train(self._ticker, min(until, check))
                if self._twin is not None:
                    with self._twin.ticker.undone_on_failure():
                        self._train(self._twin.ticker, self.updates, self._twin.rows)
                if self.updates == check:
                    self._stopping.check(self._ticker.networks.actor, check, self._held_out_loss())

    def _train(
        self, ticker: Ticker, until: int, among: Int[np.ndarray, " rows"] | None = None
    ) -> None:
        while ticker.updates < until:
            block, start = divmod(ticker.updates, BLOCK)
            if ticker not in self._drawn or self._drawn[ticker][0] != block:
                rng = np.random.default_rng([self._seed, 4, block])
                count = self._library[OWN].rows if among is None else len(among)
                rows = rng.integers(count, size=(BLOCK, self._batch_size))
                draws = Draws.of(rows if among is None else among[rows], rng)
                self._drawn[ticker] = block, jax.device_put(draws)
            tables = self._library.tables(ticker.updates)
            material = Material(tables[OWN], tables, self._normalizer)
            span = range(start, min(BLOCK, start + until - ticker.updates))
            with ticker.undone_on_failure():
                ticker.run(material, self._drawn[ticker][1], span)

    def _held_out_loss(self) -> float:
        ticker, _, agreement = self._twin or (self._ticker, None, self._agreement)
        assert agreement is not None
        return agreement(self._normalizer, ticker.networks.actor)["loss"]

    def _chosen(self) -> tuple[Networks, int]:
        """The policy that the run gives, and the updates that made it."""
        networks = self._ticker.networks
        if self._stopping is None:
            return networks, self.updates
        actor, updates = self._stopping.choose(networks.actor, self.updates)
        return networks._replace(actor=actor), updates

    def take_metrics(self) -> dict[str, float]:
        metrics, (networks, updates) = self._ticker.take_metrics(), self._chosen()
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
        stopping |= {} if self._twin is None else {"twin": self._twin.ticker.saved}
        return self._ticker.saved | {"demonstrations": self._library.state, "stopping": stopping}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._ticker.saved, self._library.state = state, state["demonstrations"]
        if self._stopping is not None:
            self._stopping.state = state["stopping"]
        if self._twin is not None:
            self._twin.ticker.saved = state["stopping"]["twin"]
