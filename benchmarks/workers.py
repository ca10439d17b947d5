"""What workers on Ray gain and cost. Run it on an idle machine that can make network namespaces.

python benchmarks/workers.py
"""

import json

from peers import contest


def ours(task, algo, workers):
    found = contest("tutelage", "workers_tutelage.py", task, algo, workers, isolated=True)
    print(f"{task}, {algo}, {workers} workers: {found}", flush=True)
    return json.loads(found)["steps a second"]


if __name__ == "__main__":
    for learner in ("ppo", "td3"):
        print(f"  8 over 1: {ours('slow', learner, 8) / ours('slow', learner, 1):.2f}")
    rate = ours("cartpole", "ppo", 2)
    theirs = max(
        float(contest("rllib", "workers_rllib.py", threads=threads, isolated=True))
        for threads in (1, 2)
    )
    print(f"  RLlib: {theirs:.0f} steps a second. Ours over it: {rate / theirs:.1f}")
