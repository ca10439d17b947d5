"""Logs of mixed quality, recorded on first use as npz files with D4RL's keys."""

import sys

import gymnasium
import numpy as np
from peers import HERE, SAMPLES

sys.path.append(str(HERE.parent / "examples"))

from controllers import balance

import tutelage

MEDIUM = str(SAMPLES / "rllib_json" / "pendulum_medium_sac_50eps.zip")
NOISES = (0.1, 0.3, 0.6, 1.0, 2.0)
STEPS_EACH = 40_000
KEYS = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")


def recorded(name, env_id, shares):
    """`shares` are pairs of a policy and the steps that it takes, at least, in whole episodes."""
    path = HERE / ".logs" / f"{name}.npz"
    if not path.exists():
        env, rows = gymnasium.make(env_id), []
        for policy, steps in shares:
            end = len(rows) + steps
            while len(rows) < end:
                rows += episode(env, policy, seed=len(rows))
        save(path, rows)
    return str(path.resolve())


def save(path, rows):
    path.parent.mkdir(exist_ok=True)
    np.savez(path, **dict(zip(KEYS, map(np.array, zip(*rows, strict=True)), strict=True)))


def medium_pendulum():
    """RLlib's log, for peers that cannot read it."""
    path, log = HERE / ".logs" / "Pendulum.npz", tutelage.read(MEDIUM)
    rows = [
        (
            e.observations[t],
            e.actions[t],
            e.rewards[t],
            e.observations[t + 1],
            False,
            t == len(e) - 1,
        )
        for e in log
        for t in range(len(e))
    ]
    save(path, rows)
    return str(path.resolve())


def episode(env, policy, seed):
    (obs, _), over = env.reset(seed=seed), False
    while not over:
        then, reward, terminated, truncated, _ = env.step(action := policy(obs))
        yield obs.astype("f"), action, reward, then.astype("f"), terminated, truncated
        obs, over = then, terminated or truncated


def expert(task):
    """The policy that gave the task's demonstrations."""
    net = dict(np.load(SAMPLES / "mujoco" / f"{task.lower()}_expert.npz"))

    def act(obs):
        x = (obs - net["obs_mean"].ravel()) / net["obs_std"].ravel()
        x = np.tanh(np.tanh(x @ net["w0"] + net["b0"]) @ net["w1"] + net["b1"])
        return np.ravel(x @ net["w2"] + net["b2"]).clip(-1, 1)

    return act


def locomotion(task):
    """The expert's actions, with Gaussian noise of five sizes for equally many steps."""
    best, rng = expert(task), np.random.default_rng(0)

    def noisy(sigma):
        def act(obs):
            action = best(obs)
            return (action + rng.normal(0, sigma, action.shape)).clip(-1, 1).astype("f")

        return act

    return recorded(task, f"{task}-v4", [(noisy(sigma), STEPS_EACH) for sigma in NOISES])


def cartpole():
    """Nine tenths from a controller that sees only the pole's angle, and errs one time in ten."""
    rng = np.random.default_rng(0)

    def poor(obs):
        return int(obs[2] > 0) ^ int(rng.random() < 0.1)

    return recorded("CartPole", "CartPole-v1", [(poor, 45_000), (balance, 5000)])
