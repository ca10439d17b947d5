"""What online RL reaches, with default settings unless a case says otherwise.

    python benchmarks/learning.py [CASE...] [--early]

Each seed trains for the case's steps. Its last checkpoint then runs episodes that the run has not
seen, and the table gives that return, and the step at which an evaluation first met the target.
With --early, a run stops at that step.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from peers import HERE, SAMPLES

import tutelage

sys.path.append(str(HERE.parent / "examples"))


class Case(NamedTuple):
    env: str
    steps: int
    target: float
    config: dict | Callable
    """Or a function that makes it, from the seed and a scratch folder."""
    seeds: int = 5
    episodes: int = 50
    every: int | None = None
    metric: str | None = None
    """One more to give, as its mean over the last fifth of the log."""


def pendulum(algo, **more):
    return Case("Pendulum-v1", 10_000, -200, {"algo": algo, **more}, episodes=100, every=2000)


def scripted(env, policy, episodes):
    """A Source of a scripted controller's demonstrations."""

    def source(context):
        with tempfile.TemporaryDirectory() as folder:
            tutelage.record(env=env, policy=policy, episodes=episodes, out=folder, quiet=True)
            return tutelage.read(folder)

    return source


CARS = scripted("MountainCar-v0", "controllers:rock", 5)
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
    "car-ppo-cloning": Case("MountainCar-v0", 100_000, -130, {"algo": "ppo", "data": CARS}),
}


def trial(case, seed, early):
    """The last checkpoint's return, the step that first met the target, and the case's metric."""
    with tempfile.TemporaryDirectory() as folder:
        run = tutelage.train(
            case.config(seed, folder) if callable(case.config) else case.config,
            env=case.env,
            steps=case.steps,
            seed=seed,
            stop_at_return=case.target if early else None,
            out=Path(folder, "run"),
            settings={"evaluation.every": case.every},
            quiet=True,
        )
        log = list(map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines()))
        met = (
            line["env_steps"] or line["updates"]
            for line in log
            if line.get("eval/return_mean", -math.inf) >= case.target
        )
        evaluated = tutelage.evaluate(run, episodes=case.episodes, seed=1000 + seed)
    late = [line[case.metric] for line in log[-len(log) // 5 :] if case.metric in line]
    print(f"{case.env}, seed {seed}: {evaluated}, after {run.seconds:.0f} s", file=sys.stderr)
    return evaluated.return_mean, next(met, math.inf), statistics.fmean(late or [math.nan])


def cell(values, middle=statistics.median):
    def text(value):
        return "never" if value == math.inf else f"{value:.{0 if abs(value) >= 20 else 2}f}"

    return f"{text(middle(values))} ({', '.join(map(text, values))})"


def main(cases, description, middle=statistics.median):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    parser.add_argument("--early", action="store_true")
    arguments = parser.parse_args()
    print(f"| Case | Steps | Return: {middle.__name__} (each seed) | Target | First met at step |")
    for name in arguments.cases:
        case = cases[name]
        trials = [trial(case, seed, arguments.early) for seed in range(case.seeds)]
        returns, steps, metric = zip(*trials, strict=True)
        row = f"| {name} | {case.steps} | {cell(returns, middle)} | {case.target} | {cell(steps)} |"
        print(row + (f" {case.metric} {cell(metric)}" if case.metric else ""), flush=True)


if __name__ == "__main__":
    main(CASES, __doc__)
