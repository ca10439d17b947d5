"""The files that a folder or a glob stands for, behind symbolic links too.

What cannot be entered or followed is listed like a file, so that reading it fails in plain sight.
"""

import functools
import glob
import os
import stat
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from tutelage.system import swap


def matches(pattern: Path) -> list[Path]:
    """Folders that exist are taken literally, so `my runs [1]/*.json` finds its files."""
    root = next((p for p in pattern.parents if os.path.isdir(p)), Path())  # noqa: PTH112
    if not pattern.name or not pattern.is_relative_to(root):
        return []

    def expanded(rest: Path) -> list[Path]:
        found = glob.glob(str(rest), root_dir=root, recursive=True)  # noqa: PTH207
        return [root / match for match in found]

    rest = pattern.relative_to(root)
    on_the_way = (folder for above in rest.parents[:-1] for folder in expanded(above))
    return expanded(rest) + [folder for folder in on_the_way if _is_closed(folder)]


def files_in(path: Path) -> list[Path]:
    """The visible ones. Linked folders come last, so that a file keeps its plainest name."""
    if not os.path.isdir(path):  # noqa: PTH112
        return [path]
    files: list[Path] = []
    waiting, entered, top = deque([path]), set[Path](), path.resolve()
    while waiting:
        folder = waiting.popleft()
        if (real := folder.resolve()) in entered:
            continue
        entered.add(real)
        if _is_closed(folder) or real in top.parents:
            files.append(folder)
            continue
        swap.settle(folder)
        try:
            entries = sorted(folder.iterdir())
        except FileNotFoundError:  # Its writer has just moved it.
            continue
        for entry in filter(_is_visible, entries):
            try:
                mode = entry.stat().st_mode
            except OSError:
                files += [entry] if entry.is_symlink() else []
                continue
            if stat.S_ISDIR(mode):
                (waiting.append if entry.is_symlink() else waiting.appendleft)(entry)
            elif stat.S_ISREG(mode):
                files.append(entry)
    return files


def each_once(files: Iterable[Path]) -> list[Path]:
    """Without second names for a listed file, such as a link `latest.npz` beside its target."""
    real = functools.cache(os.path.realpath)
    places: dict[Path, Path] = {}
    for file in sorted(files, key=lambda file: len(file.parts)):
        places.setdefault(Path(real(file.parent), file.name), file)
    return [
        file
        for file in places.values()
        if not (os.path.islink(file) and os.path.isfile(file) and Path(real(file)) in places)  # noqa: PTH113, PTH114
    ]


def _is_closed(folder: Path) -> bool:
    if os.path.isdir(folder):  # noqa: PTH112
        return not os.access(folder, os.R_OK | os.X_OK)
    return os.path.islink(folder) and not os.path.exists(folder)  # noqa: PTH110, PTH114


def _is_visible(entry: Path) -> bool:
    # Unity keeps a .meta file beside every asset.
    return entry.suffix != ".meta" and not entry.name.startswith((".", "__MACOSX"))
