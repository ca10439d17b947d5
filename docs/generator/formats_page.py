"""The page of data formats: what is read and written, with the readers' options and limits."""

import importlib
import inspect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tutelage.core import spaces, tree
from tutelage.data import infer, limits, targets
from tutelage.data.formats.common import archives
from tutelage.data.formats.detect import FORMATS
from tutelage.data.formats.options import MEANINGS, OF_ALL_FILES
from tutelage.data.formats.tables import sheet
from tutelage.data.formats.tables.files import text, xlsx
from tutelage.data.process import formula

from .from_docstrings import sections
from .tables import shown, table

OVERVIEW = {
    "tutelage": ("A folder of Parquet shards", "Shard"),
    "table": ("CSV, TSV, JSON lines, Parquet or xlsx", "File"),
    "rllib_json": ("RLlib's JSON lines, also gzipped or zipped", "Group of files"),
    "rllib_parquet": ("RLlib's Parquet, of steps or of episodes", "Group of files"),
    "minari": ("A Minari folder, in HDF5, Arrow or Parquet", "Range of episodes"),
    "d4rl": ("Plain arrays in HDF5", "File"),
    "d4rl_npz": ("Plain arrays in npz", "File"),
    "d3rlpy": ("d3rlpy's HDF5", "File"),
    "imitation_npz": ("The npz of `imitation`", "File"),
    "imitation_arrow": ("A folder of Arrow streams from `imitation`", "File"),
    "stable_baselines": ("The npz of Stable Baselines 2 or OpenAI Baselines", "File"),
    "robomimic": ("robomimic's HDF5", "Range of episodes"),
    "aloha": ("The HDF5 of ALOHA and ACT", "File"),
    "lerobot": ("A LeRobot folder", "Episode"),
    "zarr": ("Diffusion Policy's Zarr, as a folder or a zip", "Range of episodes"),
    "unity_demo": ("ML-Agents' `.demo`", "File"),
}
"""Each format's files, and the pieces by which it is streamed."""

READERS = "data/formats/"
TABLES, PROCESS = f"{READERS}tables/", f"{READERS}tables/process/"
FURTHER = {"unity_demo": [f"{READERS}unity/channels.py"]}

FILES = {
    "## Finding files": [f"{READERS}detect.py"],
    "### Damaged files": [f"{READERS}common/damage.py"],
    "### Renaming and slicing observations": [f"{READERS}common/key_map.py"],
    "### Named columns": ["data/columns.py"],
}
OWN_DATA = {
    "## Tables": [f"{TABLES}reader.py"],
    "### Columns": [f"{TABLES}{name}.py" for name in ("names", "cells", "actions")],
    "### Episodes": [f"{TABLES}{name}.py" for name in ("steps", "order", "clocks")],
    "### Images in a table": [f"{TABLES}picture_paths.py"],
    "## Historians' exports": [f"{PROCESS}steps.py"],
    "### Formulas": ["data/process/formula.py"],
    "### Bad cells": [f"{PROCESS}tags.py", "data/process/sensors.py"],
    "### Times": [f"{PROCESS}timing.py", f"{PROCESS}cutting.py"],
    "### Resampling": [f"{PROCESS}resampling.py"],
    "## Ray Datasets": ["data/ray_data.py"],
}
USES = {
    "## Spaces and units": ["data/infer.py", "data/checks/idle.py", "data/pixels.py"],
    "### Action units and bounds": ["run/action_units.py", "run/action_bounds.py"],
    "## What `inspect` finds": [
        "api/reading.py",
        *(f"data/checks/{name}.py" for name in ("doctor", "symptoms")),
    ],
    "### What training repairs": ["data/checks/repair.py"],
    "## Writing": ["api/converting.py"],
    "### What each format holds": [
        "data/targets.py",
        f"{READERS}common/whole_steps.py",
        *(f"{READERS}{module.replace('.', '/')}.py" for module in targets.WRITERS.values()),
    ],
    "## Streaming": ["data/shards.py"],
    "## Thinning, and states alone": ["data/table.py"],
    "## Cameras": [],
    "### Resizing": ["data/resizing.py"],
    "### The frame cache": ["data/frame_cache.py"],
    "### Large recordings": ["data/outline.py"],
    "### Augmentation": ["parts/augmentation.py"],
    "### Encoders": ["run/cameras.py", "nets/encoders/pretrained.py", "nets/encoders/encoder.py"],
    "## Trainer files": ["config/mlagents.py", "config/mlagents_gaps.py"],
}


def page() -> Iterator[str]:
    yield "# Data formats"
    yield (
        "[Data](../data.md) introduces reading, inspecting and converting. This page has the rules "
        "of each format,\nthe readers' [options](#options) and the [limits](#limits)."
    )
    yield table(("Format", "Files", "Written", "[Streams](#streaming) by"), _overview())
    yield from sections(FILES)
    yield "## Options"
    yield (
        "Give an option as `--set data.options.NAME=VALUE`, or as a keyword of `tutelage.read`.\n"
        "One that names columns or arrays takes a name or a list of names. In tables, `d4rl`, "
        "`d4rl_npz` and `zarr` it also\ntakes a pattern such as `joint_*`, and `[]` says that "
        "there is no such column or array."
    )
    yield "[The settings](settings.md#dataoptions) list them all."
    yield "## Formats"
    yield from sections({f"### `{name}`": _files(name) for name in OVERVIEW if name != "table"})
    yield from sections(OWN_DATA | USES)
    yield "## Limits"
    yield from _limits()


def options_by_format() -> dict[str, dict[str, Any]]:
    """For each option, the formats that have it, each with its default."""
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, format in sorted(FORMATS.items()):
        reader = importlib.import_module(f"tutelage.data.formats.{format.module}")
        _, *options = inspect.signature(reader.read).parameters.values()
        for option, default in (OF_ALL_FILES | {o.name: o.default for o in options}).items():
            found[option][name] = default
    return found | {"like": {"A Ray Dataset": None}}


def option_rows() -> Iterator[Sequence[str]]:
    for option, defaults in sorted(options_by_format().items()):
        (default,) = set(defaults.values())
        formats = ", ".join(f"`{name}`" if name in FORMATS else name for name in defaults)
        formats = "All" if defaults.keys() == FORMATS.keys() else formats
        yield (
            f"`{option}`",
            shown(default),
            formats,
            MEANINGS[option].replace("](#", "](formats.md#"),
        )


def _overview() -> Iterator[Sequence[str]]:
    for name, (files, piece) in OVERVIEW.items():
        written = "Yes" if name in ("tutelage", *targets.WRITERS) else ""
        anchor, written = ("tables", "As `csv`") if name == "table" else (name, written)
        yield f"[`{name}`](#{anchor})", files, written, piece


def _files(format: str) -> list[str]:
    return [f"{READERS}{FORMATS[format].module.replace('.', '/')}.py", *FURTHER.get(format, [])]


def _limits() -> Iterator[str]:
    unpacked, line = _size(limits.MAX_UNPACKED_BYTES), _size(limits.MAX_LINE_BYTES)
    ratio = f"{archives.MAX_DEFLATE_RATIO:,} times the file's size"
    rows = {
        "One compressed file or shard, unpacked": unpacked,
        "Compressed arrays and decoded images of one HDF5 file": f"{unpacked}, and {ratio}",
        "What is read at once of ALOHA's files, LeRobot's cameras or a Zarr buffer": (
            f"{unpacked} decoded. Training streams more"
        ),
        "One line of JSON, record, packed column, Zarr chunk or image file": line,
        "One image, or one stored space": f"{spaces.MAX_SIZE:,} numbers",
        "Nesting of dicts and tuples": f"{tree.MAX_DEPTH} levels",
        "One table": f"{sheet.MAX_COLUMNS:,} columns and {sheet.MAX_CELLS:,} cells",
        "One table's images": f"{unpacked} decoded",
        "One workbook": (
            f"{_size(xlsx.MAX_BYTES)} unpacked, and {xlsx.MAX_EXTENT:,} cells from A1 to the last "
            "that is filled"
        ),
        "One line of CSV": _size(text.MAX_ROW_BYTES),
        "Lines above a table's header": f"{text.TITLE_LINES - 1}",
        "Different text actions": f"{infer.MAX_CHOICES:,}",
        "One formula": f"{formula.MAX_LENGTH:,} characters, nested {formula.MAX_DEPTH} terms deep",
    }
    yield table(("What", "At most"), rows.items())
    yield (
        "NaN, infinity and values too large for float32 are refused, with their place. So are PNGs "
        "of 16 bits a channel,\nand HDF5 files that keep values in other files, by external links, "
        "virtual datasets or external storage."
    )


def _size(count: int) -> str:
    return f"{count / 2**30:g} GiB" if count >= 2**30 else f"{count / 2**20:g} MiB"
