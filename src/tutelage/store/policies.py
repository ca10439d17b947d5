"""How a checkpoint describes its policy, and how the policy is built again from that."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import equinox as eqx
import numpy as np
import safetensors.numpy
from msgspec import Meta

from tutelage.core import fields, registry, spaces
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.errors import InputError
from tutelage.core.form import Form
from tutelage.data.columns import Columns
from tutelage.data.pixels import PixelRange
from tutelage.data.resizing import Known, Resizing
from tutelage.maths.reward_units import RewardUnits
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.chunk_flow import ChunkFlow, FlowSize
from tutelage.nets.critics import Ensemble
from tutelage.nets.encoders.encoder import Architecture
from tutelage.nets.layers import Layers
from tutelage.nets.normalizer import Statistics
from tutelage.nets.picker import Picker, PickerSize
from tutelage.nets.trained import Networks, Trained
from tutelage.store.arrays import fitted, reading

Resized: TypeAlias = tuple[tuple[int, tuple[Annotated[int, Meta(ge=1, le=4096)], ...]], ...]
"""For each camera that is resized, its number among the leaves and the shape that it gets."""


def described(trained: Trained) -> dict[str, Any]:
    blueprint, statistics, (actor, critics), reward_units = trained
    layout = blueprint.observations
    return {
        "observation_space": spaces.to_json(layout.outer.space),
        "resized": [(leaf, layout.leaves[leaf].shape) for leaf in layout.recorded],
        "action_space": spaces.to_json(blueprint.actions.space),
        "action_centre": blueprint.actions.centre.tolist(),
        "action_scale": blueprint.actions.scale.tolist(),
        "action_labels": blueprint.action_labels,
        "form": fields.dump(blueprint.form),
        "standardized": any(moments is not None for moments in statistics.moments),
        "layers": fields.dump(actor.body.layers),
        "flow": actor.flow_size and fields.dump(actor.flow_size),
        "picker": actor.picker and fields.dump(actor.picker.size),
        "squashed": actor.spread is not None,
        "critics": critics
        and {"layers": fields.dump(critics.bodies[0].layers), "count": len(critics.bodies)},
        "baseline": actor.baseline is not None,
        "reward_scale": reward_units.scale,
        "reward_offset": [reward_units.offset, reward_units.discount],
        "columns": dict(blueprint.columns),
        "pixel_ranges": blueprint.pixel_ranges,
        "labels_guessed": blueprint.labels_guessed,
        "data_resized": blueprint.resizing.known,
        "frame_rate": blueprint.frame_rate,
        "encoder": blueprint.encoder and fields.dump(blueprint.encoder),
        "residual": blueprint.residual,
        "trunk": None if blueprint.trunk is None else registry.name_of(blueprint.trunk),
        "trunk_options": fields.dump(blueprint.trunk_options),
    }


def arrays_of(trained: Trained) -> dict[str, Any]:
    actor, critics = trained.networks
    return {"statistics": trained.statistics, "actor": actor, "critics": critics}


def observations_of(stored: Mapping[str, Any]) -> Layout:
    outer = Layout(spaces.from_json(stored["observation_space"]), "observation")
    seen = dict(fields.convert(stored.get("resized", ()), Resized, "resized"))
    recorded = {leaf: outer.leaves[leaf].shape or () for leaf in seen}
    return Layout(outer.with_shapes(seen), outer.name, recorded) if seen else outer


def resizing_of(stored: Mapping[str, Any]) -> Resizing:
    return Resizing(known=fields.convert(stored.get("data_resized", ()), Known, "data_resized"))


def rebuilt(stored: Mapping[str, Any], file: bytes, trunk: Any, folder: Path) -> Trained:
    """From its description and its arrays, which the checkpoint in `folder` holds."""
    with reading(folder):
        observations, resizing = observations_of(stored), resizing_of(stored)
        used, options = stored["trunk"], dict(stored["trunk_options"])
        codec = ActionCodec(
            spaces.from_json(stored["action_space"]),
            np.array(stored["action_centre"], float),
            np.array(stored["action_scale"], float),
        )
        form = fields.build(Form, stored.get("form", {}))
        labels = stored.get("action_labels") and tuple(map(str, stored["action_labels"]))
        # Format 1 has none of these.
        observed = {
            "columns": fields.convert(stored.get("columns", {}), Columns, "columns"),
            "pixel_ranges": fields.convert(
                stored.get("pixel_ranges", ()), tuple[PixelRange | None, ...], "pixel_ranges"
            ),
            "labels_guessed": bool(stored.get("labels_guessed")),
            "residual": bool(stored.get("residual")),
            "frame_rate": fields.convert(stored.get("frame_rate"), float | None, "frame_rate"),
            "encoder": Architecture.stored(stored["encoder"]) if stored.get("encoder") else None,
        }
    if used is not None and trunk is None:
        raise InputError(
            f"This policy has the custom trunk {used}, and loading imports no code by itself. "
            "So name the trunk again: --trunk module:attribute, or trunk=... in Python."
        )
    if used is None and trunk is not None:
        raise InputError("This policy has the standard trunk. Leave the trunk out to load it.")
    options = {} if isinstance(trunk, eqx.Module) else options
    blueprint = Blueprint(
        observations,
        codec,
        trunk,
        options,
        resizing=resizing,
        action_labels=labels,
        form=form,
        **observed,
    )
    rng = np.random.default_rng(0)
    with reading(folder):
        layers, squashed = fields.build(Layers, stored["layers"]), bool(stored["squashed"])
        statistics = Statistics.empty(blueprint.inputs, off=not stored["standardized"])
        reward_scale = fields.convert(stored["reward_scale"], fields.Positive, "reward_scale")
        offset, discount = map(float, stored.get("reward_offset", (0, 0)))
        flow_size = stored.get("flow") and fields.build(FlowSize, stored["flow"])
        picking = stored.get("picker") and fields.build(PickerSize, stored["picker"])
        valued, baseline = stored["critics"], bool(stored["baseline"])
        ensemble = valued and (
            fields.build(Layers, valued["layers"]),
            fields.convert(valued["count"], Ensemble, "count"),
        )
    actor = blueprint.actor(layers, rng, flow_size).fitted_with(squashed, baseline, rng)
    if picking and isinstance(actor.flow, ChunkFlow):
        actor = actor.with_picker(Picker(actor.flow, form.chunk, picking, 0, rng))
    critics = blueprint.critics(actor, ensemble[0], ensemble[1], True, rng) if ensemble else None
    blank = Trained(blueprint, statistics, Networks(actor, critics))
    with reading(folder):
        arrays = safetensors.numpy.load(file)
    found = fitted(arrays, arrays_of(blank), folder)
    networks = Networks(found["actor"], found["critics"])
    return Trained(
        blueprint, found["statistics"], networks, RewardUnits(reward_scale, offset, discount)
    )
