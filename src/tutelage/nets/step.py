"""The one pure step of a policy, with all that it remembers in a carry.

Collection, the guard, evaluation, `Policy.act` and export all run it. A carry is one row of
float32 for each environment, and is zeros at an episode's start. Flags in it are 0 or 1, and
choose by multiplying, so that the step needs only operators that every ONNX runtime has.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action, History
from tutelage.core.conform import Layout
from tutelage.core.form import Form, is_vector, recall
from tutelage.core.tree import Tree
from tutelage.nets.actor import Actor
from tutelage.nets.normalizer import Normalizer

T = TypeVar("T")


class Carry(NamedTuple):
    """A carry taken apart. Whatever holds several steps has the oldest first."""

    begun: Float[Array, "envs 1"]
    acted: Float[Array, "envs 1"]
    """Whether an action is known to have been applied. One may be before the first step."""
    frames: Float[Array, "envs earlier*observation"]
    actions: Float[Array, "envs past*action"]
    memory: Float[Array, "envs state"]
    queue: Float[Array, "envs later*choice"]
    """The actions of a chunk that are still to be taken, the next first."""
    queued: Float[Array, "envs later"]
    """Which places of the queue are filled."""

    @property
    def due(self) -> Float[Array, "envs 1"]:
        """Where the network must choose."""
        return 1 - self.queued[:, :1] if self.queued.shape[1] else 0 * self.begun + 1


class Previous(NamedTuple):
    """The actions that were really applied at the step before, where they are `known`."""

    action: Action
    known: Float[Any, "envs 1"]


class Stepped(NamedTuple):
    carry: Float[Array, "envs carry"]
    action: Action
    """To apply: from the queue if one waits there, and within its bounds and `max_step`."""
    memory: Float[Array, "envs state"] | None
    next_memory: Float[Array, "envs state"] | None


@dataclass(frozen=True)
class PolicyStep:
    """It holds no weights, and is hashable, so equal ones share their compiled programs."""

    form: Form
    shapes: tuple[tuple[int, ...], ...]
    moving: tuple[bool, ...]
    """For each leaf of the observation, whether it is a vector."""
    branches: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    max_step: tuple[float, ...]
    """Like the bounds, for each continuous dimension and in the policy's units. Empty for none."""
    actions_kept: int
    """How many of the latest applied actions the carry holds."""

    @classmethod
    def of(cls, form: Form, observations: Layout, codec: ActionCodec) -> "PolicyStep":
        scale = np.where(codec.scale > 0, codec.scale, 1)
        low, high = ((bound - codec.centre) / scale for bound in (codec.low, codec.high))
        largest = np.finfo(np.float32).max
        return cls(
            form,
            tuple(leaf.shape or () for leaf in observations.leaves),
            tuple(map(is_vector, observations.leaves)),
            codec.branches,
            tuple(low.clip(-largest).tolist()),
            tuple(high.clip(None, largest).tolist()),
            tuple((np.array(form.max_step) / scale).tolist()) if form.max_step else (),
            max(form.actions_seen, bool(form.max_step)),
        )

    def for_critics(self) -> "PolicyStep":
        """The same policy, with a carry that also holds the actions that only critics see."""
        return replace(self, actions_kept=max(self.actions_kept, self.form.reach))

    @property
    def action_width(self) -> int:
        """Of an action as networks see it, with its choices one-hot."""
        return len(self.low) + sum(self.branches)

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """Of the fields of a Carry."""
        form, later = self.form, self.form.actions_taken - 1
        frames = (form.window - 1) * sum(map(math.prod, self.shapes))
        actions = self.actions_kept * self.action_width
        queue = later * (len(self.low) + len(self.branches))
        return 1, 1, frames, actions, form.state_size, queue, later

    def initial(self, envs: int) -> Float[np.ndarray, "envs carry"]:
        return np.zeros((envs, sum(self.widths)), np.float32)

    def __call__(
        self,
        actor: Actor,
        normalizer: Normalizer,
        carry: Float[Array, "envs carry"],
        obs: Tree,
        previous: Previous | None,
        choose: Callable[[History, Float[Array, "envs 1"]], tuple[Action, T]],
    ) -> tuple[Stepped, T]:
        """`choose` is the greedy policy or an explorer. It is given the standardised history and
        where a choice is due, and answers with a chunk and whatever else it has to say."""
        before, history = self.observe(carry, obs, previous)
        inputs = normalizer(history)
        chunk, more = choose(inputs, before.due)
        memory = None if actor.memory is None else actor.remember(inputs)
        carry, (continuous, discrete) = self.commit(before, obs, chunk, memory)
        action = Action(continuous, discrete.astype(jnp.int32))
        return Stepped(carry, action, history.memory, memory), more

    def observe(
        self, carry: Float[Array, "envs carry"], obs: Tree, previous: Previous | None
    ) -> tuple[Carry, History]:
        """The first half of a step. An episode's first observation stands in for earlier ones."""
        now, form = self.unpack(carry), self.form
        if previous is not None and self.actions_kept:
            kept = now.actions.shape[1] - self.action_width
            applied = self.vector(self.bounded(previous.action))
            newest = _either(previous.known, applied, now.actions[:, kept:])
            now = now._replace(
                acted=jnp.maximum(now.acted, previous.known),
                actions=_joined(self._steady(now, previous.known * applied)[:, :kept], newest),
            )
        frames = []
        if form.window > 1:
            standing_in = _joined(*[_flat(obs)] * (form.window - 1))
            now = now._replace(frames=_either(now.begun, now.frames, standing_in))
            frames = [self._frame(flat, obs) for flat in jnp.split(now.frames, form.window - 1, 1)]
        memory = now.memory if form.is_recurrent else None
        return now, self.history([*frames, obs], now.actions, memory)

    def history(self, frames: Sequence[Tree], actions: Any, memory: Any) -> History:
        """From the window's frames and the vectors of the latest actions, the oldest first."""
        seen = older = None
        if actions is not None:
            split = actions.shape[1] - self.form.actions_seen * self.action_width
            seen = actions[:, split:] if self.form.actions_seen else None
            complete = actions.shape[1] == self.form.reach * self.action_width
            older = actions[:, :split] if split and complete else None
        return History(frames[-1], recall(frames, self.moving), seen, memory, older_actions=older)

    def commit(
        self, now: Carry, obs: Tree, chunk: Action, memory: Float[Array, "envs state"] | None
    ) -> tuple[Float[Array, "envs carry"], Action]:
        """The second half: the next carry, and the action to apply, with its choices as floats."""
        dims, branches, one = len(self.low), len(self.branches), 0 * now.begun + 1
        continuous, discrete = chunk.continuous, chunk.discrete.astype(jnp.float32)
        planned = [
            _joined(
                continuous[:, n * dims : (n + 1) * dims],
                discrete[:, n * branches : (n + 1) * branches],
            )
            for n in range(self.form.actions_taken)
        ]
        taken, queue, queued = planned[0], now.queue, now.queued
        if later := planned[1:]:
            taken = _either(now.due, taken, queue[:, : dims + branches])
            queue = _either(now.due, _joined(*later), _shifted(queue, 0 * taken))
            queued = _either(now.due, _joined(*[one] * len(later)), _shifted(queued, 0 * one))
        action = self.bounded(Action(taken[:, :dims], taken[:, dims:]))
        if self.max_step:
            last = now.actions[:, -self.action_width :]
            action = self.limited(action, last[:, :dims], now.acted)
        frames = _shifted(now.frames, _flat(obs)) if self.form.window > 1 else now.frames
        actions = now.actions
        if self.actions_kept:
            applied = self.vector(action)
            actions = _shifted(self._steady(now, applied), applied)
        memory = now.memory if memory is None else memory
        return _joined(*Carry(one, one, frames, actions, memory, queue, queued)), action

    def unpack(self, carry: Float[Any, "envs carry"]) -> Carry:
        edges = np.cumsum((0, *self.widths)).tolist()
        return Carry(*(carry[:, start:stop] for start, stop in itertools.pairwise(edges)))

    def bounded(self, action: Action) -> Action:
        return action._replace(continuous=action.continuous.clip(_row(self.low), _row(self.high)))

    def applied(self, action: Action, previous: Previous) -> Action:
        """What the environment gets of an action that was chosen outside the step."""
        return self.limited(self.bounded(action), previous.action.continuous, previous.known)

    def limited(
        self, action: Action, last: Float[Any, "envs dims"], known: Float[Any, "envs 1"]
    ) -> Action:
        """Within `max_step` of the `last` continuous action, where that is `known`."""
        if not self.max_step:
            return action
        near = action.continuous.clip(last - _row(self.max_step), last + _row(self.max_step))
        return action._replace(continuous=_either(known, near, action.continuous))

    def vector(self, action: Action) -> Float[Any, "envs action"]:
        """As networks see a past action: the continuous part, then each choice one-hot."""
        parts = [action.continuous]
        for branch, count in enumerate(self.branches):
            choice = action.discrete[:, branch : branch + 1].astype(np.float32)
            parts.append((1 - abs(choice - _row(tuple(range(count))))).clip(0))
        return _joined(*parts)

    def _steady(self, now: Carry, first: Float[Array, "envs action"]) -> Any:
        """The past actions. For a head that chooses moves, the `first` stands in for those before
        it, or it would see a leap from the middle of the range and make up for that."""
        if self.form.head != "move":
            return now.actions
        return _either(now.acted, now.actions, _joined(*[first] * self.actions_kept))

    def _frame(self, flat: Float[Array, "envs observation"], like: Tree) -> Tree:
        edges = np.cumsum([0, *map(math.prod, self.shapes)]).tolist()
        leaves = [
            flat[:, start:stop].reshape(leaf.shape).astype(leaf.dtype)
            for start, stop, leaf in zip(edges, edges[1:], tree.leaves(like), strict=False)
        ]
        return tree.rebuild(like, leaves)


def _either(flag: Any, these: Any, others: Any) -> Any:
    return flag * these + (1 - flag) * others


def _joined(*parts: Any) -> Any:
    """Side by side, in NumPy if they all are."""
    xp = np if all(isinstance(part, np.ndarray) for part in parts) else jnp
    return xp.concatenate([part for part in parts if part.shape[1]] or parts[:1], axis=1)


def _shifted(steps: Array, newest: Array) -> Any:
    return _joined(steps[:, newest.shape[1] :], newest)


def _flat(obs: Tree) -> Any:
    leaves = (leaf.astype(np.float32) for leaf in tree.leaves(obs))
    return _joined(*(leaf.reshape(len(leaf), math.prod(leaf.shape[1:])) for leaf in leaves))


def _row(values: tuple[float, ...]) -> Float[np.ndarray, "1 dims"]:
    return np.array([values], np.float32)
