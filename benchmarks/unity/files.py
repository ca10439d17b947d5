"""Each of ML-Agents' example trainer files trains briefly in a stand-in, or is refused.

    python benchmarks/unity/files.py [PYTHON]

It prints what each is told. PYTHON runs the stand-in.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1]))

from example_files import trained
from peers import SAMPLES
from stand_ins import PYTHON

import tutelage

if __name__ == "__main__":
    python = Path(sys.argv[1]).absolute() if sys.argv[1:] else PYTHON
    for file in sorted((SAMPLES / "mlagents_config").glob("*/*.yaml")):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            name = f"{file.parent.name}/{file.name}"
            if file.parent.name == "poca":
                try:
                    tutelage.train(file, env="unity://editor")
                except tutelage.InputError as error:
                    print(name, "is refused:", str(error).partition("file: ")[2], flush=True)
                continue
            for run in trained(file, python):
                model = "a model" if run.model else "NO MODEL"
                print(name, run.behavior, run.updates, "updates,", model, run.warnings, flush=True)
