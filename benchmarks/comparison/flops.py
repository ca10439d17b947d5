"""The GFLOP of the matrix products that one update needs, from the shapes of its layers.

Layers are 256 wide, and batches have 256 rows. A product of m × k by k × n counts 2mkn.
Nothing else counts: not activations, nor random numbers, nor Adam.
"""

from itertools import pairwise
from typing import NamedTuple

WIDTH = ROWS = 256
CRITICS, CANDIDATES = 2, 30


class Network(NamedTuple):
    forward: float
    trained: float
    """Forward, then back to each layer's weights, and to the inputs of all but the first."""

    @classmethod
    def of(cls, inputs, outputs, depth=2):
        sizes = inputs, *[WIDTH] * depth, outputs
        layers = [2 * ROWS * a * b / 1e9 for a, b in pairwise(sizes)]
        return cls(sum(layers), 3 * sum(layers) - layers[0])


def cloning(observed, actions):
    return Network.of(observed, actions).trained


def flow(inputs, numbers, blocks=3):
    """A first layer, and two more in each residual block."""
    return Network.of(inputs, numbers, 1 + 2 * blocks).trained


def sac(observed, actions):
    """The actor sees the next state, and is trained. Each critic gives a target, is trained, and
    is passed forward and back for the actor's loss."""
    actor, critic = Network.of(observed, 2 * actions), Network.of(observed + actions, 1)
    return actor.forward + actor.trained + CRITICS * (3 * critic.forward + critic.trained)


def cql(observed, actions):
    """Beyond SAC's work, each critic scores the candidates and is trained through one of them."""
    critic = Network.of(observed + actions, 1)
    return sac(observed, actions) + CRITICS * (CANDIDATES * critic.forward + critic.trained)
