"""How fast recordings load, beside the plainest way to read the same files.

python benchmarks/reading.py

The steps have Hopper's sizes, in episodes of 1000. Each time is the least of three.
"""

import json
import os
import tempfile
import time
from pathlib import Path

import minari
import numpy as np
import pyarrow.csv
import pyarrow.parquet

import tutelage


def dataset(steps):
    rng = np.random.default_rng(0)

    def episode():
        seen, done, paid = (rng.normal(size=s).astype("f") for s in [(1001, 11), (1000, 3), 1000])
        return tutelage.Episode(seen, np.tanh(done), paid, truncated=True)

    return tutelage.Dataset(episode() for _ in range(steps // 1000))


def with_minari(path):
    os.environ["MINARI_DATASETS_PATH"] = str(path.parent)
    return list(minari.load_dataset(path.name).iterate_episodes())


def with_json(path):
    with path.open() as lines:
        return [json.loads(line) for line in lines]


OTHERS = {
    "tutelage": ("PyArrow", pyarrow.parquet.read_table),
    "csv": ("PyArrow", pyarrow.csv.read_csv),
    "minari": ("Minari", with_minari),
    "rllib_json": ("json.loads", with_json),
}


def seconds(read, path):
    def once():
        began = time.perf_counter()
        read(path)
        return time.perf_counter() - began

    return min(once() for _ in range(3))


print("| Format | 100,000 steps | 1,000,000 | Growth | The other | Its time | Ours over it |")
for name, (other, plainly) in OTHERS.items():
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small-v0"), Path(folder, "large-v0")
        for path, steps in ((small, 100_000), (large, 1_000_000)):
            tutelage.convert(dataset(steps), out=path, format=name)
        few, many = seconds(tutelage.read, small), seconds(tutelage.read, large)
        theirs = seconds(plainly, large)
    print(
        f"| `{name}` | {few:.3f} s | {many:.2f} s | {many / few:.1f} | {other} | {theirs:.2f} s "
        f"| {many / theirs:.2f} |",
        flush=True,
    )
