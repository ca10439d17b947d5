"""People's demonstrations with default settings: one line of JSON for each run.

    python benchmarks/people/run_tutelage.py ROW... [--seeds 4 5 6] [--steps N]

It needs gym-pusht and gymnasium-robotics, and reads the recordings from TUTELAGE_SAMPLES. The
seconds are those of the whole call to `train`, with reading, compiling and trials.
"""

import argparse
import functools
import json
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

sys.path += [str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "examples")]

import control_loop
from peers import SAMPLES
from pusht import simulator as pusht

import tutelage

PUSHT, DOOR = (SAMPLES / "human" / name for name in ("pusht_keypoints.npz", "door.npz"))


PIXELS = {"pixels": "img", "agent_pos": "state[0:2]"}


def filmed(seed, folder, steps):
    data = tutelage.read(SAMPLES / "human" / "pusht.zarr", observations=PIXELS)
    return cloned(data, pusht_from_pixels, 100, seed, folder, steps)


def pusht_from_pixels():
    return gymnasium.make("gym_pusht:gym_pusht/PushT-v0", obs_type="pixels_agent_pos")


def door():
    return gymnasium.make("gymnasium_robotics:AdroitHandDoor-v1", max_episode_steps=300)


def cloned(data, env, episodes, seed, folder, steps, given=True, count=None, algo="flow"):
    data = data if count is None else tutelage.Dataset(list(tutelage.read(data))[:count])
    began = time.perf_counter()
    run = tutelage.train(
        algo=algo, data=data, env=env if given else None, seed=seed, steps=steps, out=folder
    )
    seconds = time.perf_counter() - began
    found = tutelage.evaluate(run, env=env, episodes=episodes, settings={"evaluation.envs": 50})
    chosen = {key: value for key, value in run.metrics.items() if key.startswith("tuning/")}
    figures = {"score": found.best_reward_mean, "success": found.success_rate}
    return {"seconds": seconds, "updates": run.updates} | chosen | figures


def exported(seed, folder, steps):
    """The model draws a chunk at every step, so every step is one of the slowest kind."""
    run = tutelage.train(algo="flow", data=PUSHT, seed=seed, steps=steps or 500, out=folder)
    model = tutelage.export(run, out=folder / "policy.onnx")["out"]
    _, seconds = control_loop.drive(control_loop.load(model), pusht(), rate=30)
    shares = {"median_ms": 50, "99th_percentile_ms": 99}
    return {name: 1000 * np.percentile(seconds, share) for name, share in shares.items()}


def first_stage(task, seed, folder, steps):
    """The plan on a program's demonstrations, stopped after its clone has been evaluated."""
    data, began = SAMPLES / "mujoco" / f"{task.lower()}_demos.npz", time.perf_counter()
    run = tutelage.train(
        data=data,
        env=f"{task}-v4",
        seed=seed,
        out=folder,
        callback=lambda line: "eval/return_mean" in line,
    )
    return {"seconds": time.perf_counter() - began, "return": run.evaluation.return_mean}


ROWS = {
    "pusht": functools.partial(cloned, PUSHT, pusht, 200),
    "pusht-bc": functools.partial(cloned, PUSHT, pusht, 200, algo="bc"),
    "pusht-no-env": functools.partial(cloned, PUSHT, pusht, 200, given=False),
    "pusht-50": functools.partial(cloned, PUSHT, pusht, 200, count=50),
    "pusht-pixels": filmed,
    "door": functools.partial(cloned, DOOR, door, 100),
    "door-bc": functools.partial(cloned, DOOR, door, 100, algo="bc"),
    "exported": exported,
    **{t: functools.partial(first_stage, t) for t in ("Hopper", "HalfCheetah", "Walker2d")},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+", choices=ROWS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[4, 5, 6])
    parser.add_argument("--steps", type=int, help="updates, in place of the default")
    arguments = parser.parse_args()
    for row in arguments.rows:
        for number in arguments.seeds:
            with tempfile.TemporaryDirectory() as scratch:
                result = ROWS[row](number, Path(scratch, "run"), arguments.steps)
            print(json.dumps({"row": row, "seed": number} | result), flush=True)
