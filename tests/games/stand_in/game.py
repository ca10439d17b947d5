"""A stand-in for a Unity game: it plays Unity's side of ML-Agents' protocol.

    python game.py SCENE.json --mlagents-port N      # As a build. Without a port, as the Editor.
    python game.py SCENE.json --record FILE.demo     # The task's scripted policy, recorded.

It uses ML-Agents' own message classes, and nothing of Tutelage. The order of a step, the ids and
the records are those of Academy.cs, Agent.cs and RpcCommunicator.cs. Where Unity would throw, and
also for a forbidden or unbounded action, it exits with status 3.

A scene has `behaviors`, each with a `name`, a `task` of tasks.py and that task's options, and:
  agents    how many there are, in `teams` teams
  periods   the steps between their decisions, which they take from this list in turn
  appears   the step at which they are enabled, one every `stagger` steps
  lives     after so many episodes an agent is disabled, and `away` steps later enabled again
It may also have a `version`, a `log` for events as lines of JSON, and a `fault`.
"""

import argparse
import itertools
import json
import os
import random
import sys
import time
from pathlib import Path

from communicator import Communicator, Quit, Recorder
from mlagents_envs.communicator_objects.agent_info_pb2 import AgentInfoProto
from tasks import TASKS

IDS = itertools.count()


class Agent:
    def __init__(self, academy, options, number):
        self.academy, self.options = academy, options
        self.key = f"{options['name']}?team={number % options.get('teams', 1)}"
        self.task = TASKS[options.get("task", "probe")](academy, self, options)
        periods = options.get("periods", [1])
        self.period = periods[number % len(periods)]
        self.enabled = False
        self.enabled_at = options.get("appears", 0) + number * options.get("stagger", 0)

    def enable(self):
        self.id, self.enabled, self.episodes = next(IDS), True, 0
        self.reward = self.group_reward = 0.0
        self.is_done = self.wants_decision = False
        self.academy.brain.subscribe(self.key, self.task)
        self.begin()

    def begin(self):
        self.steps, self.earned, self.action = 0, 0.0, None
        self.task.begin()

    def add_reward(self, reward, group=0.0):
        self.reward, self.group_reward = self.reward + reward, self.group_reward + group
        self.earned += reward + group

    def end_episode(self, timed_out=False):
        if not self.is_done:  # An episode that ends before its first decision sends nothing.
            self.is_done, self.timed_out = True, timed_out
            self.send()
            self.academy.note("episode", key=self.key, earned=self.earned, timed_out=timed_out)
        self.wants_decision, self.episodes = False, self.episodes + 1
        if self.episodes == self.options.get("lives"):
            self.enabled, self.enabled_at = False, self.academy.steps + self.options.get("away", 0)
        else:
            self.begin()

    def ask(self):
        self.is_done = self.timed_out = self.wants_decision = False
        self.forbidden = self.task.forbidden()
        self.send()

    def send(self):
        info = AgentInfoProto(
            id=self.id,
            reward=self.reward,
            group_reward=self.group_reward,
            done=self.is_done,
            max_step_reached=self.timed_out,
            action_mask=getattr(self, "forbidden", None),  # That of a done record is stale.
            observations=self.task.observe(),
        )
        self.reward = self.group_reward = 0.0
        self.academy.brain.put(self, info)

    def act(self):
        if self.action is not None:
            self.task.act(*self.action)
        if self.enabled and self.steps >= self.task.max_step:
            self.end_episode(timed_out=True)


class Academy:
    def __init__(self, scene, arguments):
        self.scene, self.steps, self.parameters = scene, 0, {}
        self.log = scene.get("log") and Path(scene["log"]).open("a", buffering=1)  # noqa: SIM115
        self.note("started", arguments=sys.argv[2:])
        self.random = random.Random(0)
        if arguments.record:
            self.brain = Recorder(arguments.record, arguments.episodes)
        else:
            self.brain = Communicator(self, arguments.mlagents_port)
        self.agents = [
            Agent(self, options, number)
            for options in scene["behaviors"]
            for number in range(options.get("agents", 1))
        ]

    def note(self, event, **facts):
        if self.log:
            when = {"pid": os.getpid(), "step": self.steps, "time": time.time()}
            self.log.write(json.dumps({"event": event, **when, **facts}) + "\n")

    def parameter(self, name, default):
        value = self.parameters.get(name, default)
        return value() if callable(value) else value

    def reset(self):
        """Every agent starts again, with no done record, and keeps the reward that it has."""
        self.note("reset")
        for agent in self.agents:
            if agent.enabled:
                agent.begin()

    def step(self):
        for agent in self.agents:
            if not agent.enabled and self.steps >= agent.enabled_at:
                agent.enable()
        active = [agent for agent in self.agents if agent.enabled]
        for agent in active:
            agent.steps += 1
            if self.steps % agent.period == 0:
                agent.ask()
        self.steps += 1
        self.brain.decide()
        for agent in active:
            agent.act()


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("scene", type=Path)
    parser.add_argument("--mlagents-port", type=int, default=5004)
    parser.add_argument("--record", type=Path)
    parser.add_argument("--episodes", type=int, default=20)
    arguments, _ = parser.parse_known_args()
    academy = Academy(json.loads(arguments.scene.read_text()), arguments)
    try:
        academy.brain.connect()
        while True:
            academy.step()
    except Quit:
        academy.note("quit", cpu_seconds=time.process_time())


if __name__ == "__main__":
    main()
