"""Logs of small plants whose truth is known."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

coil = SimpleNamespace(**runpy.run_path(str(Path(__file__).parent.parent / "examples" / "coil.py")))

COIL = {
    "observations": ["SAT.PV", "SAT.SP", "Outside air"],
    "actions": "valve",
    "reward_formula": "-abs(next(`SAT.PV`) - next(`SAT.SP`)) - 0.002 * valve",
    "missing": "hold",
}
LOOP = {
    "observations": ["y", "r"],
    "actions": "u",
    "step": [],
    "reward_formula": "-abs(next(y) - r)",
}


def loop(rows=6000, valve=lambda stem, u: u, flow=lambda stem: stem, steps=True, unlogged=0.0):
    """y′ = 0.8 y + 0.2 · 2 flow(stem(t − 3)) + load, under PI control towards r. The controller's
    reading has only a share of the logged one's noise if that is `unlogged`."""
    rng, table = np.random.default_rng(0), []
    y, r, u, stem, load, error, arriving = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, [0.0] * 3
    for _ in range(rows):
        r = rng.uniform(-2, 2) if steps and rng.random() < 0.02 else r
        noise = rng.normal(0, 0.02 + unlogged)
        before, error = error, r - y - (0 if unlogged else noise)
        u += 0.2 * (error - before) + 0.04 * error
        table.append((y + noise, r, u))
        stem, load = valve(stem, u), 0.99 * load + rng.normal(0, 0.03)
        arriving.append(flow(stem))
        y = 0.8 * y + 0.2 * (2 * arriving.pop(0) + load)
    return pd.DataFrame(table, columns=["y", "r", "u"]).round(4)
