"""Tracing one update on shapes alone. It refuses a user's learner or loss that cannot work before
anything is written, and shows what the losses read."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from tutelage.buffers.datasets import OWN, Datasets
from tutelage.collect.local import blank_rows
from tutelage.core.batch import Batch, Need
from tutelage.core.errors import InputError
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.parts.closed_loop import Plant
from tutelage.parts.context import UpdateContext
from tutelage.parts.contract import Checked
from tutelage.parts.setup import Setup
from tutelage.parts.side_losses import LossFailed
from tutelage.parts.table import Links, Table, standardize

ENVS = 2
"""How many environments a traced rollout has."""

WIDENINGS: tuple[tuple[Need, ...], ...] = (
    (), ("terminated",), ("next_obs",), ("reward",), ("next_obs", "reward"),
)  # fmt: skip
"""Recordings are laid out with the first of these further columns that the losses work with."""


class Reads(NamedTuple):
    tables: set[str]
    """The demonstrations that the losses draw from."""
    columns: tuple[Need, ...] = ()
    """What they need of recordings, beyond what the learner does."""


class Rehearsal:
    def __init__(
        self, checked: Checked, state: Any, setup: Setup, datasets: Datasets, plant: Plant | None
    ) -> None:
        self._checked, self._learner, self._state = checked, checked.learner, state
        self._setup, self._datasets, self._plant = setup, datasets, plant
        self._normalizer = Statistics.empty(setup.blueprint.inputs).normalizer()

    def reads(self) -> Reads:
        *narrower, widest = WIDENINGS
        for columns in narrower:
            try:
                return self._with(columns)
            except LossFailed:
                continue
        return self._with(widest)

    def _with(self, columns: tuple[Need, ...]) -> Reads:
        read: set[str] = set()

        class Watched(dict[str, Table]):
            def __getitem__(self, name: str) -> Table:
                read.add(name)
                return super().__getitem__(name)

        def trace(state: Any, tables: Mapping[str, Table], plant: Plant | None) -> None:
            tables = dict(self._widened(tables, columns))
            count, zero, key = jnp.zeros((), jnp.int32), jnp.zeros(()), jax.random.key(0)
            losses, batch = self._setup.losses, self._batch(state, tables, key)
            context = UpdateContext(
                key, count, zero, zero, losses, Watched(tables), self._normalizer, plant=plant
            )
            logged = self._checked.update(state, batch, context)
            if self._learner.spec.regime == "cloning":
                self._checked.score(state, batch)
            for loss in (loss for loss in losses if f"{loss.name}/loss" not in logged):
                raise InputError(
                    f"The loss '{loss.name}' does not show in {self._checked.name}.update. Change "
                    "the actor through `context.update_actor`, and return its metrics."
                )

        eqx.filter_eval_shape(trace, self._state, self._datasets.tables(0), self._plant)
        return Reads(read, columns)

    def _widened(
        self, tables: Mapping[str, Table], columns: tuple[Need, ...]
    ) -> Iterator[tuple[str, Table]]:
        for name, table in tables.items():
            steps, flags = table.steps, jnp.zeros(len(table.steps.action.discrete), bool)
            added: dict[str, Any] = {"terminated": flags, "truncated": flags} if columns else {}
            if "next_obs" in columns:
                added |= {"next_obs": steps.obs, "next_mask": steps.mask}
            if "reward" in self._datasets[name].available(columns):
                added["reward"] = flags.astype(jnp.float32)
            yield name, replace(table, steps=steps._replace(**added))

    def _batch(self, state: Any, tables: Mapping[str, Table], key: jax.Array) -> Batch:
        learner, regime = self._learner, self._learner.spec.regime
        table = _blank_table(self._setup.blueprint) if learner.spec.is_online else tables[OWN]
        if regime == "on-policy":
            table = replace(table, steps=table.steps._replace(cut=table.steps.truncated))
            rollout = table.rows(jnp.zeros(ENVS * learner.rollout_steps, jnp.int32))
            new = self._checked.prepare(state, standardize(rollout, self._normalizer), ENVS)
            table = replace(table, steps=table.steps._replace(**new))
        batch = table.sample(jnp.zeros(learner.batch_size, jnp.int32), key)
        if regime == "off-policy":
            span = jnp.ones_like(batch.reward) if learner.n_steps > 1 else None
            batch = batch._replace(log_prob=None, span=span)
        return standardize(batch, self._normalizer)


def _blank_table(blueprint: Blueprint) -> Table:
    """With the columns that a collector gives."""
    row, form = blank_rows(blueprint, 1), blueprint.form
    if not form.is_linked:
        return Table(jax.tree.map(jnp.asarray, row))
    links = Links.in_order(row.terminated)
    steps = row._replace(counts=~row.terminated)
    table: Table = jax.tree.map(
        jnp.asarray, Table(steps, links, None, blueprint.step, form.sequence_length)
    )
    return table
