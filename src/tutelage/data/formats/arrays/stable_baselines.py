"""The npz files of Stable Baselines 2, and those of OpenAI Baselines from which they derive.

The npz files of Stable Baselines 2 and of OpenAI Baselines keep no final observations, and do not
say why an episode ended. Every end is read as termination, except that of a last episode with no
entry in `episode_returns`. If `obs` holds the paths of images, their folder must lie beside the
file. OpenAI Baselines pickles episodes of unequal lengths, and such files are refused.
"""

import re
from collections.abc import Sequence
from functools import partial as bound
from pathlib import Path

import numpy as np
from jaxtyping import Shaped, UInt8

from tutelage.core.errors import InputError
from tutelage.data import limits
from tutelage.data.dataset import Dataset, Piece, join
from tutelage.data.formats.arrays import flat_steps, npz
from tutelage.data.formats.common import archives, episode_wise, heads, pictures

BY_STEP = ("obs", "actions", "episode_starts")
BY_EPISODE = ("obs", "acs")
PICTURE = re.compile(r"recorded_images/[0-9]+\.(jpg|png)")


def recognises(path: Path, head: bytes) -> bool:
    if _is_picture(path):
        return any(path.parent.parent.glob("*.npz"))
    return npz.holds(path, head, *BY_STEP) or npz.holds(path, head, *BY_EPISODE)


def read(files: Sequence[Path]) -> Dataset:
    if not (recordings := [file for file in files if not _is_picture(file)]):
        raise InputError(f"{files[0].parent} holds only images. Name the npz file beside it.")
    datasets = [
        _by_episode(file) if "acs" in npz.keys(file) else _by_step(file) for file in recordings
    ]
    return flat_steps.with_single_choices(join(datasets))


def pieces(files: Sequence[Path]) -> list[Piece]:
    recordings = (file for file in files if not _is_picture(file))
    return [Piece(file.stat().st_size, bound(read, [file])) for file in recordings]


def _is_picture(path: Path) -> bool:
    return bool(PICTURE.fullmatch(f"{path.parent.name}/{path.name}"))


def _by_step(file: Path) -> Dataset:
    arrays = npz.load(file, BY_STEP, optional=("rewards", "episode_returns"), texts=["obs"])
    returns = arrays.pop("episode_returns", None)
    seen = arrays.pop("obs")
    arrays["observations"] = _pictures(seen, file) if seen.dtype.kind in "SU" else seen
    flat_steps.check_shapes(arrays, file)
    starts = arrays.pop("episode_starts").ravel()
    # A start is the previous step's done flag. The last episode has one if it has a return.
    finished = returns is None or returns.size > np.count_nonzero(starts[1:])
    arrays["terminals"] = np.append(starts[1:] != 0, finished)
    arrays["timeouts"] = np.append(np.zeros(len(starts) - 1, bool), not finished)
    return flat_steps.to_dataset(arrays, file)


def _by_episode(file: Path) -> Dataset:
    arrays = npz.load(file, BY_EPISODE, optional=["rews"])
    shapes = {key: array.shape for key, array in arrays.items()}
    if len({shape[:2] for shape in shapes.values()}) > 1 or arrays["acs"].ndim < 2:
        raise InputError(
            f"{file} has the shapes {shapes}, which must all start with (episodes, steps). "
            "Save it again."
        )
    episodes = (
        episode_wise.make(
            f"{file}, episode {number}",
            arrays["obs"][number],
            actions,
            arrays["rews"][number] if "rews" in arrays else None,
            terminated=True,
        )
        for number, actions in enumerate(arrays["acs"])
    )
    return Dataset(episodes, name=str(file))


def _pictures(paths: Shaped[np.ndarray, "..."], file: Path) -> UInt8[np.ndarray, "rows ..."]:
    """The paths start from where the recorder ran, and end in a folder beside the npz file."""
    home, names = file.parent.resolve(), paths.ravel().tolist()

    def picture(row: int) -> bytes:
        text = names[row].decode() if isinstance(names[row], bytes) else names[row]
        path = home.joinpath(*re.split(r"[/\\]", text)[-2:]).resolve()
        if not path.is_relative_to(home) or not path.is_file():
            raise InputError(
                f"{file}, row {row}: the image {text} is not in a folder beside the file. Move "
                "its folder there."
            )
        return heads.of(path, min(path.stat().st_size, limits.MAX_LINE_BYTES))

    pixels = pictures.decode(
        len(names), picture, file, lambda size: archives.check_unpacked_size(size, file)
    )
    # Four stacked frames went to OpenCV as they were, and it took them for BGRA.
    return pixels[..., [2, 1, 0, 3]] if pixels.shape[-1] == 4 else pixels
