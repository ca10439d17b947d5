"""Processes that must not outlive this one, however it ends."""

import subprocess


def killer_of(ids: list[int]) -> "subprocess.Popen[bytes]":
    """A shell that kills these processes when this one is gone, which closes its pipe. A negative
    id is that of a group."""
    watching = ["sh", "-c", 'read _; kill -s KILL -- "$@"', "sh", *map(str, ids)]
    pipe, unseen = subprocess.PIPE, subprocess.DEVNULL
    return subprocess.Popen(watching, stdin=pipe, stderr=unseen, start_new_session=True)
