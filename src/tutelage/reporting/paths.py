"""Absolute paths, of any system, cut down to their last part."""

import contextlib
import getpass
import re
from collections.abc import Callable, Iterator
from pathlib import Path

_START = r"(?:(?<![\w/\\.~…•*)\]}>])|(?<=\\[nt]))"
_POSIX_ROOT = r"(?!(?<=:)//[^/])(?:~[\w.-]{0,64}+|(?:\.\./){0,64}\.\.)?/++"
_WINDOWS_ROOT = r"(?:[A-Za-z]:(?:\\++|/(?!/))|\\{2,4}+(?:\?\\++[A-Za-z]:\\++)?)"


def _path(root: str, slashes: str) -> str:
    """A folder's name may have a few spaces, unless it seems to end a file's name or a clause."""
    word = rf"""(?:[^\s{slashes}'"`<>|,;:]|[',](?=\w))++"""
    spaced = rf"(?:(?<!\.)(?<!\.\w\w\w)(?<!\.\w\w\w\w)[ ](?![~.]){word}){{0,4}}"
    return rf"{root}(?=[^\s{slashes}])(?:{word}{spaced}[{slashes}]++)*+(?:{word})?"


_ROOT = rf"(?:{_WINDOWS_ROOT}|{_POSIX_ROOT})"
_WHOLE = re.compile(rf"{_ROOT}[^\s/\\].*+")
_WITHIN = re.compile(
    rf"""(?<=(['"`])){_ROOT}[^\s/\\](?:(?!\1).){{0,4096}}+(?=\1(?!\w))"""
    rf"|{_START}(?:" + _path(_WINDOWS_ROOT, r"/\\") + "|" + _path(_POSIX_ROOT, "/") + ")"
)
_USER = re.compile(r"(?:^|[/\\])(?:home|Users)[/\\]++([^/\\]++)|^~([\w.-]++)", re.IGNORECASE)


def is_absolute(text: str) -> bool:
    return _WHOLE.fullmatch(text) is not None


def folders(path: str) -> Iterator[str]:
    """Those on the way to a path, each with its closing slash."""
    return (path[: slash.end()] for slash in re.finditer(r"(?<=[^/\\:])[/\\]+", path[:1024]))


def users(path: str) -> Iterator[str]:
    """Whose home folder the path leads through."""
    return (found[1] or found[2] for found in _USER.finditer(path))


def own_user() -> Iterator[str]:
    with contextlib.suppress(OSError, KeyError, RuntimeError):
        yield Path.home().name
        yield getpass.getuser()


def short(path: str, anonymous: Callable[[str], str]) -> str:
    """`anonymous` takes users' names out of the part that is left."""
    posix = path.startswith(("/", "~", "."))
    parts = [part for part in re.split("/" if posix else r"[/\\]", path) if part]
    last = anonymous(parts[-1]) if parts else ""
    if len(parts) < 2 and last == path.strip("/"):
        return path  # Such as /tmp or a ROS topic, which tells nothing of a machine.
    return "~" if len(parts) > 1 and parts[-2].lower() in ("home", "users") else f"…/{last}"


def shortened(text: str, anonymous: Callable[[str], str]) -> str:
    def replacement(found: re.Match[str]) -> str:
        path = found[0].rstrip(".)]}")
        return short(path, anonymous) + found[0][len(path) :]

    return _WITHIN.sub(replacement, text)
