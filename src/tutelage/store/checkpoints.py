"""Checkpoints: arrays in safetensors, all else in JSON, and no code.

checkpoints/step-000010000/checkpoint.json      progress, and how to rebuild the policy
                           policy.safetensors
                           state.safetensors    all that training needs; in the last one only
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

import equinox as eqx
import jax
import numpy as np
import safetensors.numpy
from msgspec import Meta

from tutelage.config.settings import FORMAT_VERSION, check_version
from tutelage.core import fields, registry, spaces
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.errors import InputError, describe
from tutelage.core.form import Form
from tutelage.core.terminal import quoted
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
from tutelage.store import names
from tutelage.store.layout import CHECKPOINT, CHECKPOINTS, METRICS, checkpoints_in
from tutelage.store.migrations import migrated
from tutelage.system import files, outputs, swap

T = TypeVar("T")

Resized: TypeAlias = tuple[tuple[int, tuple[Annotated[int, Meta(ge=1, le=4096)], ...]], ...]
"""For each camera that is resized, its number among the leaves and the shape that it gets."""

ANY_LENGTH = re.compile(r"replay\.(rows\.|frames|ahead)|demonstrations\.[^.]+\.(buffer|links)\.")
"""The arrays whose number of rows is not known before they are read."""


def name_at(steps: int, stage: str | None = None) -> str:
    return f"{stage}-step-{steps:09d}" if stage else f"step-{steps:09d}"


def _order(folder: Path) -> tuple[float, int]:
    """The stage and the steps."""
    match = CHECKPOINT.fullmatch(folder.name)
    assert match is not None
    return float(match[1] or "inf"), int(match[2])


def save(folder: Path, trained: Trained, record: Mapping[str, Any], state: Any = None) -> None:
    """Write one checkpoint. Its JSON, which makes it count, comes last."""

    def write(into: Path) -> None:
        into.mkdir(exist_ok=True)
        _write_arrays(into / "policy.safetensors", _policy_arrays(trained))
        if state is not None:
            _write_arrays(into / "state.safetensors", state)
        whole = {"format": FORMAT_VERSION, **record, "policy": _describe(trained)}
        with files.staged(into / "checkpoint.json") as partial:
            partial.write_text(json.dumps(whole, indent=1, allow_nan=False), encoding="utf-8")

    folder.parent.mkdir(exist_ok=True)
    if folder.exists():
        write(folder)
    else:
        with files.staged(folder) as partial:
            write(partial)


def prune(run: Path, last: str, others: Sequence[str]) -> None:
    """Leave the last checkpoint whole, and the policies of some others and of earlier stages."""
    stage = _order(Path(last))[0]
    for entry in checkpoints_in(run):
        if entry.name in others or _order(entry)[0] < stage:
            if entry.name != last:
                files.remove(entry / "state.safetensors")
        elif entry.name != last:
            files.discard(entry)


@dataclass(frozen=True)
class Checkpoint:
    """It holds its policy's file, since a run that is training may remove that at any time."""

    folder: Path
    record: dict[str, Any]
    policy_file: bytes = field(repr=False)

    @property
    def steps(self) -> int:
        return _order(self.folder)[1]

    @classmethod
    def find(cls, run: Path, which: str | int = "last") -> "Checkpoint":
        """The last, the best, the one that was kept at a step, or an earlier stage's last."""
        return _unraced(run, lambda: cls._find(run, which))

    @classmethod
    def _find(cls, run: Path, which: str | int) -> "Checkpoint":
        last = cls._last(run)
        if which == "last":
            return last
        with reading(last.folder):
            named = {"best": last.record["resume"]["best_steps"]}
        named |= {str(steps): steps for steps in last._kept()}
        stage = last.folder.name.rpartition("-step")[0]
        folders = {key: run / CHECKPOINTS / name_at(steps, stage) for key, steps in named.items()}
        for folder in sorted(checkpoints_in(run), key=_order):
            if _order(folder)[0] < math.inf:
                folders[folder.name.rpartition("-step")[0]] = folder
        if str(which) not in folders:
            known = ", ".join(["last", *folders])
            raise InputError(f"{run} has no checkpoint '{which}'. Choose from: {known}.")
        return cls._open(folders[str(which)])

    @classmethod
    def select(cls, run: Path, which: str | int) -> list["Checkpoint"]:
        """As `find`, or with "all" every one that was kept."""
        if which != "all":
            return [cls.find(run, which)]
        return _unraced(run, lambda: [cls._find(run, each) for each in cls._last(run)._kept()])

    def _kept(self) -> list[int]:
        with reading(self.folder):
            resume = self.record["resume"]
            return sorted(set(map(int, [*resume["kept"], resume["best_steps"], self.steps])))

    @classmethod
    def _last(cls, run: Path) -> "Checkpoint":
        if not (run / CHECKPOINTS).is_dir() and not (run / METRICS).exists():
            raise InputError(
                f"{run} is not a run: it has no folder `{CHECKPOINTS}`. "
                "Give the folder that `tutelage train` wrote."
            )
        for folder in sorted(checkpoints_in(run), key=_order, reverse=True):
            if "resume" in (last := cls._open(folder)).record:
                return last
        raise InputError(
            f"{run} holds no finished checkpoint. If it was stopped before its first, go on with: "
            f"tutelage resume {quoted(run)}"
        )

    @classmethod
    def _open(cls, folder: Path) -> "Checkpoint":
        with reading(folder):
            record = json.loads((folder / "checkpoint.json").read_bytes())
            version = record["format"]
        check_version(version, folder)
        outputs.reading([folder / "checkpoint.json"])
        with reading(folder):
            return cls(folder, record, (folder / "policy.safetensors").read_bytes())

    @classmethod
    def at(cls, run: Path, steps: int, stage: str | None) -> "Checkpoint":
        """For the run's own process, which knows what it has saved."""
        return cls._open(run / CHECKPOINTS / name_at(steps, stage))

    @property
    def has_own_trunk(self) -> bool:
        with reading(self.folder):
            return self.record["policy"]["trunk"] is not None

    @property
    def resizing(self) -> Resizing:
        with reading(self.folder):
            stored = self.record["policy"].get("data_resized", ())
            return Resizing(known=fields.convert(stored, Known, "data_resized"))

    @property
    def observations(self) -> Layout:
        with reading(self.folder):
            stored = self.record["policy"]
            outer = Layout(spaces.from_json(stored["observation_space"]), "observation")
            seen = dict(fields.convert(stored.get("resized", ()), Resized, "resized"))
            recorded = {leaf: outer.leaves[leaf].shape or () for leaf in seen}
            return Layout(outer.with_shapes(seen), outer.name, recorded) if seen else outer

    @property
    def form(self) -> dict[str, Any]:
        """The policy's policy.* settings."""
        with reading(self.folder):
            return dict(self.record["policy"].get("form", {}))

    @property
    def flow_size(self) -> dict[str, Any]:
        """The learner.* settings that a policy of `--algo flow` was built with."""
        with reading(self.folder):
            return dict(self.record["policy"].get("flow") or {})

    @property
    def improvement(self) -> dict[str, Any] | None:
        """The verdict, if the run ended here."""
        with reading(self.folder):
            return self.record["resume"].get("improvement") or None

    def policy(self, trunk: Any = None) -> Trained:
        """Rebuild the policy. A user's trunk is never imported by the name that the file gives."""
        with reading(self.folder):
            stored = self.record["policy"]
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
                "encoder": Architecture.stored(stored["encoder"])
                if stored.get("encoder")
                else None,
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
            self.observations,
            codec,
            trunk,
            options,
            resizing=self.resizing,
            action_labels=labels,
            form=form,
            **observed,
        )
        rng = np.random.default_rng(0)
        with reading(self.folder):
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
        critics = (
            blueprint.critics(actor, ensemble[0], ensemble[1], True, rng) if ensemble else None
        )
        blank = Trained(blueprint, statistics, Networks(actor, critics))
        with reading(self.folder):
            arrays = safetensors.numpy.load(self.policy_file)
        found = self._fitted(arrays, _policy_arrays(blank))
        networks = Networks(found["actor"], found["critics"])
        return Trained(
            blueprint, found["statistics"], networks, RewardUnits(reward_scale, offset, discount)
        )

    def state(self, like: T) -> T:
        stored = migrated(self._state_arrays(""), names.named(like), self.record["format"])
        return self._fitted(stored, like)

    @classmethod
    def reward(cls, run: Path, name: str, like: T) -> T:
        """The latest state of a reward that a run has learned."""

        def read() -> T:
            last = cls._last(run)
            return last._fitted(last._state_arrays(f"rewards.{name}."), like)

        return _unraced(run, read)

    def of_loss(self, name: str, like: tuple[Any, Any]) -> tuple[Any, Any]:
        """A side loss's parameters and state, wherever its learner keeps them."""
        halves = dict(zip((names.STORED["loss_params"], "loss_states"), like, strict=True))
        place = re.compile(rf"(?:.*?\.)?({'|'.join(halves)})\.{re.escape(name)}(\.arrays\b.*)")
        matches = (
            (place.fullmatch(k), array) for k, array in self._state_arrays("learner.").items()
        )
        stored = {match[1] + match[2]: array for match, array in matches if match}
        found = self._fitted(stored, halves)
        return found[names.STORED["loss_params"]], found["loss_states"]

    def _state_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        path = self.folder / "state.safetensors"
        with reading(self.folder), safetensors.safe_open(path, "numpy") as file:
            keys = [key for key in list(file.keys()) if key.startswith(prefix)]
            return {key.removeprefix(prefix): file.get_tensor(key) for key in keys}

    def _fitted(self, stored: Mapping[str, np.ndarray], like: T) -> T:
        wanted = names.named(like)
        for key in [*wanted, *stored]:
            had, needs = (side[key].shape if key in side else "absent" for side in (stored, wanted))
            any_length = ANY_LENGTH.match(key) and had[1:] == needs[1:]
            if had != needs and not any_length:
                raise InputError(
                    f"{self.folder} does not fit these networks: {key} is {had} there and {needs} "
                    "here. Use the spaces, the trunk and the sizes that it was trained with."
                )
        arrays = [stored[key].astype(leaf.dtype, copy=False) for key, leaf in wanted.items()]
        restored: T = jax.tree.unflatten(jax.tree.structure(like), arrays)
        return restored


def _unraced(run: Path, read: Callable[[], T]) -> T:
    swap.settle(run)
    return files.unraced(read, lambda: set(checkpoints_in(run)))


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Turn whatever a damaged checkpoint causes into one message."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = str(error).rstrip(".") if isinstance(error, InputError) else describe(error)
        raise InputError(
            f"The checkpoint {folder} is damaged ({cause}). Copy the run again, whole."
        ) from None


def _describe(trained: Trained) -> dict[str, Any]:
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


def _policy_arrays(trained: Trained) -> dict[str, Any]:
    actor, critics = trained.networks
    return {"statistics": trained.statistics, "actor": actor, "critics": critics}


def _write_arrays(path: Path, arrays: Any) -> None:
    stored = {key: np.asarray(leaf, order="C") for key, leaf in names.named(arrays).items()}
    with files.staged(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # The user's usual one; safetensors would leave 0600.
        safetensors.numpy.save_file(stored, partial)
        partial.chmod(mode)
