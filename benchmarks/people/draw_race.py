"""Draws score against minutes, from the lines that run_tutelage.py and run_lerobot.py print.

python benchmarks/people/draw_race.py ours.jsonl theirs.jsonl docs/pictures/race.png
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

PEOPLE = 0.89

ours, theirs = (list(map(json.loads, Path(p).read_text().splitlines())) for p in sys.argv[1:3])
curves = {
    "Tutelage, --algo flow": [(line["seconds"] / 60, line["score"]) for line in ours],
    "LeRobot, Diffusion Policy": [(line["minutes"], line["score"]) for line in theirs],
}
figure = Figure(figsize=(6.4, 3.6), layout="constrained")
axes = figure.subplots()
for name, points in curves.items():
    axes.plot(*zip(*sorted(points), strict=True), marker="o", label=name)
axes.axhline(PEOPLE, color="grey", linestyle="--", linewidth=1, label="The people")
axes.set(xlabel="Minutes of training on two cores", ylabel="PushT score", xlim=0, ylim=(0, 1))
axes.spines[["top", "right"]].set_visible(False)
axes.legend(loc="lower right", frameon=False)
figure.savefig(sys.argv[3], dpi=110)
