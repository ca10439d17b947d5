"""A run with workers: its rate once they have started, what the learner's process spends on each
step, the bytes on loopback, and the largest worker's memory."""

import json
import sys
import time
from pathlib import Path

import gymnasium
from online import EPOCHS, ONLINE

import tutelage


class Slow(gymnasium.Wrapper):
    def step(self, action):
        time.sleep(0.01)
        return self.env.step(action)


def loopback_bytes():
    line = next(line for line in Path("/proc/net/dev").read_text().splitlines() if "lo:" in line)
    return int(line.split()[1])


def worker_megabytes():
    import psutil  # Ray brings it.

    workers = [each for each in psutil.process_iter() if "ray::Host" in " ".join(each.cmdline())]
    return max(each.memory_info().rss for each in workers) / 1e6


def note(line):
    marks.append((line["env_steps"], time.perf_counter(), time.process_time(), loopback_bytes()))
    if len(marks) == LINES - 1:
        memory.append(worker_megabytes())


LINES, UNTIMED = 8, 2
task, algo, workers = *sys.argv[1:3], int(sys.argv[3])
if task == "slow":
    config = {"env": lambda: Slow(gymnasium.make("Pendulum-v1")), "envs": 1}
    config |= {"learner.warmup_steps": 64} if algo == "td3" else {}
    every = 128 * workers
else:
    work, every = ONLINE["ppo-cartpole"], 8192
    learner = {"rollout_steps": work.rollout, "epochs": EPOCHS, "batch_size": work.batch}
    config = {"env": work.env, "envs": work.envs // workers, "learner": learner}
config |= {"workers": workers, "log_every": every, "evaluation.every": 0}
marks, memory = [], []
tutelage.train(config, algo=algo, steps=LINES * every, callback=note, quiet=True)
steps, seconds, cpu, sent = (b - a for a, b in zip(marks[UNTIMED - 1], marks[-2], strict=True))
found = {
    "steps a second": steps / seconds,
    "learner's µs a step": 1e6 * cpu / steps,
    "bytes a step": sent / steps,
    "MB a worker": memory[0],
}
print(json.dumps({name: round(value) for name, value in found.items()}, ensure_ascii=False))
