"""Environments with PettingZoo's parallel interface, whose agents decide at their own rates."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Staggered:
    """Agent i decides every `rates[i]` ticks. It leaves when its episode ends, and comes back
    `away` ticks later, unless all have left. It refuses any action that it has not asked for."""

    def __init__(self, rates=(1, 2, 3), away=2):
        self.possible_agents = [f"agent_{number}" for number in range(len(rates))]
        self.rates, self.away = dict(zip(self.possible_agents, rates, strict=True)), away

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.agents, self.tick = list(self.possible_agents), 0
        self.due, self.returning, self.asked = {}, {}, set(self.agents)
        return {agent: self.begin(agent) for agent in self.agents}, {a: {} for a in self.agents}

    def step(self, actions):
        assert set(actions) == self.asked, f"{set(actions)} acted, but {self.asked} were asked"
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action)
            self.due[agent] = self.tick + self.rates[agent]
            self.act(agent, action)
        self.tick += 1
        obs, rewards, terminated, truncated = {}, {}, {}, {}
        for agent in list(self.agents):
            is_due = self.due[agent] == self.tick
            rewards[agent] = self.reward(agent, is_due)
            if is_due:
                obs[agent], terminated[agent], truncated[agent] = self.outcome(agent)
                if terminated[agent] or truncated[agent]:
                    self.agents.remove(agent)
                    self.returning[agent] = self.tick + self.away
        for agent, tick in self.returning.items():
            if tick == self.tick and self.agents:
                self.agents.append(agent)
                obs[agent] = self.begin(agent)
        self.asked = set(obs) & set(self.agents)
        return obs, rewards, terminated, truncated, {agent: {} for agent in obs}


class Carts(Staggered):
    """Each decision is one step of the agent's own CartPole-v1, whose outcome comes later."""

    def __init__(self, rates=(1, 2, 3), away=2):
        super().__init__(rates, away)
        self.carts = {agent: gymnasium.make("CartPole-v1") for agent in self.possible_agents}
        self.results = {}

    def observation_space(self, agent):
        return self.carts[agent].observation_space

    def action_space(self, agent):
        return self.carts[agent].action_space

    def begin(self, agent):
        return self.carts[agent].reset(seed=int(self.rng.integers(2**31)))[0]

    def act(self, agent, action):
        self.results[agent] = self.carts[agent].step(action)

    def reward(self, agent, is_due):
        return self.results[agent][1] if is_due else 0.0

    def outcome(self, agent):
        obs, _, terminated, truncated, _ = self.results[agent]
        return obs, terminated, truncated


class Tagged(Staggered):
    """The observation is [agent number, episode number, step in the episode].

    An episode's number is drawn from the seed among 2**24, which float32 holds exactly, so copies
    and resets almost never share one. It decides the episode's `length` and whether it
    `terminates`. Every tick gives a reward of 1, so a decision's reward is its agent's rate.
    `taken` maps (episode number, step) to the action. Observations are written in place.
    """

    def __init__(self, continuous=False, rates=(1, 2, 3), away=2):
        super().__init__(rates, away)
        self.actions = spaces.Box(-1, 1, (2,)) if continuous else spaces.Discrete(3)
        self.tags = {agent: np.zeros(3, np.float32) for agent in self.possible_agents}
        self.taken = {}

    @staticmethod
    def length(episode):
        return 1 + int(episode) % 7

    @staticmethod
    def terminates(episode):
        return int(episode) % 2 == 0

    def observation_space(self, agent):
        return spaces.Box(0, 2**24, (3,))

    def action_space(self, agent):
        return self.actions

    def begin(self, agent):
        self.tags[agent][:] = self.possible_agents.index(agent), self.rng.integers(2**24), 0
        return self.tags[agent]

    def act(self, agent, action):
        _, episode, step = self.tags[agent]
        self.taken[int(episode), int(step)] = action
        self.tags[agent][2] += 1

    def reward(self, agent, is_due):
        return 1.0

    def outcome(self, agent):
        _, episode, step = self.tags[agent]
        ended, terminates = bool(step == self.length(episode)), self.terminates(episode)
        return self.tags[agent], ended and terminates, ended and not terminates
