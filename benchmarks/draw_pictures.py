"""Draws a picture of the manual into docs/pictures, from one run with the default seed.

    python benchmarks/draw_pictures.py pusht|plants|games|research [--keep FOLDER]

pusht: the first three episodes of a flow policy that learned from people's keypoints alone.
plants: the sluggish PID of examples/coil.py and the learned controller, on unseen hours.
games: the training return in the dense stand-in game of unity/race.py. `make test` installs it.
research: the evaluations of examples/awac.py, first from the medium Pendulum log and then online.
"""

import argparse
import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from peers import HERE, SAMPLES
from PIL import Image

sys.path += [str(HERE.parent / folder) for folder in ("examples", "tests")]

import coil
import stand_ins
from awac import AWAC
from pusht import simulator
from unity.race import prepared

import tutelage

PICTURES = HERE.resolve().parent / "docs" / "pictures"
RUN = Path("run")
OURS, OTHER = "tab:blue", "tab:orange"
LEVEL = {"color": "grey", "linestyle": "--", "linewidth": 1}


def train(*config, **keywords):
    """Unless a kept folder already has the run."""
    if not RUN.exists():
        tutelage.train(*config, out=RUN, **keywords)


def logged(metric):
    lines = map(json.loads, (RUN / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if metric in line]


def columns(lines, *names):
    return [[line[name] for line in lines] for name in names]


def new_figure(title, height=3.8):
    figure = Figure(figsize=(8, height), dpi=100, layout="constrained")
    figure.suptitle(title)
    return figure


def save(figure, name):
    """With a palette, which makes the file a third of the size."""
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(drawn := io.BytesIO())
    picture = Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    picture.save(PICTURES / name, optimize=True)


def filmed(policy, seed, side=200):
    env, frames, over = simulator(), [], False
    observation, _ = env.reset(seed=seed)
    policy.reset()
    while not over:
        observation, _, terminated, truncated, info = env.step(policy.act(observation))
        frames.append(Image.fromarray(env.render()).resize((side, side), Image.Resampling.BOX))
        over = terminated or truncated
    print(f"Seed {seed}: {len(frames)} steps, success {info['is_success']}")
    return frames


def pusht():
    """The episodes run side by side, at twice their real speed."""
    train(algo="flow", data=SAMPLES / "human" / "pusht_keypoints.npz")
    policy = tutelage.load(RUN)
    films = [filmed(policy, seed) for seed in (1000, 1001, 1002)]
    strips = [
        Image.fromarray(np.hstack([film[min(step, len(film) - 1)] for film in films]))
        for step in range(max(map(len, films)))
    ]
    palette = strips[0].quantize(32, Image.Quantize.MAXCOVERAGE)
    first, *rest = (strip.quantize(palette=palette, dither=Image.Dither.NONE) for strip in strips)
    milliseconds = [*[50] * len(rest), 1500]
    first.save(
        PICTURES / "pusht.gif", save_all=True, append_images=rest, duration=milliseconds, loop=0
    )


def controlled(controller, minutes):
    """The temperature, the setpoint and the valve. The seed fixes all that the valve does not."""
    plant, rows = coil.Coil(seed=100), []
    controller.reset()
    for _ in range(minutes):
        seen = plant.observe()
        (valve,) = controller.act(seen)
        plant.step(valve)
        rows.append([seen[0], seen[1], valve])
    return np.transpose(rows)


def plants(minutes=360):
    """With the settings of the guide."""
    coil.export("coil.csv")
    options = {
        "observations": ["SAT.PV", "SAT.SP", "Outside air"],
        "actions": "valve",
        "reward_formula": "-abs(next(`SAT.PV`) - next(`SAT.SP`)) - 0.002 * valve",
        "missing": "hold",
    }
    settings = {"estimate.baseline_rows": "MODE == 'AUTO'", "policy.max_step": 8}
    train(data="coil.csv", settings={"data.options": options, **settings})

    figure = new_figure("A simulated heating coil, on six hours that the log does not hold", 4.8)
    above, below = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    hours = np.arange(minutes) / 60
    for name, controller, colour in (
        ("The sluggish PID", coil.PID(), OTHER),
        ("The learned controller", tutelage.load(RUN), OURS),
    ):
        temperature, setpoint, valve = controlled(controller, minutes)
        above.plot(hours, temperature, color=colour, label=name)
        below.plot(hours, valve, color=colour)
    above.step(hours, setpoint, where="post", label="Setpoint", **LEVEL | {"color": "black"})
    above.set(ylabel="Supply air, °C")
    above.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
    below.set(xlabel="Hours", ylabel="Valve, %", xlim=(0, minutes / 60))
    save(figure, "plants.png")


def games():
    game = prepared("dense", stand_ins.PYTHON)
    settings = {"log_every": 2000, "env.game.port": stand_ins.free_port()}
    train("trainer.yaml", env=game.env, settings=settings)

    figure = new_figure("ML-Agents' 3DBall trainer file in a stand-in game (not Unity)")
    axes, metric = figure.subplots(), "train/return_mean"
    axes.plot(*columns(logged(metric), "env_steps", metric), color=OURS, marker=".")
    axes.set(xlabel="Steps of all agents", ylabel="Return in training", xlim=0, ylim=0)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    save(figure, "games.png")


def research():
    log = SAMPLES / "rllib_json" / "pendulum_medium_sac_50eps.zip"
    stages = [{"algo": AWAC, "offline": True, "steps": 20_000}, {"algo": AWAC, "steps": 5000}]
    train({"stages": stages, "evaluation.every": 500}, data=log, env="Pendulum-v1")

    figure, metric = new_figure("AWAC on Pendulum"), "eval/return_mean"
    offline, online = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    level = tutelage.read(log).returns.mean()
    for stage, axes, steps in (1, offline, "updates"), (2, online, "env_steps"):
        lines = [line for line in logged(metric) if line["stage"] == stage]
        axes.plot(*columns(lines, steps, metric), color=OURS, marker=".", label="AWAC")
        axes.axhline(level, label="The log's mean", **LEVEL)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.locator_params("x", nbins=5)
    offline.set(xlabel="Updates from the log", ylabel="Mean return of 10 episodes", xlim=0)
    online.set(xlabel="Then steps online", xlim=0)
    online.legend(loc="center right", frameon=False)
    save(figure, "research.png")


if __name__ == "__main__":
    drawers = {draw.__name__: draw for draw in (pusht, plants, games, research)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("picture", choices=drawers)
    parser.add_argument("--keep", type=Path, help="keep the run here, or draw the one kept here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(arguments.keep or scratch, arguments.picture)
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(folder):
            drawers[arguments.picture]()
