"""Starting from demonstrations and going past them, with default settings.

    python benchmarks/improving.py [CASE...] [--seeds 0 1 2] [--keep FOLDER] [--pace]

For each seed it gives the evaluation of the starting clone, the lowest and the last evaluation of
the deployed policy (10 episodes each), and the mean and the lowest of the training episodes'
returns over each fortieth of the run.
"""

import argparse
import statistics
import tempfile
import time

from learning import scripted
from logs import expert
from peers import SAMPLES

import tutelage
from tutelage.config.combining import read_config
from tutelage.config.settings import CONFIG
from tutelage.run.improving.common import OFF_POLICY

TASKS = {"hopper": "Hopper", "cheetah": "HalfCheetah", "walker": "Walker2d"}


def locomotion(task, steps=200_000, thin=1, every=5000, **more):
    data = {"source": str(SAMPLES / "mujoco" / f"{task.lower()}_demos.npz"), "thin": thin}
    return {"env": f"{task}-v4", "data": data, "steps": steps, "evaluation.every": every, **more}


def in_the_maze(**more):
    import maze

    config = {"env": maze.maze, "data": maze.ten_tries, "steps": 100_000}
    return config | {"evaluation": {"every": 100_000, "episodes": 100}} | more


def candidates(task, thin):
    """Other ways to improve, with the plan's networks, batches and updates a step."""
    learner = OFF_POLICY | {"critic_hidden": (128, 128), "anneal": False, "discount": 0.98}
    same = locomotion(task, thin=thin, every=200_000)
    yield "rlpd", same | {"algo": "sac", "learner": learner | {"demo_share": 0.5}}
    warm = {"warmup_steps": 5000, "actor_hold": 6000, "learning_rate": 3e-4}
    clone = [{"algo": "bc", "steps": 10_000}]
    yield "wsrl", same | {"stages": clone, "algo": "sac", "learner": learner | warm}
    yield "cloning", same | {"rewards.gail.weight": 0}


def cases():
    for name, task, thin in (("cheetah", "HalfCheetah", 1), ("walker-weak", "Walker2d", 20)):
        for method, config in candidates(task, thin):
            yield f"{name}-{method}", lambda config=config: config
    yield "hopper-gail", lambda: locomotion("Hopper", 100_000, algo="gail")
    for name, task in TASKS.items():
        yield name, lambda task=task: locomotion(task)
        yield f"{name}-weak", lambda task=task: locomotion(task, thin=20, every=200_000)
        yield (
            f"{name}-sac",
            lambda task=task: locomotion(task, every=200_000, algo="sac", data=None),
        )
    for name in ("hopper", "walker"):
        careful = locomotion(TASKS[name], every=200_000) | {"guard.careful": True}
        yield f"{name}-careful", lambda careful=careful: careful
    yield "maze", in_the_maze
    for env, controller in ("Acrobot-v1", "pump"), ("MountainCar-v0", "rock"):
        config = {"env": env, "data": scripted(env, f"controllers:{controller}", 5)}
        config |= {"steps": 100_000, "evaluation.every": 5000}
        yield env.lower().partition("-")[0], lambda config=config: config
    yield "maze-sac", lambda: in_the_maze(algo="sac", data=None)
    asking = {"algo": "dagger", "expert": expert("Walker2d")}
    yield "walker-dagger", lambda: locomotion("Walker2d", 20_000, 20, 20_000, **asking)


def trial(name, config, seed, keep):
    log = []
    with tempfile.TemporaryDirectory() as folder:
        tutelage.train(
            config,
            seed=seed,
            out=f"{keep}/{name}-{seed}" if keep else folder,
            settings={"log_every": config["steps"] // 40, "evaluation.verdict_episodes": 0},
            callback=log.append,
            quiet=True,
        )
    judged, trained = (
        [line[key] for line in log if key in line]
        for key in ("eval/return_mean", "train/return_mean")
    )
    figures = judged[0], min(judged), judged[-1], statistics.mean(trained), min(trained)
    print(f"| {name} | {seed} | {' | '.join(f'{figure:.4g}' for figure in figures)} |", flush=True)


def pace(task):
    """Steps a second of the plan's second stage, and of plain SAC with the same learner."""
    stopwatch = {"evaluation.every": 0, "log_every": 2000}
    config, rates = locomotion(task) | stopwatch, []
    for _ in range(2):
        marks = {}

        def mark(line, marks=marks):
            marks[line["env_steps"]] = time.perf_counter()
            return line["env_steps"] >= 12_000

        with tempfile.TemporaryDirectory() as folder:
            run = tutelage.train(config, out=folder, callback=mark, quiet=True)
            learner = read_config(run.path / CONFIG)["learner"] | {"demo_share": 0}
        rates.append(8000 / (marks[12_000] - marks[4000]))
        config = config | {"algo": "sac", "data": None, "learner": learner}
    print(f"{task}: {rates[0]:.0f} steps a second, and plain SAC {rates[1]:.0f}", flush=True)


if __name__ == "__main__":
    known = dict(cases())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(known), help=", ".join(known))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--keep", help="a folder for the runs")
    parser.add_argument("--pace", action="store_true", help="time the improving stage instead")
    arguments = parser.parse_args()
    if arguments.pace:
        for name in TASKS.values():
            pace(name)
        raise SystemExit
    print("| Case | Seed | First | Lowest | Last | Training: mean | Training: lowest |")
    for case in arguments.cases:
        for number in arguments.seeds:
            trial(case, known[case](), number, arguments.keep)
