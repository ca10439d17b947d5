"""Running a program that uses Ray where it can reach nothing but its own loopback.

It has a process namespace of its own too, so nothing that it starts can outlive the test.
"""

import functools
import os
import subprocess
import sys
import tempfile

import pytest

UNSHARE = ["unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
AS_ROOT = [] if getattr(os, "geteuid", lambda: 0)() == 0 else ["--map-root-user"]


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
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    return done.stdout
