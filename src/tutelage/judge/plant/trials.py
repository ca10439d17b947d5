"""Letting any policy run a plant's simulator, through the same pieces of the log in each member."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Bool, Int

from tutelage.core.actions import ActionCodec
from tutelage.core.errors import InputError
from tutelage.data.process.log import Rows, ages
from tutelage.envs.controllers import Asked
from tutelage.envs.views import View
from tutelage.nets.trained import Trained
from tutelage.parts.closed_loop import Plant
from tutelage.plant.simulator import Scales, Simulator, State, Trajectory
from tutelage.system import stopping

PIECE, FEWEST_PIECES = 720, 16

MAX_ROWS, MAX_ROWS_IN_PYTHON = 40_000, 10_000
"""Of a longer log, pieces from all over it are run."""

RUN_UP = 6
"""A function cannot watch the incumbent, and starts from a state of its own. So it takes over this
many times the settling steps before a piece."""

TOO_FEW = (
    "Too few rows of the log are left to compare on. Log a longer time, or let "
    "estimate.baseline_rows hold in more rows."
)


class Pieces(NamedTuple):
    starts: Int[np.ndarray, " pieces"]
    going: Bool[np.ndarray, "steps pieces"]
    """False once a piece's stretch has ended."""
    run_ups: Int[np.ndarray, " pieces"]

    @classmethod
    def of(cls, rows: Rows, settling: int, in_python: bool) -> "Pieces":
        """Each is much longer than the `settling` steps at its start, if the log allows that."""
        length = max(min(PIECE, np.count_nonzero(rows.left) // FEWEST_PIECES), 5 * settling)
        since = ages(np.roll(rows.left > 0, 1))[0]
        starts = np.flatnonzero((since % length == 0) & (rows.left > settling))
        lengths = rows.left[starts].clip(max=length)
        if len(starts) < 2:
            raise InputError(TOO_FEW)
        if (share := (MAX_ROWS_IN_PYTHON if in_python else MAX_ROWS) / lengths.sum()) < 1:
            kept = np.linspace(0, len(starts) - 1, max(int(share * len(starts)), 2)).astype(int)
            starts, lengths = starts[kept], lengths[kept]
        run_ups = rows.age[starts].clip(max=min(RUN_UP * settling, length))
        return cls(starts, np.arange(lengths.max())[:, None] < lengths, run_ups)

    @property
    def rows(self) -> Int[np.ndarray, "steps pieces"]:
        return np.asarray(self.starts + self.going * np.arange(len(self.going))[:, None])


def is_compiled(policy: Any) -> bool:
    return isinstance(policy, Trained)


def run(policy: Any, simulator: Simulator, pieces: Pieces, seed: int) -> Trajectory:
    """A Trained, or a function of the observation. Its copies are the pieces in the first member,
    then in the second, and so on."""
    if isinstance(policy, str) and policy == "random":
        policy = partial(_at_random, simulator.scales, np.random.default_rng(seed))
    if not is_compiled(policy):
        return _in_python(policy, simulator, pieces)
    count = len(simulator.members.own)
    starts, members = np.tile(pieces.starts, count), np.arange(count).repeat(len(pieces.starts))
    plant = Plant.of(simulator, policy.blueprint)
    keys = jax.random.split(jax.random.key(seed), len(pieces.going))
    weights = policy.networks.actor, policy.statistics.normalizer()
    found: Trajectory = jax.tree.map(np.asarray, _compiled(plant, *weights, starts, members, keys))
    return found


@eqx.filter_jit
def _compiled(
    plant: Plant, actor: Any, normalizer: Any, starts: Any, members: Any, keys: Any
) -> Trajectory:
    carry = plant.watched(actor, normalizer, starts)
    return plant.roll_out(actor, normalizer, carry, starts, members, keys)[0]


def _in_python(policy: Any, simulator: Simulator, pieces: Pieces) -> Trajectory:
    """One copy after another, since a function may keep a state."""
    scales, rows, lengths = simulator.scales, simulator.rows, pieces.going.sum(axis=0)
    # A run-up may cross rows that are not for judging.
    simulator = dataclasses.replace(simulator, rows=rows._replace(left=ages(rows.age > 0)[1]))
    asked = Asked(policy, ActionCodec(scales.action_space), "policy")
    copies = list(np.ndindex(len(simulator.members.own), len(lengths)))
    shapes = (), scales.low.shape, scales.mean.shape
    found = Trajectory(*(np.zeros((lengths.max(), len(copies), *shape)) for shape in shapes))
    for copy, (number, piece) in enumerate(copies):
        stopping.check()
        asked.reset()
        member = simulator.pick(np.array([number]))
        steps, run_up = lengths[piece], pieces.run_ups[piece]
        states = [simulator.start(pieces.starts[[piece]] - run_up, np)]
        for _ in range(run_up + steps):
            action = asked(View(simulator.observe(states[-1])[0].astype(np.float32), None))
            states.append(simulator.step(member, states[-1], np.array(action, float), np))
        before, after = (
            State(*map(np.concatenate, zip(*each, strict=True)))
            for each in (states[run_up:-1], states[run_up + 1 :])
        )
        found.reward[:steps, copy] = simulator.reward(before, after, np)
        found.action[:steps, copy] = after.before[:, len(scales.mean) :]
        found.signals[:steps, copy] = after.signals
    return found


def _at_random(scales: Scales, rng: np.random.Generator, observation: np.ndarray) -> np.ndarray:
    return np.asarray(rng.uniform(scales.low, scales.high))
