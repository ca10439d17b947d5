"""Observations whose cells are the paths of pictures, which lie in the table's folder tree.

A column of observations may hold the paths of JPEG or PNG files of one size. Alone, it gives
images. Beside other columns it gives a dict, with a key for each camera and the key `vector` for
the numbers. Pass the path of the table, and not that of its folder.

Images are read only from the table's folder and those below it, and no link may lead out of there.
Of a path from another machine, the longest ending that exists there is used, so `C:/sim/IMG/1.jpg`
becomes `IMG/1.jpg`. A bare name is also looked for one folder down.

Two kinds of driving log need no options. In Udacity's `driving_log.csv`, with or without a header,
the observation is `center` and the actions are `steering`, `throttle` and `brake`. In a table with
Donkey Car's columns, they are `cam/image_array`, and `user/angle` and `user/throttle`.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.core.tree import Tree
from tutelage.data import limits
from tutelage.data.formats.common import pictures
from tutelage.data.formats.tables import cells
from tutelage.data.formats.tables.cells import EMPTY, Values
from tutelage.data.formats.tables.names import column_name, is_picture
from tutelage.data.formats.tables.sheet import Sheet, is_text, trimmed
from tutelage.system import outputs

NUMBERS = "vector"
"""The part of an observation that holds the numbers beside its pictures."""


def holds_pictures(sheet: Sheet, column: int) -> bool:
    found = sheet.column(column)
    if isinstance(found, list) or not is_text(found):
        return False
    first = trimmed(found[:100]).drop_null() or trimmed(found).drop_null()[:100]
    return any(map(is_picture, first.to_pylist()))


def read_observations(sheet: Sheet, columns: Sequence[int], role: str) -> Values:
    """One column of pictures gives images. With more columns, each is a part of a dict."""
    shown = [column for column in columns if holds_pictures(sheet, column)]
    if not shown:
        return cells.vectors(sheet, columns)
    if len(columns) == 1:
        return _read(sheet, shown[0])
    parts = {column_name(sheet.headers[c], role): (c, _read(sheet, c)) for c in shown}
    if numbers := [column for column in columns if column not in shown]:
        parts[NUMBERS] = numbers[0], cells.vectors(sheet, numbers)
    if len(parts) < len(shown) + bool(numbers):
        raise InputError(
            f"{sheet.name} has two columns of images with one name, or one named {NUMBERS!r}. "
            "Rename it."
        )
    empty = np.all([part.empty for _, part in parts.values()], axis=0)
    arrays: dict[str, Tree] = {}
    for name, (column, part) in sorted(parts.items()):
        if (holed := part.empty & ~empty).any():
            raise sheet.fault(int(holed.argmax()), column, EMPTY)
        arrays[name] = tree.apply(lambda x: x if x.ndim > 1 else x[:, None], part.arrays)
    return Values(arrays, empty)


def _read(sheet: Sheet, column: int) -> Values:
    if sheet.folder is None:
        raise InputError(
            f"{sheet.name} has the paths of images in the column {sheet.headers[column]!r}, but "
            "no folder in which to find them. Save or unzip it as a file beside the images."
        )
    codes, paths = cells.names(sheet, column)
    root, folders, files, owners = sheet.folder.resolve(), dict[str, Path](), [], dict[Path, str]()
    for number, path in enumerate(paths):
        try:
            files.append(_find(root, path, folders))
            other = owners.setdefault(files[-1], path)
            if _parts(other) != _parts(path):
                raise InputError(
                    f"the images {other!r} and {path!r} would both be {files[-1]}. Write "
                    "their paths from the table's folder."
                )
        except InputError as error:
            raise sheet.fault(int(np.argmax(codes == number)), column, str(error)) from None
    outputs.reading(files)
    filled, reached = np.flatnonzero(codes >= 0), [0]

    def picture(number: int) -> bytes:
        reached[0] = int(filled[number])
        return files[int(codes[reached[0]])].read_bytes()

    def reserve(size: int) -> None:
        if (needed := size // len(filled) * sheet.rows) > limits.MAX_UNPACKED_BYTES:
            raise InputError(
                f"the images need {needed:,} bytes, more than the limit of "
                f"{limits.MAX_UNPACKED_BYTES:,}. Make them smaller, or split the table."
            )

    try:
        pixels = pictures.decode(len(filled), picture, "", reserve)
    except InputError as error:
        problem = re.sub(r"^, step \d+: ", "", str(error))
        raise sheet.fault(reached[0], column, f"{paths[codes[reached[0]]]!r}: {problem}") from None
    return Values(
        cells.spread(codes < 0, pixels) if len(filled) < sheet.rows else pixels, codes < 0
    )


def _parts(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", path[:4096]) if part not in ("", ".")]


def _find(root: Path, path: str, folders: dict[str, Path]) -> Path:
    """A path may come from another machine, so the longest end of it that is here counts.

    `folders` remembers the answers, so that pictures from one folder all come from one.
    """
    *above, name = _parts(path) or [""]
    key = "/".join(above)
    try:
        if key not in folders and ".." not in above:
            ends = [above[start:] for start in range(max(len(above) - 16, 0), len(above) + 1)]
            tried = (root.joinpath(*end) for end in ends if ":" not in "".join(end[:1])[1:2])
            found = next(([folder] for folder in tried if (folder / name).is_file()), None)
            found = found or [each for each in root.iterdir() if _has(each, name) and not above]
            if len(found) == 1:
                folders[key] = found[0]
        file = (folders[key] / name).resolve() if key in folders else None
        if file is not None and file.is_relative_to(root) and file.is_file():
            if file.stat().st_size > limits.MAX_LINE_BYTES:
                raise InputError(
                    f"the image {file} is larger than the limit of {limits.MAX_LINE_BYTES:,} "
                    "bytes. Save it smaller."
                )
            return file
    except (OSError, ValueError, RuntimeError):  # No file can have such a name, or links loop.
        pass
    raise InputError(
        f"the image {path[-200:]!r} is not found within {root}, and none is read from elsewhere. "
        f"Copy it there, as {'/'.join([*above[-1:], name]).removeprefix('../')[-200:]!r}, and "
        "write its path so."
    )


def _has(folder: Path, name: str) -> bool:
    try:
        return (folder / name).is_file()
    except PermissionError:
        return False
