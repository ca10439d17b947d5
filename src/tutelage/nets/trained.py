"""All that a policy consists of, whichever learner made it."""

from typing import NamedTuple

from tutelage.maths.reward_units import RewardUnits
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
    reward_units: RewardUnits = RewardUnits()
    """Those in which the critics have learned."""
