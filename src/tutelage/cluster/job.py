"""Sending a value to another process, with the user's own modules that it may name.

A cluster is sent the modules that your run has imported from the working folder or from beside your
script. A package is sent whole, with its data files but without hidden ones. A module that is
imported only later must be on every machine.
"""

import atexit
import contextlib
import dataclasses
import os
import pickle
import shutil
import site
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from tutelage.core.errors import InputError, describe

MAX_BYTES = 64 * 2**20


class Code(NamedTuple):
    """The imported modules that lie in the working folder or beside the script, and are not
    installed there. A package travels whole, with its data files."""

    folder: str
    path: list[str]
    files: dict[tuple[str, str], bytes]
    """By the folder that they are imported from, and their path in it."""

    @classmethod
    def gather(cls, travels: bool) -> "Code":
        """Unless it `travels`, the other process is on this machine, and needs only the paths."""
        files, size = {}, 0
        for root, file in _local_files() if travels else ():
            if (size := size + file.stat().st_size) > MAX_BYTES:
                raise InputError(
                    f"Your modules hold over {MAX_BYTES >> 20} MiB, with {file}, which is too much "
                    "to send to a cluster. Install them on every machine, or move their data out."
                )
            files[str(root), file.relative_to(root).as_posix()] = file.read_bytes()
        return cls(str(Path.cwd()), [str(Path(entry).absolute()) for entry in sys.path], files)

    def install(self) -> None:
        """Use the originals where this machine has the same, and otherwise the copies."""
        with contextlib.suppress(OSError):
            os.chdir(self.folder)
        sys.path += [entry for entry in self.path if entry not in sys.path]
        if all(_holds(Path(*place), content) for place, content in self.files.items()):
            return
        copies = Path(tempfile.mkdtemp(prefix="tutelage-"))
        atexit.register(shutil.rmtree, copies, ignore_errors=True)
        for (_, name), content in self.files.items():
            (copies / name).parent.mkdir(parents=True, exist_ok=True)
            (copies / name).write_bytes(content)
        sys.path.insert(0, str(copies))


@dataclasses.dataclass(frozen=True)
class PackedJob:
    """Ray would unpickle a value before its modules could be imported, so it travels as bytes."""

    code: Code
    content: bytes

    @classmethod
    def of(cls, value: Any, what: str, travels: bool) -> "PackedJob":
        try:
            content = cloudpickle.dumps(value)
        except Exception as error:
            raise InputError(
                f"{what} cannot be sent to workers ({describe(error)}). Put your code in a "
                "module, and name it as module:attribute."
            ) from None
        return cls(Code.gather(travels), content)

    def open(self) -> Any:
        self.code.install()
        return pickle.loads(self.content)


def _local_files() -> Iterator[tuple[Path, Path]]:
    script = getattr(sys.modules["__main__"], "__file__", None)
    installed = [*sysconfig.get_paths().values(), site.getusersitepackages()]
    roots = {Path.cwd(), Path(script).absolute().parent if script else Path.cwd()}
    roots -= {Path(folder) for folder in installed}
    found: set[tuple[Path, Path]] = set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not file or name.partition(".")[0] in ("__main__", "__mp_main__", "tutelage"):
            continue
        path = Path(file).absolute()
        package = path.name == "__init__.py"
        above = path.parents[name.count(".") + package :]
        if above and above[0] in roots:
            inside = path.parent.rglob("*") if package else [path]
            found |= {(above[0], each) for each in inside if _is_source(each, above[0])}
    yield from sorted(found)


def _is_source(file: Path, root: Path) -> bool:
    hidden = any(part.startswith((".", "__pycache__")) for part in file.relative_to(root).parts)
    return not hidden and file.is_file()


def _holds(file: Path, content: bytes) -> bool:
    try:
        return file.read_bytes() == content
    except OSError:
        return False
