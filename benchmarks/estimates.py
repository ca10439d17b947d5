"""How far the estimates from logs can be trusted.

    python benchmarks/estimates.py [ranking] [intervals]

ranking: fitted Q evaluation orders Pendulum policies by the medium log alone. They are checkpoints
of a SAC run that never sees the log, chosen to lie evenly between its worst return and its best.

intervals: how often each 95% interval holds the true value, over many logs of the tests' MDP.
"""

import collections
import contextlib
import sys
import tempfile

import numpy as np
from offline import MEDIUM
from peers import HERE
from scipy.stats import spearmanr

import tutelage

sys.path.append(str(HERE.resolve().parent / "tests"))

import mdp

LOGS = 20
POLICIES = 10


def ranking():
    for seed in range(3):
        rank_one_run(seed)


def rank_one_run(seed):
    settings = {"keep_every": 100, "evaluation.every": 0}
    run = tutelage.train(
        algo="sac", env="Pendulum-v1", steps=5000, seed=seed, settings=settings, quiet=True
    )

    def evaluated(step, episodes, seed):
        return tutelage.evaluate(run, checkpoint=step, episodes=episodes, seed=seed).return_mean

    rough, chosen = {step: evaluated(step, 10, 1) for step in range(100, 5001, 100)}, []
    for level in np.linspace(min(rough.values()), max(rough.values()), POLICIES):
        chosen.append(min(rough.keys() - chosen, key=lambda step: abs(rough[step] - level)))
    print("| Step | Return | Estimate |")
    pairs = []
    for step in chosen:
        estimates = tutelage.compare(run, **MEDIUM, checkpoint=step)["estimates"]
        pairs.append((evaluated(step, 100, 2), estimates["fqe"]["value"]))
        print("| {} | {:.0f} | {:.0f} |".format(step, *pairs[-1]))
    correlation = spearmanr(np.array(pairs)).statistic
    print(f"| Rank correlation over {len(pairs)} policies | {correlation:.2f} |", flush=True)


def intervals():
    choices, settings = [0, 1, 0], {"estimate.discount": mdp.DISCOUNT}
    run = mdp.policy_that_takes(choices)
    for kind, moves in {"short": mdp.MOVES, "looping": mdp.LOOPING}.items():
        truth, counts = mdp.solved(np.eye(2)[choices], moves), collections.defaultdict(list)
        for seed in range(LOGS):
            log = mdp.log_of(1000, seed=seed, moves=moves)
            found = tutelage.compare(run, log, seed=seed, settings=settings)["estimates"]
            for name, each in found.items():
                low, high = each["interval"]
                counts[name].append((low < truth < high, len(each["doubts"]) > 1))
        for name, pairs in counts.items():
            held, doubted = np.sum(pairs, axis=0)
            print(f"| {kind} | {name} | held in {held} of {LOGS} | further doubts in {doubted} |")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["ranking", "intervals"]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            {"ranking": ranking, "intervals": intervals}[name]()
