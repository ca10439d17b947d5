"""Running a program that uses Ray where it can reach nothing but its own loopback.

It has a process namespace of its own too, so nothing that it starts can outlive the test.
"""

import contextlib
import functools
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

UNSHARE = ["unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
AS_ROOT = [] if getattr(os, "geteuid", lambda: 0)() == 0 else ["--map-root-user"]
TRACED = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto", "-o", "trace"]
UNCONNECTED = ("tunl", "sit", "gre", "erspan", "ip6", "ip_vti")  # Some kernels add these anywhere.


@functools.cache
def _obstacle():
    try:
        subprocess.run(_command(["true"]), capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        return f"Ray is tested in a network namespace, which cannot be made here: {error}"
    return None


def _command(program):
    # The shell stays as process 1, to reap orphans.
    return [*UNSHARE, *AS_ROOT, "sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh", *program]


def isolated(*arguments, cwd, timeout=600):
    """Run Python with these arguments, and give what it printed. It must succeed."""
    if reason := _obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with tempfile.TemporaryDirectory() as short:  # The paths of sockets hold about 100 bytes.
        done = subprocess.run(
            _command([sys.executable, *map(str, arguments)]),
            cwd=cwd,
            env=os.environ | {"RAY_TMPDIR": short, "RAY_AUTH_TOKEN": "for-a-test"},
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    return done.stdout


def inside(file, cwd):
    """Run a file of tests in isolation. Their names must not start with test_."""
    tail = isolated(
        "-m", "pytest", "-q", "-x", "--tb=short", "-p", "no:cacheprovider", file, cwd=cwd
    )
    assert "passed" in tail and "skipped" not in tail, tail


def require_isolation():
    """For those files, in case one is run by hand."""
    if [name for _, name in socket.if_nameindex() if not name.startswith(UNCONNECTED)] != ["lo"]:
        pytest.exit("This file starts Ray. Run it through tests/cluster/test_ray_workers.py.")


def assert_only_loopback(trace):
    """In the file that a command wrote under TRACED."""
    calls = [line for line in trace.read_text().splitlines() if "AF_INET" in line]
    loopback = re.compile(r'"(::ffff:)?127\.0\.0\.1"|"::1"')
    others = [line for line in calls if not loopback.search(line)]
    assert len(calls) > 10 and not others, others


def processes():
    """The command lines of all others in the namespace, by id, but for its shell."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            found[int(folder.name)] = (
                (folder / "cmdline").read_text().replace("\0", " ").strip()[:200]
            )
    return {pid: line for pid, line in found.items() if line and pid not in (1, os.getpid())}


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, processes()
        time.sleep(0.1)
