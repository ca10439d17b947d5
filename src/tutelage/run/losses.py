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
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.parts.context import UpdateContext
from tutelage.parts.interfaces import Learner, OnPolicy
from tutelage.parts.side_losses import LossSettings, SideLoss
from tutelage.run.entries import Entry
from tutelage.run.plan import field_names, make_part, plays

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
    learner: Learner[Any],
    state: Any,
    losses: tuple[SideLoss, ...],
    blueprint: Blueprint,
    tables: Mapping[str, Batch],
) -> set[str]:
    """Which demonstrations the losses use. Of a user's loss only a rehearsal can tell, which
    also refuses one that cannot work before anything is written."""
    if all(isinstance(loss.part, Cloning) and loss.demos in tables for loss in losses):
        return {loss.demos for loss in losses}
    normalizer = Statistics.empty(blueprint.inputs).normalizer()
    read: set[str] = set()

    class Watched(dict[str, Batch]):
        def __getitem__(self, name: str) -> Batch:
            read.add(name)
            return super().__getitem__(name)

    def update(state: Any, batch: Batch, tables: Mapping[str, Batch]) -> Any:
        count, share = jnp.zeros((), jnp.int32), jnp.zeros(())
        context = UpdateContext(
            jax.random.key(0), count, share, share, losses, Watched(tables), normalizer
        )
        return learner.update(state, batch, context)

    row = blank_rows(blueprint, 1)
    if isinstance(learner, OnPolicy):
        row = row._replace(advantage=row.reward, value_target=row.reward)
    else:
        row = row._replace(log_prob=None) if plays(learner) else tables[OWN]
    jax.eval_shape(update, state, shapes_of(row, learner.batch_size), tables)
    return read


def shapes_of(table: Batch, rows: int) -> Any:
    return jax.tree.map(lambda c: jax.ShapeDtypeStruct((rows, *c.shape[1:]), c.dtype), table)
