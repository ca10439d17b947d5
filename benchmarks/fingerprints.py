"""Digests of short seeded runs, to show that a change leaves every number as it was.

    python benchmarks/fingerprints.py > before.txt    # On the commit before the change.
    python benchmarks/fingerprints.py | diff before.txt -

Digests differ between processors and versions of JAX, so compare them on one machine.
"""

import contextlib
import hashlib
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import safetensors.numpy

import tutelage

SWING, CART = {"env": "Pendulum-v1"}, {"env": "CartPole-v1"}
WARM = {"learner.warmup_steps": 200, "steps": 500}
SHARED = {"trunk": {"name": "fingerprints:trunk", "shared": True}}

RUNS = {
    "bc": {"algo": "bc", "data": "swing", "steps": 200},
    "bc-thinned-window": {"algo": "bc", "data": "cart", "steps": 200}
    | {"policy.window": 3, "data.thin": 2},
    "bc-chunked-flow": {"algo": "bc", "data": "swing", "steps": 100}
    | {"policy": {"window": 2, "chunk": 3, "head": "flow"}},
    "iql-shared": {"algo": "iql", "data": "cart", "steps": 100, **SHARED},
    "cql": {"algo": "cql", "data": "swing", "steps": 20},
    "rebrac": {"algo": "rebrac", "data": "swing", "steps": 100},
    "marwil": {"algo": "marwil", "data": "cart", "steps": 100},
    "sac-shared": {"algo": "sac", **SWING, **WARM, **SHARED},
    "ddpg-noise": {"algo": "ddpg", "explore": "parameter", **SWING, **WARM},
    "dqn": {"algo": "dqn", "learner.buffer_size": 300, **CART, **WARM},
    "pg": {"algo": "pg", **CART, "steps": 1024},
    "ppo-shared": {"algo": "ppo", **CART, "steps": 2048, **SHARED},
    "gail": {"algo": "gail", "data": "cart", **CART, "steps": 2048},
    "plan": {"data": "swing", **SWING, "steps": 3000, "learner.actor_hold": 10},
    "dagger": {"expert": "fingerprints:lean", **CART, "steps": 300},
}


def trunk(space, *, key):
    import equinox

    return equinox.nn.Linear(space.shape[0], 8, key=key)


def lean(obs):
    return int(obs[2] + 0.5 * obs[3] > 0)


def digest(name: str) -> str:
    """Of the policy's weights, and of what it does with some observations."""
    run = tutelage.train(RUNS[name] | {"evaluation.every": 0}, out=name, quiet=True)
    last = max(Path(run.path, "checkpoints").glob("step-*"))
    weights = safetensors.numpy.load_file(last / "policy.safetensors")
    found = hashlib.sha256(
        b"".join(key.encode() + weights[key].tobytes() for key in sorted(weights))
    )
    policy = tutelage.load(run, trunk=trunk if "trunk" in RUNS[name] else None)
    seen = np.random.default_rng(0).normal(
        size=(7, gymnasium.spaces.flatdim(policy.observation_space))
    )
    actions = np.ravel([policy.act(row) for row in seen]).astype(float).round(5)
    return f"{found.hexdigest()[:16]} {hashlib.sha256(actions.tobytes()).hexdigest()[:8]}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for out, env in (("swing", SWING), ("cart", CART)):
            tutelage.record(**env, policy="random", episodes=12, out=out)
        for name in sys.argv[1:] or RUNS:
            print(name, digest(name), flush=True)
