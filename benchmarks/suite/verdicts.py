"""How often the verdict is right, over cheap runs whose truth is known exactly.

    python benchmarks/suite/verdicts.py [--runs 40]

The task is FrozenLake, in which a policy's return follows from the table of transitions. Every
other run has no guard, a clone of good play and a reward of the wrong sign, so that many get worse.
"""

import argparse
import collections
import tempfile

import numpy as np
from demonstrators import noisy, optimal
from tasks import TUNING

import tutelage

LAKE = TUNING["frozen-lake"]
GOOD = LAKE._replace(demonstrator=noisy(optimal, 0.05))
MISLED = {"guard.episodes": 0, "losses.cloning.weight": 0, "rewards.env.weight": -1}


def true_return(policy):
    env = LAKE.env()
    moves, value = env.unwrapped.P, np.zeros(env.observation_space.n)
    taken = [moves[state][int(policy.act(state))] for state in range(len(value))]
    for _ in range(env.spec.max_episode_steps):
        value = [sum(p * (r + value[s] * (not end)) for p, s, r, end in to) for to in taken]
    return value[0]


def judged(number, folder):
    reckless = MISLED if number % 2 else {}
    run = tutelage.train(
        data=(GOOD if reckless else LAKE).demonstrations(),
        env=LAKE.env,
        steps=(8000 if reckless else 20_000) * (1 + number // 2 % 3),
        seed=100 + number,
        out=folder,
        settings=reckless,
        quiet=True,
    )
    start, end = (true_return(tutelage.load(run, checkpoint=c)) for c in ("stage-1", "last"))
    return run.improvement, end - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    counts, held = collections.Counter(), 0
    for index in range(parser.parse_args().runs):
        with tempfile.TemporaryDirectory() as scratch:
            found, gain = judged(index, scratch)
        truth = "better" if gain > 1e-9 else "worse" if gain < -1e-9 else "the same"
        counts[f"truly {truth}, called {found.verdict}"] += 1
        held += found.interval[0] - 1e-9 <= gain <= found.interval[1] + 1e-9
        print(f"{gain:+.3f}  {found}", flush=True)
    print(*(f"{count} {what}" for what, count in sorted(counts.items())), sep="\n")
    print(f"The interval held in {held} of {counts.total()}.")
