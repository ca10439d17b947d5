"""What learning by playing reaches, with default settings unless a case says otherwise.

    python benchmarks/learning.py [CASE...] [--early]

Each seed trains for the case's steps. Its last checkpoint then plays episodes that the run has not
seen, and the table gives that return, and the step at which an evaluation first met the target.
With --early, a run stops at that step.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from peers import HERE, SAMPLES

import tutelage

sys.path.append(str(HERE.parent / "examples"))


class Case(NamedTuple):
    env: str
    steps: int
    target: float
    config: dict
    seeds: int = 5
    episodes: int = 50
    every: int | None = None


def pendulum(algo, **more):
    return Case("Pendulum-v1", 10_000, -200, {"algo": algo, **more}, episodes=100, every=2000)


def scripted_cars(context):
    """Five demonstrations of a scripted controller."""
    with tempfile.TemporaryDirectory() as folder:
        tutelage.record(env="MountainCar-v0", policy="controllers:rock", episodes=5, out=folder)
        return tutelage.read(folder)


LOG = str(SAMPLES / "rllib_json" / "cartpole_large.json")
WANDERING = {"name": "ou", "sigma": 0.15, "theta": 0.02}
CASES = {
    "cartpole-ppo": Case("CartPole-v1", 100_000, 475, {"algo": "ppo"}),
    "cartpole-dqn": Case("CartPole-v1", 100_000, 475, {"algo": "dqn"}),
    "cartpole-pg": Case("CartPole-v1", 100_000, 475, {"algo": "pg"}),
    "pendulum-sac": pendulum("sac"),
    "pendulum-td3": pendulum("td3"),
    "pendulum-ddpg-gaussian": pendulum("ddpg", explore="gaussian"),
    "pendulum-ddpg-ou": pendulum("ddpg", explore="ou"),
    "pendulum-ddpg-parameter": pendulum("ddpg", explore="parameter"),
    "car-td3-ou": Case(
        "MountainCarContinuous-v0", 40_000, 90, {"algo": "td3", "explore": WANDERING}
    ),
    "cheetah-sac": Case("HalfCheetah-v4", 150_000, 4000, {"algo": "sac"}, seeds=3, episodes=10),
    "cheetah-td3": Case("HalfCheetah-v4", 150_000, 4000, {"algo": "td3"}, seeds=3, episodes=10),
    "pg-plain": Case("CartPole-v0", 40_000, 190, {"algo": "pg"}, every=512),
    "pg-cloning": Case("CartPole-v0", 40_000, 190, {"algo": "pg", "data": LOG}, every=512),
    "car-ppo-plain": Case("MountainCar-v0", 100_000, -130, {"algo": "ppo"}),
    "car-ppo-cloning": Case(
        "MountainCar-v0", 100_000, -130, {"algo": "ppo", "data": scripted_cars}
    ),
}


def trial(case, seed, early):
    with tempfile.TemporaryDirectory() as folder:
        run = tutelage.train(
            case.config,
            env=case.env,
            steps=case.steps,
            seed=seed,
            stop_at_return=case.target if early else None,
            out=folder,
            settings={"evaluation.every": case.every},
            quiet=True,
        )
        log = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
        met = (
            line["env_steps"]
            for line in log
            if line.get("eval/return_mean", -math.inf) >= case.target
        )
        played = tutelage.evaluate(run, episodes=case.episodes, seed=1000 + seed)
        return played.return_mean, next(met, math.inf)


def cell(values):
    def text(value):
        return "never" if value == math.inf else f"{value:.0f}"

    return f"{text(statistics.median(values))} ({', '.join(map(text, values))})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--early", action="store_true")
    arguments = parser.parse_args()
    print("| Case | Steps | Return: median (each seed) | Target | First met at step |")
    for name in arguments.cases:
        case = CASES[name]
        returns, steps = zip(
            *(trial(case, seed, arguments.early) for seed in range(case.seeds)), strict=True
        )
        print(
            f"| {name} | {case.steps} | {cell(returns)} | {case.target} | {cell(steps)} |",
            flush=True,
        )
