"""Each peer in a virtual environment of its own, since their pins conflict with ours."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
SAMPLES = Path(os.environ.get("TUTELAGE_SAMPLES", HERE.parent.parent / "shared" / "data")).resolve()

TORCH = "torch==2.13.0"
STABLE_BASELINES = [TORCH, "stable-baselines3==2.9.2", "sbx-rl==0.28.0", "gymnasium[mujoco]==1.4.0"]
REQUIREMENTS = {
    "imitation": [TORCH, "imitation==1.0.1", "mujoco==3.1.6", "imageio"],
    "d3rlpy": [TORCH, "d3rlpy==2.8.1", "mujoco==3.1.6", "imageio"],
    "sb3": STABLE_BASELINES,
    "sbx": STABLE_BASELINES,
    "rllib": [TORCH, "ray[rllib]==2.61.0"],
}

ISOLATED = [
    *("unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"),
    *(["--map-root-user"] if os.geteuid() else []),
    *("sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"),
]
"""Before a command that starts Ray, so that it reaches nothing and leaves nothing."""


def python_of(library):
    """The interpreter for a library, whose environment is built on first use."""
    if library == "tutelage":
        return Path(sys.executable)
    folder = HERE / ".peers" / library
    python, stamp, wanted = folder / "bin" / "python", folder / "installed", REQUIREMENTS[library]
    if not stamp.exists() or stamp.read_text().split() != wanted:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
        stamp.write_text(" ".join(wanted))
    return python


def contest(library, script, *arguments, threads=None, isolated=False, **variables):
    """The last line that a contestant prints, from a new process in an empty folder."""
    command = [python_of(library).absolute(), HERE.resolve() / "contestants" / script]
    command = [*(ISOLATED if isolated else ()), *command, *map(str, arguments)]
    variables = os.environ | variables | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(command, cwd=scratch, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{script} {arguments} failed:\n{done.stderr}")
    return done.stdout.splitlines()[-1]
