"""All that a policy consists of, whichever learner made it."""

from typing import NamedTuple

from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.critics import Critics
from tutelage.nets.normalizer import Statistics


class Networks(NamedTuple):
    actor: Actor
    critics: Critics | None = None
    """Of states with actions."""


class Trained(NamedTuple):
    blueprint: Blueprint
    statistics: Statistics
    networks: Networks
    reward_scale: float = 1.0
    """What rewards were multiplied by before the critics learned from them."""
