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


class Batch(NamedTuple):
    """One step a row. What the run's parts do not need is None."""

    obs: Tree
    """Shaped like the observation space. In a learner's hands, vectors are standardised."""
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
    """Of the action as it was sampled, before any clipping."""
    advantage: Any = None
    value_target: Any = None

    # From replay.
    span: Any = None
    """The steps from `obs` to `next_obs`, whose discounted sum `reward` is. None: one."""

    # From a log.
    next_action: Action | None = None
    """The one that was logged. An episode's last step repeats its own."""
    return_to_go: Any = None
    weights: Any = None
    """Float[rows, critics]: how much each critic of a bootstrap counts the row."""
