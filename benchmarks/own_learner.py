"""What the AWAC of examples/awac.py reaches, and how fast it updates beside our own learners.

    python benchmarks/own_learner.py

All learn from the medium Pendulum log, with an actor and two critics of 64 × 64 and batches of 128.
Run it on an idle machine.
"""

import statistics
import sys
import tempfile
import time

import logs
from learning import cell
from peers import HERE

import tutelage

sys.path.append(str(HERE.parent / "examples"))

from awac import AWAC

TASK = {"data": logs.MEDIUM, "action_units": "normalized", "env": "Pendulum-v1", "offline": True}
SIZE = {"learner": {"hidden": [64, 64], "batch_size": 128}, "evaluation": {"every": 0}}


def train(algo, **keywords):
    with tempfile.TemporaryDirectory() as folder:
        run = tutelage.train(TASK | SIZE, algo=algo, out=folder, quiet=True, **keywords)
        return tutelage.load(run)


def rate(algo):
    """From the first line of the log, by when all is compiled."""
    marks = []
    train(algo, steps=10_000, callback=lambda line: marks.append((line["updates"], time.time())))
    return (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1])


if __name__ == "__main__":
    policies = [train(AWAC, steps=20_000, seed=seed) for seed in range(1, 6)]
    returns = [tutelage.evaluate(p, env="Pendulum-v1", episodes=100).return_mean for p in policies]
    print(f"AWAC's return, seeds 1 to 5: {cell(returns, statistics.mean)}")
    learners = {"AWAC": AWAC, "sac": "sac", "iql": "iql"}
    rates = [[rate(algo) for algo in learners.values()] for _ in range(3)]
    for name, each in zip(learners, zip(*rates, strict=True), strict=True):
        print(f"{name}: {cell(each)} updates a second")
