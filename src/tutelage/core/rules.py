"""What an environment allows, for those who check recordings against it."""

from typing import NamedTuple

from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout


class Rules(NamedTuple):
    name: str
    id: str | None
    """None for an environment that was given as a function without a name."""
    observations: Layout
    actions: ActionCodec
    time_limit: int | None
    """The environment's own, and not the default that stands in for a missing one."""
    registered: bool
    """Whether `gymnasium.make` makes it, and so takes `max_episode_steps`."""
