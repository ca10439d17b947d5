"""The plan against its own clone and plain RL, at equal steps: one line of JSON for each run.

    python benchmarks/suite/run_suite.py [TASK...] [--seeds 11 12 13] [--ways plan plain]

Without tasks it runs the reporting half. `plain` is what `train` picks for the environment alone,
`ppo` or `sac`. Every figure is a mean return on the same new episodes.
"""

import argparse
import json
import tempfile

from tasks import REPORTING, TUNING

import tutelage

TASKS = TUNING | REPORTING


def judged(task, policy, **more):
    return tutelage.evaluate(policy, env=task.env, episodes=task.judged_on, **more).return_mean


def plan(task, seed, folder, settings):
    data = {"source": task.demonstrations(), "thin": task.thin}
    run = tutelage.train(
        {"data": data, "env": task.env, "steps": task.steps},
        seed=seed,
        out=folder,
        settings=settings,
        quiet=True,
    )
    return {"clone": judged(task, run, checkpoint="stage-1"), "plan": judged(task, run)}


def plain(task, seed, folder, settings):
    run = tutelage.train(
        env=task.env, steps=task.steps, seed=seed, out=folder, settings=settings, quiet=True
    )
    return {"plain": judged(task, run)}


def given(task, *_):
    return {"random": judged(task, "random"), "shown": task.demonstrations().returns.mean()}


WAYS = {"plan": plan, "plain": plain, "given": given}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(REPORTING), help=", ".join(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--settings", type=json.loads, default={}, help="a JSON object")
    arguments = parser.parse_args()
    for name in arguments.tasks:
        for way in arguments.ways:
            for number in arguments.seeds[: 1 if way == "given" else None]:
                settings = {"evaluation.every": TASKS[name].steps} | arguments.settings
                with tempfile.TemporaryDirectory() as scratch:
                    found = WAYS[way](TASKS[name], number, scratch, settings)
                figures = {key: round(float(value), 4) for key, value in found.items()}
                print(json.dumps({"task": name, "seed": number} | figures), flush=True)
