"""The spaces that RLlib stores with an episode."""

import base64
import io
import zlib
from typing import Any

import numpy as np
from gymnasium import spaces
from jaxtyping import Shaped

from tutelage.core.episode import Episode
from tutelage.core.spaces import Space, fold
from tutelage.core.tree import Tree
from tutelage.data.formats.rllib.fragments import Fragment

MAX_NPY_HEADER_BYTES = 1024


def stated(piece: Fragment, episode: Episode) -> dict[str, Any]:
    """Keywords for a Dataset. A space that does not describe the values is left to be inferred.

    That is no fault in the file: RLlib's connectors may reshape values before they are recorded.
    """
    return {
        "observation_space": _fitting(piece.observation_space, episode.observations),
        "action_space": _fitting(piece.action_space, episode.actions),
    }


def _fitting(stored: Any, values: Tree) -> Space | None:
    try:
        with np.errstate(all="ignore"):
            return fold(_parts(stored, values))
    except Exception:  # NumPy's parser of headers and Gymnasium's checks raise many kinds.
        return None


def _parts(stored: Any, values: Tree) -> Tree:
    if not isinstance(values, np.ndarray):
        parts = stored["spaces"]
        if len(parts) != len(values):
            raise ValueError("the parts differ")
        if isinstance(values, dict):
            return {key: _parts(parts[key], value) for key, value in values.items()}
        return tuple(map(_parts, parts, values))
    shape, whole = values.shape[1:], values.dtype.kind != "f"
    match stored["space"]:
        case "box":
            low, high = (_array(stored[end], values[0]) for end in ("low", "high"))
            return spaces.Box(low, high, shape, low.dtype.type)
        case "discrete" if whole and not shape:
            return spaces.Discrete(stored["n"], start=stored.get("start", 0))
        case "multi-discrete" if whole:
            return spaces.MultiDiscrete(_array(stored["nvec"], values[0]))
        case "multi-binary" if whole:
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    raise ValueError("the kind differs")


def _array(text: str, like: Shaped[np.ndarray, "*shape"]) -> Shaped[np.ndarray, "*shape"]:
    """Base64 of zlib of an .npy file, unpacked no further than its shape can need."""
    room = 8 * like.size + MAX_NPY_HEADER_BYTES
    stream = io.BytesIO(zlib.decompressobj().decompress(base64.b64decode(text), room))
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if shape != like.shape or dtype.kind not in "biuf":
        raise ValueError("the shape differs")
    return np.frombuffer(stream.read(), dtype).reshape(shape, order="F" if fortran else "C")
