"""What `kill -9` would leave of a folder, at each change that a command makes to it.

Python announces every rename, removal, new folder and opening for writing before it happens. A
killed process runs no more code, so a copy of the folder that is taken then is what it would leave.
A file that has grown since the last announcement is also taken as if it were half written.

Run as a program, this file makes a real kill: python kills.py NUMBER COMMAND...
"""

import contextlib
import os
import re
import runpy
import shutil
import signal
import sys
import threading
from pathlib import Path

CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.truncate", "os.link"}
SCRATCH = re.compile(r"(\.partial|\.stale)-[0-9a-f]{8}.*")

_listeners = []
_inside = threading.local()


def _announce(event, arguments):
    if _listeners and not getattr(_inside, "busy", False):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (event in CHANGES or writes) and not isinstance(arguments[0], int):
            _inside.busy = True
            try:
                _listeners[-1](os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100
            finally:
                _inside.busy = False


sys.addaudithook(_announce)


@contextlib.contextmanager
def before_each_change(folder, call):
    _listeners.append(lambda path: path.startswith(str(folder)) and call())
    try:
        yield
    finally:
        _listeners.pop()


def contents(folder):
    """The bytes of each file, and None for each folder."""
    return {
        path.relative_to(folder).as_posix(): None if path.is_dir() else path.read_bytes()
        for path in sorted(Path(folder).rglob("*"))
    }


def restore(folder, state):
    for entry in Path(folder).iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    for name, content in state.items():
        Path(folder, name).mkdir() if content is None else Path(folder, name).write_bytes(content)


def states_left_by(command, folder):
    """The number of changes, and each state that a kill can leave. Of those that differ only
    inside a scratch folder, which nothing reads, one is given."""
    found, sizes, changes = {}, {}, []

    def note(state):
        shape = {(SCRATCH.sub("*", name), "." in name and SCRATCH.search(name) is None and data)
                 for name, data in state.items()}  # fmt: skip
        found.setdefault(frozenset(shape), state)

    def look():
        state = contents(folder)
        inodes = {name: Path(folder, name).stat().st_ino for name in state if state[name]}
        for name, inode in inodes.items():
            if changes and (before := sizes.get(inode, 0)) < len(state[name]):
                note(state | {name: state[name][: (before + len(state[name])) // 2]})
        sizes.clear()
        sizes.update({inode: len(state[name]) for name, inode in inodes.items()})
        changes.append(note(state))

    with before_each_change(folder, look):
        command()
    look()
    return len(changes) - 1, list(found.values())


if __name__ == "__main__":
    left = [None] * int(sys.argv.pop(1))
    with before_each_change(
        Path.cwd(), lambda: left.pop() if left else os.kill(os.getpid(), signal.SIGKILL)
    ):
        runpy.run_module("tutelage", run_name="__main__")
