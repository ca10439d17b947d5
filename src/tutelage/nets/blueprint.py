"""What it takes to build networks for one task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.form import Form
from tutelage.data.resizing import Resizing
from tutelage.nets.actor import Actor
from tutelage.nets.chunk_flow import FlowSize
from tutelage.nets.critics import Critics
from tutelage.nets.encoders.encoder import Architecture, Encoder
from tutelage.nets.layers import Layers
from tutelage.nets.memory import Memory
from tutelage.nets.step import PolicyStep
from tutelage.nets.trunk import StandardTrunk, Trunk, UserTrunk


@dataclass(frozen=True)
class Blueprint:
    """The spaces and the choice of trunk. A Learner adds its layer sizes."""

    observations: Layout
    actions: ActionCodec
    trunk: Any = None
    """A user's trunk, as an object or a name; None for the standard one."""
    trunk_options: Mapping[str, Any] = field(default_factory=dict)
    shared: bool = False
    """Whether actor and critics have one trunk between them."""
    action_labels: tuple[str, ...] | None = None
    """The names of the choices, where the recordings gave them as text."""
    form: Form = field(default_factory=Form)
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The names of the numbers in its vectors, where the recordings had any."""
    pixel_ranges: Sequence[tuple[float, float] | None] = ()
    """For each leaf that is an image, black and white. With none, they are 0 and its bound."""
    labels_guessed: bool = False
    """Whether the choices were numbered by the alphabet, so that no environment can take them."""
    frozen: bool = False
    """Whether training leaves the trunk as it is. Critics then share it."""
    encoder: Architecture | None = None
    """A pretrained one for the standard trunk's pictures. None gives each a network of its own."""
    residual: bool = False
    """Whether that network is the residual one, or the small one."""
    pretrained: Encoder | None = field(default=None, compare=False, repr=False)
    """What a new Actor's encoder starts from."""
    frame_rate: float | None = None
    """The steps in a second, where the recordings gave that."""
    resizing: Resizing = field(default_factory=Resizing)
    """How its recordings were read, and so how they are read again."""

    @cached_property
    def inputs(self) -> Layout:
        """What the networks see: an observation, or a window of them."""
        return self.form.inputs(self.observations)

    @cached_property
    def step(self) -> PolicyStep:
        return PolicyStep.of(self.form, self.observations, self.actions)

    def actor(
        self, layers: Layers, rng: np.random.Generator, flow_size: FlowSize | None = None
    ) -> Actor:
        outputs, past = (
            self.form.outputs(self.actions),
            self.form.actions_seen * self.step.action_width,
        )
        return Actor(
            self._trunk(rng, self.pretrained), layers, outputs, rng, self.form, past, flow_size
        )

    def critics(
        self, actor: Actor, layers: Layers, count: int, of_actions: bool, rng: np.random.Generator
    ) -> Critics:
        trunk, more = self._trunk_beside(actor, rng), self.beside_features(of_actions)
        return Critics(trunk, more, layers, count, rng, branches=self.actions.branches)

    def beside_features(self, of_actions: bool) -> int:
        """How many numbers a critic takes beside its trunk's features."""
        return (self.form.reach + of_actions) * self.step.action_width + self.form.state_size

    def soft_critics(
        self, actor: Actor, layers: Layers, count: int, rng: np.random.Generator
    ) -> Critics:
        """They take the continuous part of an action, and have an output for every choice. Beside a
        recurrent actor they have a memory of their own (Ni et al., 2022, arXiv:2110.05038)."""
        form, branches, action = self.form, self.actions.branches, self.step.action_width
        trunk = self._trunk_beside(actor, rng)
        seen = trunk.width + form.actions_seen * action
        memory = Memory(seen, form, rng) if form.is_recurrent else None
        more = form.reach * action + self.actions.dimensions + form.memory_size * form.is_recurrent
        return Critics(
            trunk,
            more,
            layers,
            count,
            rng,
            per_choice=bool(branches),
            memory=memory,
            branches=branches,
        )

    @property
    def shares_trunk(self) -> bool:
        return self.shared or self.frozen

    def _trunk_beside(self, actor: Actor, rng: np.random.Generator) -> Trunk:
        """A pretrained encoder starts from where the actor's stands."""
        if self.shares_trunk:
            return actor.trunk
        theirs = actor.trunk.encoder if isinstance(actor.trunk, StandardTrunk) else None
        return self._trunk(rng, theirs)

    def _trunk(self, rng: np.random.Generator, start: Encoder | None) -> Trunk:
        if self.trunk is None:
            encoder = start or (None if self.encoder is None else Encoder.new(self.encoder, rng))
            return StandardTrunk(self.inputs, rng, self.pixel_ranges, encoder, self.residual)
        return UserTrunk(self.inputs, rng, self.trunk, self.trunk_options, self.pixel_ranges)
