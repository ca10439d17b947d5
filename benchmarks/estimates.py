"""How well fitted Q evaluation ranks Pendulum policies, from the medium log alone.

    python benchmarks/estimates.py

The policies are every checkpoint of one SAC run, from its first updates until it is expert. It
learns by playing, and never sees the log.
"""

import tempfile

from offline import MEDIUM
from scipy.stats import spearmanr

import tutelage

with tempfile.TemporaryDirectory() as folder:
    settings = {"keep_every": 500, "evaluation.every": 0}
    run = tutelage.train(algo="sac", env="Pendulum-v1", steps=6000, out=folder, settings=settings)
    ranking = tutelage.rank(run, **MEDIUM, checkpoint="all")
    rows = [
        (
            each["checkpoint"],
            tutelage.evaluate(run, checkpoint=each["checkpoint"], episodes=100).return_mean,
            each["estimates"]["fqe"]["value"],
            each["coverage"],
        )
        for each in ranking
    ]
print("| Step | Return | Estimate | Coverage |")
for row in rows:
    print("| {} | {:.0f} | {:.0f} | {:.0%} |".format(*row))
_, returns, estimates, _ = zip(*rows, strict=True)
print(f"Rank correlation over {len(rows)} policies: {spearmanr(returns, estimates).statistic:.2f}")
