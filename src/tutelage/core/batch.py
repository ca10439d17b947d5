"""Steps in the form that networks take. The leaves are NumPy or JAX arrays."""

from typing import Any, Literal, NamedTuple, TypeAlias

from tutelage.core.tree import Tree

Need: TypeAlias = Literal["terminated", "next_obs", "reward", "next_action", "return_to_go"]
"""A column that a part asks of recordings, beyond `obs`, `action` and `mask`."""


class Action(NamedTuple):
    """Actions of any space, in the policy's units. A kind that the space lacks has width 0."""

    continuous: Any
    """Float[rows, dimensions], within [-1, 1] where the space has bounds."""
    discrete: Any
    """Int[rows, branches], each counted from 0."""


class History(NamedTuple):
    """An observation with what a policy knows of the steps before it. Networks take one in place
    of a bare observation."""

    obs: Tree
    past: tuple[Tree, ...] = ()
    """The window's earlier observations, the oldest first; vectors as their change to the next."""
    actions: Any = None
    """Float[rows, width]: the applied actions, the oldest first; zeros before the episode began."""
    memory: Any = None
    """Float[rows, state]: the recurrent state before the step."""
    restarts: Any = None
    """Bool[sequences, length], where the rows are sequences to unroll. A row takes its state from
    `memory` where this is true, and otherwise from the row before it."""
    older_actions: Any = None
    """Like `actions`, those within the window that come before them. Only critics see these."""

    @property
    def frames(self) -> Tree:
        """What a trunk takes."""
        return (*self.past, self.obs) if self.past else self.obs

    def with_frames(self, frames: Tree) -> "History":
        if not self.past:
            return self._replace(obs=frames)
        return self._replace(past=tuple(frames[:-1]), obs=frames[-1])


Inputs: TypeAlias = Any
"""Observations, or their History."""


class Batch(NamedTuple):
    """One step a row. What the run's parts do not need is None."""

    obs: Tree
    """Shaped like the observation space. A learner gets vectors standardised."""
    action: Action
    mask: Any = None
    """Bool[rows, choices], true for allowed; None where nothing is ever forbidden."""

    # From an environment, or from a log.
    reward: Any = None
    next_obs: Tree = None
    """At an episode's end, its real final observation."""
    next_mask: Any = None
    terminated: Any = None
    truncated: Any = None

    # In rollouts.
    log_prob: Any = None
    """The log-probability of the action as it was sampled, before any clipping."""
    advantage: Any = None
    value_target: Any = None
    cut: Any = None
    """Bool[rows]: true where `truncated` marks a cut in the rollout, not an episode's end."""

    # From replay.
    span: Any = None
    """The steps from `obs` to `next_obs`, whose discounted sum `reward` is. None: one."""

    # From a log.
    next_action: Action | None = None
    """The one that was logged. An episode's last step repeats its own."""
    return_to_go: Any = None
    weights: Any = None
    """Float[rows, critics]: how much each critic of a bootstrap counts the row."""

    # For a policy that remembers.
    applied: Action | None = None
    """What the environment was given, where `action` may be a label or beyond a limit."""
    memory: Any = None
    next_memory: Any = None
    """Float[rows, state]: in rollouts, the recurrent state before and after the step."""
    counts: Any = None
    """Bool[rows]: false for a row that is not learned from, and only serves as others' history."""
    history: History | None = None
    next_history: History | None = None

    @property
    def inputs(self) -> Inputs:
        """What networks take at this step."""
        return self.obs if self.history is None else self.history

    @property
    def next_inputs(self) -> Inputs:
        return self.next_obs if self.next_history is None else self.next_history

    @property
    def ended(self) -> Any:
        """Bool[rows]: whether the step is its episode's last, by termination or by a time limit."""
        ended = self.terminated | self.truncated
        return ended if self.cut is None else ended & ~self.cut

    def mean(self, values: Any) -> Any:
        """The mean of one number a row, over the rows that count."""
        if self.counts is None:
            return values.mean()
        return (values * self.counts).sum() / self.counts.sum().clip(1)
