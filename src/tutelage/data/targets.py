"""Writing a Dataset in any format. A format's writer has `write(dataset, out)`, which makes `out`
and says what it could not hold. One that can work an episode at a time also takes `restored`, which
gives an Outline its frames.

`--format` chooses what is written, or else the suffix of `--out` does. `--force` replaces a file,
or a dataset folder of the same format, but never a folder of anything else. The format `tutelage`
holds all that a Dataset has, and `convert` reports whatever another format loses.
"""

import importlib
import inspect
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tutelage.core.conform import Layout
from tutelage.core.errors import InputError, suggest
from tutelage.core.spaces import Space
from tutelage.data import limits
from tutelage.data.dataset import Dataset, facts, in_exact_shapes
from tutelage.data.formats.own import parquet_writer
from tutelage.data.outline import Outline
from tutelage.system import files, outputs
from tutelage.system.outputs import FolderKind, Output

WRITERS = {
    "minari": "minari.writer",
    "rllib_json": "rllib.json_writer",
    "unity_demo": "unity.writer",
    "d4rl_npz": "arrays.d4rl_npz_writer",
    "csv": "tables.csv_writer",
}

BY_SUFFIX = {
    ".json": "rllib_json",
    ".jsonl": "rllib_json",
    ".demo": "unity_demo",
    ".npz": "d4rl_npz",
    ".csv": "csv",
}

STREAMED = ("tutelage", "minari")

MINARI_FILES = {Path("data/metadata.json"), Path("data/main_data.hdf5")}


def choose_format(path: Path, format: str | None) -> str:
    known = {"tutelage", *WRITERS}
    if format is not None and str(format) not in known:
        raise InputError(f"Tutelage cannot write the format '{format}'. {suggest(format, known)}")
    return format or BY_SUFFIX.get(path.suffix.lower(), "tutelage")


def output_for(path: Path, format: str, force: bool, sources: Sequence[Path]) -> Output:
    """Not even `force` writes into a folder of anything else."""

    def entries(folder: Path) -> list[Path]:
        held = outputs.contents(folder)
        if format == "tutelage":  # Other files stay where they are.
            ours = parquet_writer.DATASET.entries(folder)
        else:
            found = {file.relative_to(folder) for entry in held for file in files.within(entry)}
            ours = [folder / "data"] if found == MINARI_FILES else []
        if held and not ours:
            inside = (f"the source {s}" for s in sources if files.real(s).is_relative_to(folder))
            other = next(inside, f"other files than a {format} dataset's")
            raise InputError(
                f"{path} holds {other}, so not even --force replaces it. Choose another --out."
            )
        return ours

    return Output(path, FolderKind(entries) if format in ("tutelage", "minari") else None, force)


def write(
    dataset: Dataset, output: Output, format: str, outline: Outline | None = None
) -> list[str]:
    """Gives what the format could not hold. The dataset may be an `outline`'s."""
    options: dict[str, Any] = {}
    if outline is None:
        dataset = in_exact_shapes(dataset)
    else:
        real = facts(dataset)
        real["observation_space"] = outline.real_space(dataset)
        if format in STREAMED:
            dataset, options = Dataset(dataset, **real), {"restored": outline.restored}
        else:
            _check_size(dataset.steps, real["observation_space"], format)
            dataset = Dataset(outline.restored(dataset), **real)
    with output.staged() as partial:
        if format == "tutelage":
            parquet_writer.write_shards(dataset, partial, **options)
            return []
        writer = importlib.import_module(f"tutelage.data.formats.{WRITERS[format]}")
        if "name" in inspect.signature(writer.write).parameters:
            options["name"] = output.place.name if output.kind else output.place.stem
        return list(writer.write(dataset, partial, **options))


def _check_size(steps: int, space: Space, format: str) -> None:
    leaves: Sequence[Any] = Layout(space, "observation").leaves
    size = steps * sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves)
    if size > limits.MAX_UNPACKED_BYTES:
        raise InputError(
            f"The format {format} is written from memory, and these recordings take {size:,} bytes "
            f"where the limit is {limits.MAX_UNPACKED_BYTES:,}. Choose {' or '.join(STREAMED)}, or "
            "resize the cameras with --set data.options.image_size=[HEIGHT,WIDTH]."
        )
