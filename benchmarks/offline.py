"""What the learners from logs reach with default settings, beside cloning.

python benchmarks/offline.py [CASE...]
"""

import statistics

import logs
from learning import Case, main

MEDIUM = {"data": logs.MEDIUM, "action_units": "normalized"}
AT_THE_END = 2**30


def pendulum(algo):
    return Case("Pendulum-v1", None, -250, {"algo": algo, **MEDIUM}, 3, 100, AT_THE_END)


def cartpole(algo):
    def config(seed, folder):
        return {"algo": algo, "data": logs.cartpole()}

    return Case("CartPole-v1", None, 450, config, 3, 50, AT_THE_END)


CASES = {
    **{f"pendulum-{a}": pendulum(a) for a in ("bc", "cql", "iql", "rebrac", "td3bc", "marwil")},
    **{f"cartpole-{a}": cartpole(a) for a in ("bc", "cql", "iql", "marwil")},
}

if __name__ == "__main__":
    main(CASES, __doc__, statistics.mean)
