"""The network that chooses actions: encoder (the trunk), memory, hidden layers, head."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action, History, Inputs
from tutelage.core.form import Form
from tutelage.maths.distributions import Distribution, by_branch, chosen
from tutelage.nets.chunk_flow import ChunkFlow, FlowSize
from tutelage.nets.flow import Flow
from tutelage.nets.layers import MLP, Dense, Layers, parameter
from tutelage.nets.memory import Memory
from tutelage.nets.moves import Lens
from tutelage.nets.picker import Picker
from tutelage.nets.trunk import Trunk, UserTrunk, encode

LOG_STD_RANGE = (-5.0, 2.0)

BASELINE_GAIN = 10.0
"""Values are far larger than the differences between actions. With this gain the baseline takes
up most of each error, and leaves those differences undisturbed."""


class Actor(eqx.Module):
    """Maps standardised observations, and masks if any, to a distribution over actions."""

    trunk: Trunk
    """The policy's encoder. Critics that share it hold no copy."""
    lens: Lens | None
    """For a head that chooses moves."""
    memory: Memory | None
    body: MLP
    head: Dense
    """The continuous locations, then the logits of every branch."""
    log_std: Float[Array, " dims"]
    spread: Dense | None
    """For squashed noise, whose size depends on the state: what is added to `log_std`."""
    baseline: Dense | None
    """For an actor that is its own critic: the state's value, to which its scores add."""
    flow: Flow | ChunkFlow | None
    """A Flow chooses the continuous actions, and `head` then only estimates their mean. A
    ChunkFlow takes the place of `head` altogether."""
    picker: Picker | None
    """Chooses among several chunks of a ChunkFlow."""
    bounded: tuple[bool, ...] = eqx.field(static=True)
    branches: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self,
        trunk: Trunk,
        layers: Layers,
        codec: ActionCodec,
        rng: np.random.Generator,
        form: Form,
        past_actions: int,
        flow_size: FlowSize | None = None,
    ):
        """`past_actions` is how many numbers they add to the trunk's features."""
        self.trunk, width = trunk, trunk.width + past_actions
        self.memory = Memory(width, form, rng) if form.is_recurrent else None
        self.body = MLP(width + form.memory_size * form.is_recurrent, layers, rng)
        # Small, so that a new policy starts central and undecided.
        outputs = 0 if flow_size else codec.dimensions + sum(codec.branches)
        self.lens = None
        if form.head == "move":
            self.lens = Lens.of(trunk.width, past_actions, codec.dimensions)
            self.head = self.lens.holding(Dense(self.body.width + width, outputs, rng, gain=0.01))
        else:
            self.head = Dense(self.body.width, outputs, rng, gain=0.01)
        self.log_std = parameter(np.full(codec.dimensions, -0.5))
        self.spread = self.baseline = self.flow = self.picker = None
        if flow_size is not None:
            self.flow = ChunkFlow(self.body.width, codec.dimensions, codec.branches, flow_size, rng)
        elif form.head == "flow":
            self.flow = Flow(self.body.width, codec.dimensions, rng)
        self.bounded, self.branches = tuple(codec.bounded.tolist()), codec.branches

    def __call__(
        self, obs: Inputs, mask: Bool[Array, "rows choices"] | None = None
    ) -> Distribution:
        return self.distribution(self.hidden(obs), mask)

    def hidden(self, obs: Inputs) -> Float[Array, "rows width"]:
        """The last hidden layer. The present features reach it beside the memory's output."""
        features = seen = self._encode(obs)
        if self.memory is not None:
            state = self.memory(features, obs.memory, obs.restarts)
            features = jnp.hstack([features, self.memory.output(state)])
        hidden = self.body(features)
        return hidden if self.lens is None else self.lens.for_head(hidden, seen)

    def _encode(self, obs: Inputs) -> Float[Array, "rows features"]:
        features = encode(self.trunk, obs)
        return features if self.lens is None else self.lens(features)

    def remember(self, obs: History) -> Float[Array, "rows state"]:
        """The recurrent state after each row."""
        assert self.memory is not None
        return self.memory(self._encode(obs), obs.memory, obs.restarts)

    def best(
        self,
        obs: Inputs,
        mask: Bool[Array, "rows choices"] | None,
        noise: Float[Array, "rows dims"] | None,
    ) -> Action:
        """The greedy action. Only a flow takes `noise`."""
        hidden = self.hidden(obs)
        mode = self.distribution(hidden, mask, noise).mode()
        if not isinstance(self.flow, Flow) or noise is None:
            return mode
        return mode._replace(continuous=self.flow(hidden, noise))

    @property
    def noise_width(self) -> int:
        return 0 if self.flow is None else self.flow.noise_width

    @property
    def flow_size(self) -> FlowSize | None:
        return self.flow.size if isinstance(self.flow, ChunkFlow) else None

    def distribution(
        self,
        hidden: Float[Array, "rows width"],
        mask: Bool[Array, "rows choices"] | None,
        noise: Float[Array, "rows dims"] | None = None,
    ) -> Distribution:
        """That of a ChunkFlow lies around what it draws from `noise`, which is 0 if left out."""
        if isinstance(self.flow, ChunkFlow):
            noise = jnp.zeros((len(hidden), self.noise_width)) if noise is None else noise
            squashing = (False,) * len(self.bounded)
            if self.picker is None:
                out = self.flow(hidden, noise)
            else:
                out = self.picker(self.flow, self.bounded, hidden, noise)
        else:
            out = self.head(hidden)
            squashing = self.bounded if self.lens is None else (False,) * len(self.bounded)
        location, scores = out[:, : len(self.bounded)], out[:, len(self.bounded) :]
        log_std = self.log_std[None] + (0 if self.spread is None else self.spread(hidden))
        return Distribution(
            location,
            jnp.broadcast_to(jnp.clip(log_std, *LOG_STD_RANGE), location.shape),
            by_branch(scores, self.branches, mask),
            squashing,
            squashed=self.spread is not None,
        )

    def features(self, obs: Inputs) -> Float[Array, "rows features"]:
        """The output of a user's trunk. The standard one passes vectors through unchanged, so its
        features are those of the last hidden layer."""
        if isinstance(self.trunk, UserTrunk):
            return self.trunk(obs.frames if isinstance(obs, History) else obs)
        return self.hidden(obs)

    @property
    def feature_width(self) -> int:
        return self.trunk.width if isinstance(self.trunk, UserTrunk) else len(self.head.weight)

    def q_values(self, obs: Inputs, choice: Int[Array, "rows branches"]) -> Float[Array, " rows"]:
        """V(s) + A(s, a) − mean A(s, ·) (Wang et al., 2016), averaged over the branches."""
        hidden = self.hidden(obs)
        scores = self.head(hidden)
        advantage = chosen(by_branch(scores, self.branches), choice).mean(axis=1) - scores.mean(
            axis=1
        )
        return self._value(hidden)[:, 0] + advantage

    def choice_values(
        self, obs: Inputs, mask: Bool[Array, "rows choices"] | None = None
    ) -> Float[Array, "rows branches widest"]:
        """The same for every choice of every branch. Forbidden ones are far below all others."""
        hidden = self.hidden(obs)
        scores = self.head(hidden)
        values = self._value(hidden) + scores - scores.mean(axis=1, keepdims=True)
        return by_branch(values, self.branches, mask)

    def _value(self, hidden: Float[Array, "rows width"]) -> Float[Array, "rows 1"]:
        if self.baseline is None:
            raise TypeError("only an actor that was made with valued=True has Q-values")
        return BASELINE_GAIN * self.baseline(hidden)

    def executed(
        self, hidden: Float[Array, "rows width"], chunk: Action
    ) -> Float[Array, "rows executed"]:
        """A chunk as the critics of the picker take it."""
        assert self.picker is not None and isinstance(self.flow, ChunkFlow)
        return self.picker.executed(self.flow, hidden, chunk)

    def with_picker(self, picker: Picker | None) -> "Actor":
        changed: Actor = eqx.tree_at(lambda a: a.picker, self, picker, is_leaf=lambda x: x is None)
        return changed

    def fitted_with(self, spread: bool, baseline: bool, rng: np.random.Generator) -> "Actor":
        """The same greedy policy, with just the further outputs that a learner needs."""

        def output(wanted: bool, present: Dense | None, width: int) -> Dense | None:
            if not wanted:
                return None
            return present or Dense(self.body.width, width, rng, gain=0.01)

        outputs = output(spread, self.spread, len(self.bounded)), output(baseline, self.baseline, 1)
        fitted: Actor = eqx.tree_at(
            lambda actor: (actor.spread, actor.baseline), self, outputs, is_leaf=lambda x: x is None
        )
        return fitted
