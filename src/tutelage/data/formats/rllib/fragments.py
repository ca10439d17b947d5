"""RLlib's episodes, or pieces of them, as MessagePack with arrays in msgpack-numpy's form."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
from jaxtyping import Shaped

from tutelage.core import tree
from tutelage.core.episode import count_rows
from tutelage.core.errors import InputError, describe
from tutelage.core.tree import Tree
from tutelage.data import limits
from tutelage.data.formats.common.json_arrays import stack_rows
from tutelage.data.formats.common.json_records import Record
from tutelage.data.formats.rllib.episodes import stack_steps
from tutelage.data.formats.rllib.recording import DEFAULT_POLICY

_NUMBER_TYPE = re.compile(r"[<>|=]?(b1|[iu][1248]|f[248])")


class _Buffer(msgspec.Struct):
    data: Any
    """One value with time first if `finalized`, and otherwise a list of steps."""
    lookback: Annotated[int, msgspec.Meta(ge=0)] = 0
    """So many steps at the start repeat the piece before."""
    finalized: bool = False


class _Outputs(msgspec.Struct):
    action_logp: _Buffer | None = None


class _State(msgspec.Struct):
    """The decoder passes over all other fields, such as `infos`, which may hold pickles."""

    id_: str | int
    observations: _Buffer
    actions: _Buffer
    rewards: _Buffer
    extra_model_outputs: _Outputs | None = None
    agent_id: str | int | None = None
    module_id: str | None = None
    is_terminated: bool = False
    is_truncated: bool = False
    t_started: int = 0
    observation_space: Any = msgspec.field(default=None, name="_observation_space")
    action_space: Any = msgspec.field(default=None, name="_action_space")


_decode = msgspec.msgpack.Decoder(_State).decode


@dataclass(frozen=True)
class Fragment:
    """Consecutive steps of one episode, under the names of RLlib's columns."""

    batch: Record
    trajectory: tuple[str | int, str | int | None]
    first_step: int
    policy: str
    observation_space: Any
    action_space: Any


def decode_fragment(cell: Any, place: str) -> Fragment | None:
    """None for a piece with no steps."""
    try:
        if not isinstance(cell, bytes) or len(cell) > limits.MAX_LINE_BYTES:
            raise ValueError(f"it is not a run of up to {limits.MAX_LINE_BYTES:,} bytes")
        state = _decode(cell)
        batch = _batch(state)
    except InputError as error:
        raise InputError(f"{place}, {error}") from None
    except (msgspec.DecodeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{place} is damaged, or is not an RLlib episode ({describe(error)}). Copy the file "
            "again."
        ) from None
    if batch is None:
        return None
    policy = state.module_id or DEFAULT_POLICY
    spaces = state.observation_space, state.action_space
    return Fragment(batch, (state.id_, state.agent_id), state.t_started, policy, *spaces)


def _batch(state: _State) -> Record | None:
    if (actions := _steps(state.actions, "actions")) is None:
        return None
    steps = count_rows(actions, "actions")
    observations, rewards = _steps(state.observations, "obs"), _steps(state.rewards, "rewards")
    seen, rewarded = (0 if v is None else count_rows(v) for v in (observations, rewards))
    if (seen, rewarded) != (steps + 1, steps):
        raise ValueError(f"{steps} actions come with {seen} observations and {rewarded} rewards")
    last = np.arange(steps) == steps - 1
    outputs = state.extra_model_outputs
    logged = outputs and outputs.action_logp and _steps(outputs.action_logp, "action_logp")
    return {
        "obs": tree.take(observations, slice(-1)),
        "new_obs": tree.take(observations, slice(1, None)),
        "actions": actions,
        "rewards": rewards,
        "terminateds": last & state.is_terminated,
        "truncateds": last & state.is_truncated,
        "action_logp": logged,
        "eps_id": [state.id_] * steps,
        "agent_id": None if state.agent_id is None else [state.agent_id] * steps,
    }


def _steps(buffer: _Buffer, name: str) -> Tree | None:
    """The piece's own steps with time first, or None if it has none."""
    if isinstance(buffer.data, list) and not (buffer.finalized and buffer.data):
        steps = [_value(step, name) for step in buffer.data[buffer.lookback :]]
        return stack_steps(steps, name, "step {}".format) if steps else None
    values = _value(buffer.data, name, jsonable=True)
    if any(leaf.ndim == 0 for leaf in tree.leaves(values)):
        raise ValueError(f"{name} has no axis of time")
    values = tree.take(values, slice(buffer.lookback, None))
    return values if count_rows(values, name) else None


def _value(stored: Any, name: str, depth: int = 0, jsonable: bool = False) -> Tree:
    """A list is a tuple of parts, unless it holds floats alone. Where all steps are one value, a
    part may also be `jsonable`: plain lists in a list of one, as `to_jsonable([value])` gives."""
    if isinstance(stored, float) or (isinstance(stored, int) and stored < 2**63):
        return np.array(stored)
    if isinstance(stored, dict) and b"nd" in stored:
        return _array(stored, name)
    if depth < tree.MAX_DEPTH and stored:
        if isinstance(stored, list):
            if all(type(item) is float for item in stored):
                return np.array(stored)
            if jsonable and depth and len(stored) == 1 and _starts_with_number(stored[0]):
                return stack_rows(stored[0], name, "step {}".format)
            return tuple(_value(item, name, depth + 1, jsonable) for item in stored)
        if isinstance(stored, dict) and all(type(key) is str for key in stored):
            return {key: _value(item, name, depth + 1, jsonable) for key, item in stored.items()}
    raise ValueError(f"{name} holds something else than numbers, or is nested too deeply")


def _starts_with_number(rows: Any) -> bool:
    first = rows
    while isinstance(first, list) and first:
        first = first[0]
    return first is not rows and isinstance(first, int | float)


def _array(stored: dict[Any, Any], name: str) -> Shaped[np.ndarray, "..."]:
    code, shape, data = stored.get(b"type"), stored.get(b"shape", []), stored.get(b"data")
    if stored.get(b"kind") == b"O":
        raise InputError(
            f"{name}: an array of objects is stored as a pickle, and pickles can run code. Record "
            "again with arrays of numbers."
        )
    code = code.decode("latin1") if isinstance(code, bytes) else code
    if not (
        isinstance(code, str)
        and _NUMBER_TYPE.fullmatch(code)
        and isinstance(data, bytes)
        and isinstance(shape, list)
        and len(shape) <= tree.MAX_DEPTH
        and all(type(size) is int and size >= 0 for size in shape)
    ):
        raise ValueError(f"{name} is not an array of numbers")
    dtype = np.dtype(code)
    if len(data) != math.prod(shape) * dtype.itemsize or (not data and shape[0]):
        raise ValueError(f"{len(data)} bytes of {name} do not make the shape {shape}")
    return np.frombuffer(data, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
