"""What the stand-in's agents do. Three tasks are shaped after ML-Agents' examples."""

import io
import math

from mlagents_envs.communicator_objects.observation_pb2 import PNG, ObservationProto
from PIL import Image


def vector(values, name="VectorSensor"):
    return ObservationProto(shape=[len(values)], float_data={"data": values}, name=name)


def picture(shape, brightness, name):
    """Channels first, in as many PNGs as they need."""
    channels, height, width = shape
    saved = io.BytesIO()
    for _ in range(0, channels, 3):
        Image.new("RGB", (width, height), (brightness,) * 3).save(saved, "PNG")
    mapping = [0] * 3 if channels == 1 else [*range(channels), *[-1] * (-channels % 3)]
    return ObservationProto(
        shape=shape,
        compression_type=PNG,
        compressed_data=saved.getvalue(),
        compressed_channel_mapping=mapping,
        dimension_properties=[1, 2, 2],
        name=name,
    )


class Task:
    continuous, branches = 0, ()

    def __init__(self, academy, agent, options):
        self.academy, self.agent, self.options = academy, agent, options
        self.dice = academy.random
        self.max_step = options.get("max_step", self.max_step)

    def forbidden(self):
        return [False] * sum(self.branches)


class Probe(Task):
    """Any spaces. Each step shows a sign, and pays 1 if the action follows it in every part.

    It observes the sign, its id, its steps in the episode, the first part of its last action, and
    then zeros up to `floats`. With `masks`, one wrong choice of the first branch is forbidden.
    """

    max_step = 10

    def __init__(self, academy, agent, options):
        super().__init__(academy, agent, options)
        self.continuous, self.branches = options.get("continuous", 0), options.get("branches", [])

    def begin(self):
        self.sign, self.last, self.acted = self.dice.choice((-1, 1)), 0, 0
        self.worth = self.academy.parameter("worth", 1.0)

    def observe(self):
        options, told = self.options, [self.sign, self.agent.id, self.acted, self.last]
        told = [self.sign] if options.get("blind") else told
        sensors = [vector(told + [0] * (options.get("floats", 0) - len(told)))]
        if shape := options.get("picture"):
            name = options.get("sensor", "CameraSensor")
            sensors.insert(0, picture(shape, 128 + 100 * self.sign, name))
        if entities := options.get("buffer"):
            sensors.append(vector([0] * math.prod(entities), "BufferSensor"))
            sensors[-1].shape[:], sensors[-1].dimension_properties[:] = entities, [4, 1]
        return sensors

    def forbidden(self):
        mask = super().forbidden()
        if self.options.get("masks"):
            mask[0 if self.sign > 0 else self.branches[0] - 1] = True
        return mask

    def scripted(self):
        return [0.8 * self.sign] * self.continuous, [
            (n - 1) * (self.sign > 0) for n in self.branches
        ]

    def act(self, continuous, choices):
        right = all(value * self.sign > 0 for value in continuous) and choices == self.scripted()[1]
        self.agent.add_reward(self.worth * right, self.options.get("group_reward", 0))
        self.last, self.acted = [*continuous, *choices][0], self.acted + 1
        if self.options.get("statistics"):
            for key, kind in ("Probe/Mean", 0), ("Probe/Latest", 1), ("Probe/Sum", 2):
                self.academy.brain.record_statistic(key, 2.0, kind)
        if self.acted == self.options.get("ends_at"):
            self.agent.end_episode()
        elif (self.academy.steps % self.agent.period) == 0:
            self.sign = self.dice.choice((-1, 1))


class Ball(Task):
    """Dense, after 3DBall: tilt a plate so that a ball stays on it."""

    continuous, max_step = 2, 200

    def begin(self):
        draw = self.dice.uniform
        self.tilt, self.speed = [draw(-0.17, 0.17), draw(-0.17, 0.17)], [0.0, 0.0]
        self.place = [draw(-1.5, 1.5), draw(-1.5, 1.5)]

    def observe(self):
        return [vector(self.tilt + self.place + self.speed)]

    def act(self, continuous, _):
        for axis in range(2):
            self.tilt[axis] = max(-0.5, min(0.5, self.tilt[axis] + 0.17 * continuous[axis]))
            self.speed[axis] += 0.7 * math.sin(self.tilt[axis])
            self.place[axis] += 0.1 * self.speed[axis]
        fallen = max(map(abs, self.place)) > 3
        self.agent.add_reward(-1 if fallen else 0.1)
        if fallen:
            self.agent.end_episode()


class Switch(Task):
    """Sparse, after Pyramids: walk to a switch, and then to the goal that it raises."""

    branches, max_step, SIDE = (5,), 150, 25
    MOVES = (0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)

    def begin(self):
        def anywhere():
            return [self.dice.randrange(self.SIDE), self.dice.randrange(self.SIDE)]

        self.place, self.switch, self.goal, self.is_on = anywhere(), anywhere(), anywhere(), False

    def observe(self):
        offsets = [(t[i] - self.place[i]) / 8 for t in (self.switch, self.goal) for i in range(2)]
        return [vector([*offsets, float(self.is_on)])]

    def scripted(self):
        """It keeps its course for as long as that brings it nearer, as a player holds a key."""
        target = self.goal if self.is_on else self.switch
        gap = [target[i] - self.place[i] for i in range(2)]
        nearer = [n for n, (x, y) in enumerate(self.MOVES) if x * gap[0] + y * gap[1] > 0] or [0]
        held = self.agent.action and self.agent.action[1][0]
        return [], [held if held in nearer else self.dice.choice(nearer)]

    def act(self, _, choices):
        moved = zip(self.place, self.MOVES[choices[0]], strict=True)
        self.place = [max(0, min(self.SIDE - 1, here + move)) for here, move in moved]
        self.agent.add_reward(-1 / self.max_step)
        if math.dist(self.place, self.goal if self.is_on else self.switch) > 1:
            return
        if self.is_on:
            self.agent.add_reward(2)
            self.agent.end_episode()
        self.is_on = self.agent.steps > 0


class Hallway(Task):
    """It needs memory, after Hallway: a sign at the entrance says which far door is right."""

    branches, max_step = (4,), 100

    def begin(self):
        self.place, self.sign = 0, self.dice.choice((-1, 1))
        self.length = self.options.get("length", 6)

    def observe(self):
        at_doors = self.place == self.length
        return [vector([self.sign * (self.place < 2), self.place / self.length, float(at_doors)])]

    def act(self, _, choices):
        """Wait, walk on, or take the left or the right door."""
        self.agent.add_reward(-1 / self.max_step)
        if choices[0] == 1:
            self.place = min(self.length, self.place + 1)
        elif choices[0] > 1 and self.place == self.length:
            self.agent.add_reward(1 if (choices[0] == 3) == (self.sign > 0) else -0.1)
            self.agent.end_episode()


TASKS = {"probe": Probe, "ball": Ball, "switch": Switch, "hallway": Hallway}
