"""From the `losses` settings to SideLosses, each with the demonstrations that it reads."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from tutelage.buffers.demonstrations import OWN
from tutelage.collect.local import blank_rows
from tutelage.core import fields
from tutelage.core.batch import Batch
from tutelage.core.errors import InputError
from tutelage.losses.cloning import Cloning
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.parts.context import ActorState, UpdateContext
from tutelage.parts.interfaces import Learner
from tutelage.parts.optimize import Adam
from tutelage.parts.setup import Setup, own_parameters
from tutelage.parts.side_losses import LossSettings, SideLoss
from tutelage.parts.spec import Spec
from tutelage.parts.table import Links, Table, standardize
from tutelage.run.entries import Entry
from tutelage.run.plan import field_names, make_part

IMAGE_BATCH = 64


@dataclass(frozen=True)
class PlannedLoss:
    loss: SideLoss
    entry: Entry
    settings: dict[str, Any]
    """In full, to write down."""


def plan_loss(name: str, given: Mapping[str, Any], images: bool) -> PlannedLoss:
    entry = Entry.read("loss", name, given, field_names(LossSettings))
    prefix, common = entry.prefix, dict(entry.common)
    if images:
        common.setdefault("batch_size", IMAGE_BATCH)
    if common.get("mode") != "separate":
        common.setdefault("weight", getattr(entry.found, "joint_weight", 1.0))
    joining = fields.build(LossSettings, common, prefix)
    part = make_part("loss", entry.found, entry.options, prefix)
    if joining.mode == "joint" and joining.learning_rate != LossSettings.learning_rate:
        raise InputError(
            f"{prefix}learning_rate is that of a separate step. Set {prefix}mode=separate."
        )
    if joining.mode == "separate" and getattr(part, "replaces_loss", False):
        raise InputError(f"The loss '{name}' replaces the learner's, so its mode must be joint.")
    if not callable(part):
        raise InputError(f"The loss '{name}' cannot be called. Give a function, or add __call__.")
    written = entry.written(part, dataclasses.asdict(joining))
    return PlannedLoss(SideLoss(name, part, joining, entry.table), entry, written)


def tables_read(
    learner: Learner[Any], actor: Actor, setup: Setup, tables: Mapping[str, Table]
) -> set[str]:
    """Which demonstrations the losses use. Of a user's loss only a rehearsal can tell, which
    also refuses one that cannot work before anything is written."""
    losses, blueprint = setup.losses, setup.blueprint
    if all(isinstance(loss.part, Cloning) and loss.demos in tables for loss in losses):
        return {loss.demos for loss in losses}
    normalizer, key = Statistics.empty(blueprint.inputs).normalizer(), jax.random.key(0)
    params = {loss.name: own_parameters(loss, blueprint, actor, setup.rng) for loss in losses}
    read: set[str] = set()

    class Watched(dict[str, Table]):
        def __getitem__(self, name: str) -> Table:
            read.add(name)
            return super().__getitem__(name)

    def update(state: ActorState, table: Table, tables: Mapping[str, Table]) -> Any:
        count, zero = jnp.zeros((), jnp.int32), jnp.zeros(())
        context = UpdateContext(key, count, zero, zero, losses, Watched(tables), normalizer)
        batch = standardize(table.sample(jnp.zeros(learner.batch_size, jnp.int32), key), normalizer)
        return context.update_actor(Adam(0.0), lambda _: (zero, {}), state, batch)

    table = _blank_table(learner.spec, blueprint) if learner.spec.is_online else tables[OWN]
    jax.eval_shape(update, ActorState.init(actor, params, losses), table, tables)
    return read


def _blank_table(spec: Spec, blueprint: Blueprint) -> Table:
    """With the columns that an online learner's batches have."""
    row, form = blank_rows(blueprint, 1), blueprint.form
    if spec.regime == "on-policy":
        row = row._replace(advantage=row.reward, value_target=row.reward)
    else:
        row = row._replace(log_prob=None)
    if not form.is_linked:
        return Table(row)
    links = Links.in_order(row.terminated)
    return Table(
        row._replace(counts=~row.terminated), links, None, blueprint.step, form.sequence_length
    )


def shapes_of(table: Batch, rows: int) -> Any:
    return jax.tree.map(lambda c: jax.ShapeDtypeStruct((rows, *c.shape[1:]), c.dtype), table)
