"""The seconds of a whole process, when the same command has run once before."""

import os
import subprocess
import sys
import time
from pathlib import Path

work, samples = sys.argv[1:]
tutelage, data = Path(sys.executable).with_name("tutelage"), f"{samples}/mujoco/hopper_demos.npz"
command = {
    "train": [tutelage, "train", "--algo", "bc", "--data", data, "--steps", "1"],
    "import": [sys.executable, "-c", "import jax"],
}[work]
os.environ["XDG_CACHE_HOME"] = str(Path.cwd())
subprocess.run(command, check=True)
began = time.perf_counter()
subprocess.run(command, check=True)
print(time.perf_counter() - began)
