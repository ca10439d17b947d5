"""Pytrees as safetensors files."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import safetensors.numpy

from tutelage.core.errors import InputError, describe
from tutelage.store import names
from tutelage.system import files

T = TypeVar("T")

ANY_LENGTH = re.compile(r"replay\.(rows\.|frames|ahead)|demonstrations\.[^.]+\.(buffer|links)\.")
"""The arrays whose number of rows is not known before they are read."""


def write(path: Path, arrays: Any) -> None:
    stored = {key: np.asarray(leaf, order="C") for key, leaf in names.named(arrays).items()}
    with files.staged(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # The user's usual one; safetensors would leave 0600.
        safetensors.numpy.save_file(stored, partial)
        partial.chmod(mode)


def fitted(stored: Mapping[str, np.ndarray], like: T, folder: Path) -> T:
    """The arrays of the checkpoint in `folder`, in the structure of a pytree like them."""
    wanted = names.named(like)
    for key in [*wanted, *stored]:
        had, needs = (side[key].shape if key in side else "absent" for side in (stored, wanted))
        any_length = ANY_LENGTH.match(key) and had[1:] == needs[1:]
        if had != needs and not any_length:
            raise InputError(
                f"{folder} does not fit these networks: {key} is {had} there and {needs} "
                "here. Use the spaces, the trunk and the sizes that it was trained with."
            )
    arrays = [stored[key].astype(leaf.dtype, copy=False) for key, leaf in wanted.items()]
    restored: T = jax.tree.unflatten(jax.tree.structure(like), arrays)
    return restored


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
            f"The checkpoint {folder} is damaged ({cause}). Copy the whole run folder again."
        ) from None
