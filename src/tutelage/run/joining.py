"""From the `losses` settings to SideLosses, each with the demonstrations that it reads."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from tutelage.core import fields, registry
from tutelage.core.batch import Batch
from tutelage.core.errors import InputError, suggest
from tutelage.data.dataset import ActionUnits
from tutelage.losses.cloning import Cloning
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Statistics
from tutelage.parts.interfaces import FromRollouts, Learner
from tutelage.parts.side_losses import Joining, SideLoss
from tutelage.parts.tick import Tick
from tutelage.run.collector import blank_rows
from tutelage.run.demonstrations import OWN
from tutelage.run.plan import field_names, make_part, plays, settings_of
from tutelage.run.settings import DataSettings, combine

IMAGE_BATCH = 64

TAKEN = ("policy", "critic", "eval", "train", "explore", "held_out", OWN)
"""Names under which other things are logged or kept."""


@dataclass(frozen=True)
class PlannedLoss:
    loss: SideLoss
    settings: dict[str, Any]
    """In full, to write down."""
    data: DataSettings | None
    action_units: ActionUnits | None


def plan_loss(name: str, entry: Mapping[str, Any], images: bool) -> PlannedLoss:
    """A part's own fields win over the settings that all losses have."""
    prefix = f"losses.{name}."
    if name in TAKEN or not str(name).replace("-", "_").isidentifier():
        raise InputError(f"'{name}' cannot name a loss. Choose another word.")
    options = dict(entry)
    named = options.pop("name", name)
    if isinstance(named, int | float | None):
        raise InputError(f"'{prefix[:-1]}' is a section. Set one of its keys, as {prefix}weight.")
    found = registry.resolve("loss", named)
    own, common = field_names(found), [*field_names(Joining), "data", "action_units"]
    for key in options:
        if key not in (*own, *common):
            raise InputError(
                f"There is no setting '{prefix}{key}'. {suggest(key, [*own, *common])}"
            )
    ours = {key: options.pop(key) for key in common if key in options and key not in own}

    data, units = ours.pop("data", None), ours.pop("action_units", None)
    if data is not None:
        data = fields.build(DataSettings, combine({"data": data})["data"], prefix + "data.")
    if images:
        ours.setdefault("batch_size", IMAGE_BATCH)
    if ours.get("mode") != "separate":
        ours.setdefault("weight", getattr(found, "joint_weight", 1.0))
    joining, part = fields.build(Joining, ours, prefix), make_part("loss", found, options, prefix)
    if joining.mode == "joint" and joining.learning_rate != Joining.learning_rate:
        raise InputError(
            f"{prefix}learning_rate is that of a separate step. Set {prefix}mode=separate."
        )
    if joining.mode == "separate" and getattr(part, "replaces_loss", False):
        raise InputError(f"The loss '{name}' replaces the learner's, so its mode must be joint.")
    if not callable(part):
        raise InputError(f"The loss '{name}' cannot be called. Give a function, or add __call__.")

    written = {key: value for key, value in dataclasses.asdict(joining).items() if key not in own}
    written = {"name": named, **written, **settings_of(part, named, options)}
    if data is not None:
        units = (
            None if units is None else fields.convert(units, ActionUnits, prefix + "action_units")
        )
        written |= {"data": data, "action_units": units}
    return PlannedLoss(
        SideLoss(name, part, joining, OWN if data is None else name), written, data, units
    )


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
    normalizer = Statistics.empty(blueprint.observations).normalizer()
    read: set[str] = set()

    class Watched(dict[str, Batch]):
        def __getitem__(self, name: str) -> Batch:
            read.add(name)
            return super().__getitem__(name)

    def update(state: Any, batch: Batch, tables: Mapping[str, Batch]) -> Any:
        count, share = jnp.zeros((), jnp.int32), jnp.zeros(())
        tick = Tick(jax.random.key(0), count, share, share, losses, Watched(tables), normalizer)
        return learner.update(state, batch, tick)

    jax.eval_shape(update, state, _batch_shapes(learner, blueprint), tables)
    return read


def _batch_shapes(learner: Learner[Any], blueprint: Blueprint) -> Any:
    row = blank_rows(blueprint, 1)
    if isinstance(learner, FromRollouts):
        row = row._replace(advantage=row.reward, value_target=row.reward)
    else:
        row = (
            row._replace(log_prob=None) if plays(learner) else Batch(row.obs, row.action, row.mask)
        )
    return jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((learner.batch_size, *leaf.shape[1:]), leaf.dtype), row
    )
