"""Steps in the form that networks take. The leaves are NumPy or JAX arrays."""

from typing import Any, NamedTuple

from tutelage.core.tree import Tree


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

    # From an environment.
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
