"""Training ML-Agents' example trainer files briefly, each in a stand-in with its game's spaces."""

from stand_ins import StandIn

import tutelage
from tutelage.config.mlagents_file import behaviors_in
from tutelage.config.text import read_yaml

SPACES = {
    "3DBall": {"floats": 8, "continuous": 2},
    "3DBallHard": {"floats": 45, "continuous": 2},
    "Basic": {"floats": 20, "branches": [3]},
    "Crawler": {"floats": 158, "continuous": 20},
    "FoodCollector": {
        "picture": [5, 40, 40],
        "sensor": "GridSensor",
        "continuous": 3,
        "branches": [2],
    },
    "GridWorld": {"picture": [3, 64, 84], "branches": [5], "masks": True},
    "Hallway": {"floats": 108, "branches": [5]},
    "Match3": {"picture": [6, 8, 9], "sensor": "Match3 Sensor", "branches": [127], "masks": True},
    "PushBlock": {"floats": 210, "branches": [7]},
    "Pyramids": {"floats": 172, "branches": [5]},
    "Sorter": {"floats": 4, "buffer": [20, 23], "branches": [3, 3, 3]},
    "Visual3DBall": {"picture": [2, 84, 84], "continuous": 2},
    "VisualFoodCollector": {"picture": [3, 84, 84], "continuous": 3, "branches": [2]},
    "Walker": {"floats": 243, "continuous": 39},
    "WallJump": {"floats": 444, "branches": [3, 3, 3, 2]},
    "Worm": {"floats": 64, "continuous": 9},
}


def trained(file, python, build=StandIn):
    """Its runs. Only their steps are cut, and the steps that come before the first update."""
    values, stem = read_yaml(file), file.stem.partition("_")[0].removesuffix("RND")
    behaviors = behaviors_in(values)
    game = build(*({"name": name, "agents": 4} | SPACES[stem] for name in behaviors), python=python)
    first, data = next(iter(behaviors.values())), None
    if "demo_path" in str(values):
        game.record(data := "a.demo", episodes=3)
    shorter = "warmup_steps" if first["trainer_type"] == "sac" else "rollout_size"
    settings = {f"learner.{shorter}": 64, "evaluation.episodes": 2}
    runs = tutelage.train(file, env=game.env, data=data, steps=128, settings=settings, quiet=True)
    return runs if isinstance(runs, list) else [runs]
