"""Ordinary runs, timed from their own log: from its first line, after compiling, to its last."""

import json
import sys

import tutelage

work, samples = sys.argv[1:]

CONFIGS = {
    "cloning": {
        "algo": "bc",
        "data": f"{samples}/mujoco/hopper_demos.npz",
        "steps": 60_000,
        "action_bounds": [-1, 1],
        "learner": {"hidden": [64, 64], "batch_size": 64},
    },
}

run = tutelage.train(CONFIGS[work], quiet=True)
first, *_, last = map(json.loads, (run.path / "metrics.jsonl").read_text().splitlines())
count = "env_steps" if run.env_steps else "updates"
print((last[count] - first[count]) / (last["seconds"] - first["seconds"]))
