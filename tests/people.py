"""A task with two ways through, and a script that shows them as smoothly as a person would."""

import gymnasium
import numpy as np
from gymnasium import spaces

import tutelage

STEPS = 32

ACTIONS = {
    "continuous": spaces.Box(-1, 1, (1,)),
    "discrete": spaces.Discrete(3, start=-1),
    "mixed": spaces.Dict(signal=spaces.Discrete(2), steer=spaces.Box(-1, 1, (1,))),
}


class Detour(gymnasium.Env):
    """A cart must be to one side of a wall by the time that it gets there. Its side shows only once
    it is clear of the wall. With mixed actions, steering works only towards the side that is
    signalled. With discrete ones the cart stays where it is until it is steered."""

    observation_space = spaces.Box(-2, 2, (2,))

    def __init__(self, kind="continuous"):
        self.kind, self.action_space = kind, ACTIONS[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.across, self.along, self.steps = 0.0, 0.0, 0
        return self.look(), {}

    def look(self):
        return np.float32([self.across * (abs(self.across) > 0.25), self.along])

    def step(self, action):
        if self.kind == "mixed":
            action = action["steer"] * ((action["steer"] > 0) == action["signal"])
        self.across = np.clip(self.across + 0.1 * np.ravel(action)[0], -2, 2)
        self.steps += 1
        self.along += (abs(self.across) > 0.25) / STEPS
        over = self.steps == STEPS
        passed = over and self.along > 0.5
        return self.look(), float(passed), False, over, {"is_success": passed}


def detours(kind, episodes=40):
    """It hesitates for some steps, and then steers to a side that it has picked at random."""
    rng, env, made = np.random.default_rng(0), Detour(kind), []
    for number in range(episodes):
        side, start = number % 2 * 2 - 1, rng.integers(2, 7)
        steer = np.where(np.arange(STEPS) >= start, side, 0)
        smooth = (steer * rng.uniform(0.7, 0.9))[:, None].astype("f")
        signal = np.full(STEPS, side > 0, int)
        done = {
            "continuous": smooth,
            "discrete": steer,
            "mixed": {"signal": signal, "steer": smooth},
        }[kind]
        seen, rewards = [env.reset()[0]], []
        for step in range(STEPS):
            action = {k: v[step] for k, v in done.items()} if kind == "mixed" else done[step]
            obs, reward, *_ = env.step(action)
            seen, rewards = [*seen, obs], [*rewards, reward]
        made.append(tutelage.Episode(np.array(seen), done, rewards, truncated=True))
    return tutelage.Dataset(made)


def idling(episodes, steps, jitter=0.0):
    """The same episodes, after so many steps in which nothing is done."""
    rng = np.random.default_rng(0)

    def delayed(values):
        waiting = values[:1] + jitter * rng.normal(size=(steps, *values.shape[1:]))
        return np.concatenate([waiting.astype(values.dtype), values])

    return tutelage.Dataset(
        tutelage.Episode(delayed(e.observations), delayed(e.actions), truncated=True)
        for e in episodes
    )
