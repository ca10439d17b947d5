"""Tiny environments, data and parts with known answers."""

import itertools
import json
from pathlib import Path

import equinox as eqx
import gymnasium
import jax
import numpy as np
import safetensors.numpy
from gymnasium import spaces

import tutelage
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.layers import Layers


class Counter(gymnasium.Env):
    """Counts 0 to 3 in one array that it writes into again and again, and pays 1 a step."""

    def __init__(self, action_space=None, nan_at=None, ends="terminated"):
        self.observation_space = spaces.Box(0, 3, (1,))
        self.action_space = action_space or spaces.Discrete(2)
        self.state, self.nan_at, self.ends, self.received = (
            np.zeros(1, np.float32),
            nan_at,
            ends,
            [],
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[:] = 0
        return self.state, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.received.append(action)
        self.state += 1
        if len(self.received) == self.nan_at:
            self.state[:] = np.nan
        done = bool(self.state[0] == 3)
        return (
            self.state,
            1.0,
            done and self.ends == "terminated",
            done and self.ends != "terminated",
            {},
        )


class Masked(gymnasium.Env):
    """Shows nothing of which of three actions is forbidden, and raises if it is taken."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.look()

    def look(self):
        self.mask = np.arange(3) != self.np_random.integers(3)
        return np.zeros(1, np.float32), {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action], "a forbidden action was taken"
        self.steps += 1
        obs, info = self.look()
        return obs, float(action == 0), self.steps == 10, False, info


class Sampler(gymnasium.Env):
    """Shows random values of any space for five steps, and checks every action."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        return self.observation_space.sample(), 1.0, False, self.steps == 5, {}


gymnasium.register("Counter-v0", Counter)
gymnasium.register("Masked-v0", Masked)

IMAGE = spaces.Box(0, 255, (20, 24, 3), np.uint8)
SPACES = {
    "vectors": (spaces.Box(-1, 1, (3,)), spaces.Box(10, 30, (2,))),
    "discrete": (spaces.Discrete(2, start=-1), spaces.Discrete(3, start=5)),
    "branches": (spaces.MultiDiscrete([2, 3]), spaces.MultiDiscrete([2, 3], start=[1, -1])),
    "binary": (spaces.MultiBinary(3), spaces.MultiBinary([2, 2])),
    "matrices": (spaces.Box(-1, 1, (2, 3), np.float64), spaces.Box(-2, 2, (2, 2))),
    "scalars": (spaces.Box(-1, 1, ()), spaces.Box(0, 9, (), np.int64)),
    "images": (
        spaces.Dict(
            front=IMAGE,
            depth=spaces.Box(0, 1, (1, 16, 16)),
            rest=spaces.Tuple((spaces.Box(-1, 1, (2,)), spaces.Discrete(3))),
        ),
        spaces.Box(-1, 1, (1,)),
    ),
    "mixed": (
        spaces.Tuple((spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, (0,)))),
        spaces.Dict(move=spaces.Box(-1, 1, (2,)), fire=spaces.Discrete(2)),
    ),
}


def linear(episodes=4, steps=25, seed=0, offset=0.0):
    """Demonstrations of action = x₀ − x₁."""
    rng = np.random.default_rng(seed)
    return tutelage.Dataset(linear_episode(rng, steps, offset) for _ in range(episodes))


def linear_episode(rng, steps=25, offset=0.0):
    obs = rng.uniform(-1, 1, (steps + 1, 2))
    return tutelage.Episode(
        obs + offset, obs[:-1, :1] - obs[:-1, 1:], np.ones(steps), truncated=True
    )


def endless(context):
    rng = np.random.default_rng(context.seed)
    return (linear_episode(rng) for _ in itertools.count())


def constant(context):
    value = context.options["value"]
    yield tutelage.Episode(np.arange(9.0)[:, None], np.full((8, 1), value))


def push_towards_the_pole(obs):
    return int(obs[2] + 0.5 * obs[3] > 0)


class Trunk(eqx.Module):
    """With a function among its leaves, and integers that no gradient may touch."""

    mlp: eqx.nn.MLP
    order: jax.Array

    def __init__(self, space, *, key, width=8):
        self.mlp = eqx.nn.MLP(space.shape[0], width, 16, 1, key=key)
        self.order = jax.random.permutation(key, width)

    def __call__(self, obs):
        return self.mlp(obs)[self.order]


def arrays(run, name="state"):
    """Everything in a run's last checkpoint."""
    last = sorted(Path(run, "checkpoints").glob("step-*"))[-1]
    return safetensors.numpy.load_file(last / f"{name}.safetensors")


def same_arrays(one, other, name="state"):
    a, b = arrays(one, name), arrays(other, name)
    return a.keys() == b.keys() and all(np.array_equal(a[key], b[key]) for key in a)


def log(run):
    return [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]


class Bandit(gymnasium.Env):
    """One step. It shows −1 or 1, and pays for an action that matches: for continuous actions
    half of it, and for choices the first or the second."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, discrete=False, pays=1.0):
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,))
        self.pays = pays

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.choice([-1, 1], 1).astype(np.float32)
        return self.shown, {}

    def step(self, action):
        if isinstance(self.action_space, spaces.Discrete):
            reward = float(action == (self.shown[0] > 0))
        else:
            reward = -float((action[0] - self.shown[0] / 2) ** 2)
        return self.shown, self.pays * reward, True, False, {}


gymnasium.register("Bandit-v0", Bandit)

ONLINE = ["pg", "ppo", "ddpg", "td3", "sac", "dqn"]
OFFLINE = ["cql", "iql", "rebrac", "td3bc", "marwil"]


def brisk(algo, **more):
    """Settings under which a learner soon makes many small updates."""
    ours = {"rollout_steps": 8} if algo in ("pg", "ppo") else {"warmup_steps": 100}
    ours |= {"hidden": [16], "batch_size": 32, "learning_rate": 0.01}
    return {"algo": algo, "learner": ours | more, "evaluation": {"every": 0}}


def small(algo, **more):
    """Settings for a run of a few updates."""
    if algo not in ONLINE:
        learner = {"batch_size": 4, **more}
        return {"algo": algo, "learner": learner, "steps": 3, "evaluation": {"every": 0}}
    length = (
        {"rollout_steps": 6, "epochs": 1}
        if algo in ("pg", "ppo")
        else {"warmup_steps": 8, "buffer_size": 12}
    )
    return brisk(algo, batch_size=4, **length, **more) | {"envs": 2, "steps": 16}


def blueprint(observations, actions):
    return Blueprint(Layout(observations, "observation"), ActionCodec(actions))


def actor(actions, layer_norm=False):
    plan = blueprint(spaces.Box(-1, 1, (2,)), actions)
    return plan.actor(Layers((8,), "relu", layer_norm), np.random.default_rng(0))
