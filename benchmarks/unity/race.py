"""`tutelage train` against `mlagents-learn`, with the same trainer file and the same stand-in game.

    python benchmarks/unity/race.py PEER [TASK...] [--seeds 1 2 3] [--who ours theirs]

PEER is the Python of an environment with mlagents 1.1.0, which also runs the game. ML-Agents
listens on every interface, so each run gets a network namespace with nothing but loopback.

The trainer files are ML-Agents' own examples, with fewer steps. `return` is the mean of the game's
own count over the training episodes of the last tenth of the run, and `curve` has the seconds and
the return at each tenth. `seconds` are those of the whole command, and `game_seconds` the processor
time of the game.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1]))

from peers import ISOLATED, SAMPLES
from stand_ins import StandIn

from tutelage.config.text import read_yaml

TASKS = {
    "dense": ("ppo/3DBall.yaml", {"task": "ball", "agents": 12}, 60_000),
    "sparse": ("imitation/Pyramids.yaml", {"task": "switch", "agents": 16}, 40_000),
    "memory": ("ppo/Hallway.yaml", {"task": "hallway", "agents": 16, "length": 20}, 40_000),
}

WITHOUT_VALUE_CLIPPING = """
from mlagents.trainers import learn
from mlagents.trainers.torch_entities.utils import ModelUtils
loss = ModelUtils.trust_region_value_loss
ModelUtils.trust_region_value_loss = lambda new, old, returns, _, masks: loss(
    new, old, returns, 1e9, masks
)
learn.main()
"""


def commands(peer, seed):
    ours = [sys.executable, "-m", "tutelage", "train", "trainer.yaml", "--env", "unity://Game"]
    ours += ["--seed", seed, "--set", "evaluation.every=0"]
    theirs = ["trainer.yaml", "--env", "Game", "--seed", seed]
    return {
        "ours": ours,
        "ours-joint": [*ours, "--set", "learner.ratio=joint"],
        "theirs": [peer, "-m", "mlagents.trainers.learn", *theirs],
        "theirs-unclipped": [peer, "-c", WITHOUT_VALUE_CLIPPING, *theirs],
    }


def prepared(task, peer):
    file, scene, steps = TASKS[task]
    values = read_yaml(SAMPLES / "mlagents_config" / file)
    ((name, behavior),) = values["behaviors"].items()
    behavior["max_steps"], game = steps, StandIn({"name": name} | scene, python=peer)
    if "behavioral_cloning" in behavior:
        game.record("Scripted.demo", episodes=20)
        for reader in (behavior["behavioral_cloning"], behavior["reward_signals"]["gail"]):
            reader["demo_path"] = "Scripted.demo"
    Path("trainer.yaml").write_text(json.dumps(values))
    return game


def raced(task, peer, command):
    game, began = prepared(task, peer), time.time()
    done = subprocess.run([*ISOLATED, *map(str, command)], capture_output=True, text=True)
    seconds = time.time() - began
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    (end,), tenths = game.events("quit"), [[] for _ in range(10)]
    for episode in game.events("episode"):
        tenths[min(9, 10 * episode["step"] // end["step"])].append(episode)
    curve = [
        (round(tenth[-1]["time"] - began, 1), round(statistics.mean(e["earned"] for e in tenth), 3))
        for tenth in tenths
        if tenth
    ]
    times = {"seconds": round(seconds, 1), "game_seconds": round(end["cpu_seconds"], 1)}
    return {"return": curve[-1][1], **times, "curve": curve}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--who", nargs="+", choices=commands("", 0), default=["ours", "theirs"])
    arguments = parser.parse_args()
    python = arguments.peer.absolute()
    for name in arguments.tasks:
        for number in arguments.seeds:
            for who in arguments.who:
                with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                    figures = raced(name, python, commands(python, number)[who])
                print(json.dumps({"task": name, "seed": number, "who": who} | figures), flush=True)
