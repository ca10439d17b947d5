"""From a plant's export to a controller and a verdict, beside the truth.

    python benchmarks/plants/run_plants.py control [tuning|reporting|PLANT ...] [--seeds 1 2]
    python benchmarks/plants/run_plants.py verdicts [tuning|reporting|PLANT ...]
    python benchmarks/plants/run_plants.py d3rlpy [PLANT ...]
    python benchmarks/plants/run_plants.py scale

control: the true cost of the default policy, over that of the PID which wrote the log.
verdicts: the verdict and the intervals for good and bad policies, with a count of their faults.
d3rlpy: its offline learners and its FQE on the same logs.
scale: the time and memory from export to verdict, for 14 days and for 140.
"""

import argparse
import collections
import contextlib
import functools
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import plants
from plants import PID, PLANTS, mean_reward, tunings

import tutelage
from tutelage.nets.acting import Greedy

sys.path.append(str(Path(__file__).resolve().parent.parent))

import peers

AUTO = {"estimate.baseline_rows": "MODE == 'AUTO'"}
TUNINGS = "sluggish", "well-tuned"


class Retuned:
    """A PID that sees only what the log holds. With no gain it leaves the valves half open."""

    def __init__(self, plant, gain, reset):
        self._loops, self._gain, self._reset = plant.loops, gain, reset
        self.reset()

    def reset(self):
        self._action, self._error = np.full(self._loops, 50.0), 0.0

    def act(self, observation):
        error = observation[..., self._loops : 2 * self._loops] - observation[..., : self._loops]
        move = self._gain * (error - self._error + error / self._reset)
        self._action, self._error = np.clip(self._action + move, 0, 100), error
        return self._action


def truth(plant, policy):
    """The mean reward for a step, over 128 days that no log holds."""

    def controller(running):
        if isinstance(policy, Retuned):
            policy.reset()
            return lambda observation, _: policy.act(observation)
        greedy, copies = Greedy.of(tutelage.load(policy)._trained), len(running.observation)
        greedy.begin(np.ones(copies, bool), np.arange(copies))
        return lambda observation, _: greedy(observation.astype(np.float32), None)

    return float(mean_reward(plant, controller).mean())


@functools.cache
def incumbent(plant, tuning):
    return float(mean_reward(plant, lambda running: PID(running, *tunings(plant)[tuning])).mean())


def train(plant, log, seed, more=AUTO, **keywords):
    settings = {"data.options": plant.options, **more}
    return tutelage.train(data=log, seed=seed, settings=settings, quiet=True, **keywords)


def control(names, seeds):
    print("| Plant | PID | Seed | Its cost | Ours | Ratio | Estimate | Verdict | Seconds |")
    for name in names:
        for tuning in TUNINGS:
            plant, theirs = PLANTS[name], incumbent(PLANTS[name], tuning)
            for seed in seeds:
                log, began = plants.export(plant, tuning, Path("log.csv"), seed=seed), time.time()
                run = train(plant, log, seed)
                seconds, ours, found = time.time() - began, truth(plant, run), run.judgement.policy
                low, high = (-end for end in found.interval[::-1])
                print(
                    f"| {name} | {tuning} | {seed} | {-theirs:.3f} | {-ours:.3f} | "
                    f"{ours / theirs:.2f} | {-found.mean:.3f} ({low:.3f} to {high:.3f}) | "
                    f"{run.verdict} | {seconds:.0f} |",
                    flush=True,
                )


def candidates(plant, log, seed):
    """Good policies and bad ones."""
    gain, reset = tunings(plant)["well-tuned"]
    yield "model", train(plant, log, seed, algo="model")
    yield "model, 30 updates", train(plant, log, seed, algo="model", steps=30)
    yield "iql", train(plant, log, seed, {}, algo="iql", steps=3000)
    for factor in (0, 0.15, 0.5, 1, 2.2):
        yield f"PID × {factor}", Retuned(plant, factor * gain, reset)


def verdicts(names, seeds):
    counts = collections.Counter()
    print("| Plant | PID | Policy | Cost ratio | Estimated | Verdict | Interval | FQE |")
    for name, tuning, seed in itertools.product(names, TUNINGS, seeds):
        plant, theirs = PLANTS[name], incumbent(PLANTS[name], tuning)
        log = plants.export(plant, tuning, Path("log.csv"), seed=seed)
        for label, policy in candidates(plant, log, seed):
            found = tutelage.compare(policy, log, settings={"data.options": plant.options, **AUTO})
            ours, verdict = truth(plant, policy), found["verdict"]
            value = ours / (1 - found["discount"])
            held = {kind: standing(each, value) for kind, each in found["estimates"].items()}
            counts.update([f"{kind_of(plant, ours / theirs)}: {verdict}"])
            counts.update(f"{kind}: {text}" for kind, text in held.items())
            estimated = found["estimates"]["model"]["value"] / found["baseline"]["value"]
            print(
                f"| {name} | {tuning} | {label} | {ours / theirs:.2f} | {estimated:.2f} | "
                f"{verdict} | {held['model']} | {held.get('fqe', '')} |",
                flush=True,
            )
    print(*(f"{what}: {count}" for what, count in sorted(counts.items())), sep="\n")


def standing(estimate, truth):
    low, high = estimate["interval"]
    trust = "trusted" if estimate["trusted"] else "untrusted"
    return f"{trust}, {'holds' if low <= truth <= high else 'misses'}"


def kind_of(plant, ratio):
    if not (plant.manual_spells or plant.setpoint_every):
        return "never disturbed"
    return "over 5% worse" if ratio > 1.05 else "20% better" if ratio < 0.8 else "between"


def d3rlpy(names, seeds):
    """It prints each cost over the sluggish PID's."""
    for name, seed in itertools.product(names, seeds):
        log = plants.export(plant := PLANTS[name], "sluggish", Path("log.csv"), seed=seed)
        stretches = tutelage.read(log, **plant.options)
        parts = [(each.observations[:-1], each.actions, each.rewards) for each in stretches]
        np.savez(path := Path("log.npz").absolute(), *itertools.chain(*parts))
        script = "../plants/run_d3rlpy.py"
        found = json.loads(peers.contest("d3rlpy", script, name, path, seed, threads=1))
        ratios = {key: round(each / incumbent(plant, "sluggish"), 2) for key, each in found.items()}
        print(name, seed, ratios, flush=True)


def scale(names, seeds):
    """Each in a new process, with nothing compiled."""
    for days in (14, 140):
        log = plants.export(plant := PLANTS[names[0]], "sluggish", Path("log.csv"), days, seeds[0])
        Path("config.yaml").write_text(json.dumps({"data.options": plant.options, **AUTO}))
        command = [sys.executable, "-m", "tutelage", "train", "config.yaml", "--data", log]
        began, cache = time.time(), {"XDG_CACHE_HOME": str(Path(f"cache-{days}").absolute())}
        child = subprocess.Popen(command, env=os.environ | cache, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        print(f"| {days} days | {time.time() - began:.0f} s | {usage.ru_maxrss / 1024:.0f} MiB |")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (control, verdicts, d3rlpy, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("plants", nargs="*", default=list(PLANTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    given = parser.parse_args()
    halves = {"tuning": plants.TUNING, "reporting": plants.REPORTING}
    chosen = [name for each in given.plants for name in halves.get(each, [each])]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        jobs[given.job](chosen, given.seeds)
