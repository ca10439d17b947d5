"""From the `losses` settings to SideLosses, each with the demonstrations that it reads."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tutelage.core import fields, registry
from tutelage.core.errors import InputError, suggest
from tutelage.parts.side_losses import LossSettings, Owned, SideLoss, first_owned
from tutelage.run.entries import Entry
from tutelage.run.plan import field_names, make_part
from tutelage.store.checkpoints import Checkpoint
from tutelage.store.trust import StoredConfig

IMAGE_BATCH = 64


@dataclass(frozen=True)
class PlannedLoss:
    loss: SideLoss
    entry: Entry
    settings: dict[str, Any]
    """Every one of its settings, for config.yaml."""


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
            f"{prefix}learning_rate applies only to a loss with its own gradient step. Set "
            f"{prefix}mode=separate, or leave it out."
        )
    if joining.mode == "separate" and getattr(part, "replaces_loss", False):
        raise InputError(f"The loss '{name}' replaces the learner's, so its mode must be joint.")
    if not callable(part):
        raise InputError(f"The loss '{name}' cannot be called. Give a function, or add __call__.")
    written = entry.written(part, dataclasses.asdict(joining))
    return PlannedLoss(SideLoss(name, part, joining, entry.table), entry, written)


def stored_loss(run: Path, name: str, loss: Any, trunk: Any) -> Owned:
    checkpoint, entries = Checkpoint.find(run), StoredConfig(run).values.get("losses") or {}
    if name not in entries:
        raise InputError(f"The last stage of {run} has no loss '{name}'. {suggest(name, entries)}")
    found = registry.resolve("loss", loss)
    own = field_names(found) if isinstance(found, type) else ()
    options = {key: value for key, value in entries[name].items() if key in own and key != "name"}
    part = make_part("loss", found, options, f"losses.{name}.")
    blueprint, _, networks, _ = checkpoint.policy(trunk)
    blank = first_owned(name, part, blueprint, networks.actor, np.random.default_rng(0))
    return Owned(*(jax.device_put(half).whole() for half in checkpoint.of_loss(name, blank)))
