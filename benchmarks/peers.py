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
PURE_JAX = ["rejax==0.1.3", "gymnax==0.0.9", "jax==0.10.2"]  # Rejax fails with a later Gymnax.
REQUIREMENTS = {
    "imitation": [TORCH, "imitation==1.0.1", "mujoco==3.1.6", "imageio"],
    "d3rlpy": [TORCH, "d3rlpy==2.8.1", "mujoco==3.1.6", "imageio"],
    "sb3": STABLE_BASELINES,
    "sbx": STABLE_BASELINES,
    "rejax": PURE_JAX,
    "purejaxrl": PURE_JAX,
    "timm": ["torch==2.14.1", "torchvision==0.29.1", "timm==1.0.32", "transformers==5.27.1"],
    "rllib": [TORCH, "ray[rllib]==2.61.0"],
}

SHARED = {"sbx": "sb3", "purejaxrl": "rejax"}
"""The peers that are built on the same packages as another, and so use its environment."""

ISOLATED = [
    *("unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"),
    *(["--map-root-user"] if os.geteuid() else []),
    *("sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"),
]
"""Before a command that starts Ray, so that it reaches nothing and leaves nothing."""

WITHHELD = (
    *("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC"),
    *("PYTHONDONTWRITEBYTECODE", "JAX_COMPILATION_CACHE_DIR"),
)
"""The shell's limits on threads and its choices of caches, which no contestant inherits."""


class Failed(SystemExit):
    """A contestant ended with an error."""


def python_of(library):
    """The interpreter for a library, whose environment is built on first use."""
    if library == "tutelage":
        return Path(sys.executable)
    folder = HERE / ".peers" / SHARED.get(library, library)
    python, stamp, wanted = folder / "bin" / "python", folder / "installed", REQUIREMENTS[library]
    if not stamp.exists() or stamp.read_text().split() != wanted:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
        stamp.write_text(" ".join(wanted))
    return python


def contest(library, script, *arguments, threads=None, isolated=False, timeout=None, **variables):
    """The last line that a contestant prints, from a new process in an empty folder."""
    command = [python_of(library).absolute(), HERE.resolve() / "contestants" / script]
    command = [*(ISOLATED if isolated else ()), *command, *map(str, arguments)]
    # A peer keeps to its own environment, with the bytecode that was installed there.
    withheld = WITHHELD if library == "tutelage" else (*WITHHELD, "PYTHON")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(withheld)}
    variables = inherited | variables | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(
            command, cwd=scratch, env=variables, capture_output=True, text=True, timeout=timeout
        )
    if done.returncode:
        raise Failed(f"{script} {arguments} failed:\n{done.stderr}")
    return done.stdout.splitlines()[-1]


def versions_of(library, packages):
    """Of those of the packages that a library's environment has."""
    listing = "import importlib.metadata as m\nfor d in m.distributions(): print(d.name, d.version)"
    lines = subprocess.check_output([python_of(library), "-c", listing], text=True).splitlines()
    found = {name.lower().replace("_", "-"): version for name, version in map(str.split, lines)}
    return {package: found[package] for package in packages if package in found}
