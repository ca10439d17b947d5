"""Writing a Dataset in any format.

A format's writer has `write(dataset, out)`, which makes `out` and says what it could not hold.
"""

import importlib
import inspect
from collections.abc import Sequence
from pathlib import Path

from tutelage.core.errors import InputError, suggest
from tutelage.data.dataset import Dataset, in_exact_shapes
from tutelage.data.formats.own import parquet_writer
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


def write(dataset: Dataset, output: Output, format: str) -> list[str]:
    """Gives what the format could not hold."""
    with output.staged() as partial:
        if format == "tutelage":
            parquet_writer.write_shards(dataset, partial)
            return []
        writer = importlib.import_module(f"tutelage.data.formats.{WRITERS[format]}")
        named = "name" in inspect.signature(writer.write).parameters
        naming = {"name": output.place.name if output.kind else output.place.stem} if named else {}
        return list(writer.write(in_exact_shapes(dataset), partial, **naming))
