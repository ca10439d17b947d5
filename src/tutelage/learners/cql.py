"""Conservative Q-learning (Kumar et al., 2020).

Beside its TD error, each critic minimises the gap T logsumexp(Q(s, ·) / T) − Q(s, a), which holds
actions that the log lacks below the one that it has. With continuous actions this is SAC with no
entropy in its target, and the logsumexp is estimated from sampled candidates. With discrete ones
it is double DQN, and the gap is exact.

The discrete gap is a cross-entropy, so a `threshold` for it should be under 1. The continuous one
sums over the candidates, and so includes T log(3 × `candidates`).
"""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tutelage import InputError
from tutelage.learners.actor_critic import (
    OfflineActorCritic,
    double_q_value,
    first_states,
    minimum_q,
)
from tutelage.learning import Adam, Layers, Networks, Spec, averaged, polyak_update, td_target
from tutelage.learning.types import (
    Actor,
    ActorState,
    Batch,
    Critics,
    CriticState,
    Distribution,
    Fraction,
    Metrics,
    Natural,
    Positive,
    Setup,
    Size,
    UpdateContext,
    Weight,
)

MAX_LOG_MULTIPLIER = math.log(1e6)

GROUP_ROWS = 1280
"""Candidates are scored about so many at a time: enough to keep the cores busy, and few enough to
stay in their caches."""

CONTINUOUS = (
    "critics", "critic_hidden", "critic_activation", "critic_layer_norm",
    "candidates", "gradient", "entropy_weight", "learn_entropy_weight", "target_entropy",
)  # fmt: skip
"""The settings that only continuous actions have a use for."""


class CQLState(NamedTuple):
    actor_state: ActorState
    average: Actor
    critic_state: CriticState | None
    """None with discrete actions, where the Actor is its own critic."""
    target: Any
    """A slow copy of the critics, or of that Actor."""
    log_multiplier: Any
    multiplier_opt_state: Any
    log_entropy_weight: Float[Array, ""] | None = None
    """None unless the weight is learned."""
    entropy_opt_state: Any = None


class Candidates(NamedTuple):
    actions: Float[Array, "count rows dims"]
    log_densities: Float[Array, "count rows"]


def propose(now: Distribution, then: Distribution, count: int, key: PRNGKeyArray) -> Candidates:
    """So many each from the uniform distribution, from π(·|s) and from π(·|s′)."""
    uniform_key, *keys = jax.random.split(key, 3)
    rows, dimensions = now.location.shape
    uniform = jax.random.uniform(uniform_key, (count, rows, dimensions), minval=-1, maxval=1)
    drawn = [(uniform, jnp.full((count, rows), dimensions * math.log(0.5)))]
    for policy, its_key in zip((now, then), keys, strict=True):
        action, log_prob = jax.vmap(policy.sample)(jax.random.split(its_key, count))
        drawn.append((action.continuous, log_prob))
    return Candidates(*map(jnp.concatenate, zip(*drawn, strict=True)))


def soft_maximum(
    critics: Critics,
    features: Float[Array, "rows width"],
    candidates: Candidates,
    temperature: float,
) -> tuple[Float[Array, "critics rows"], Float[Array, "count critics rows"]]:
    """T logsumexp((Q − log density) / T) over the candidates, and the terms that it sums."""
    count, rows, dimensions = candidates.actions.shape
    group = max(n for n in range(1, max(1, GROUP_ROWS // rows) + 1) if count % n == 0)
    values = jax.lax.map(
        lambda actions: critics.judge(jnp.tile(features, (group, 1)), actions),
        candidates.actions.reshape(-1, group * rows, dimensions),
    )
    values = values.reshape(len(values), -1, group, rows).swapaxes(1, 2).reshape(count, -1, rows)
    terms = (values - candidates.log_densities[:, None]) / temperature
    return temperature * jax.nn.logsumexp(terms, axis=0), terms


def sampled_soft_maximum(
    critics: Critics,
    features: Float[Array, "rows width"],
    candidates: Candidates,
    temperature: float,
    key: PRNGKeyArray,
) -> Float[Array, "critics rows"]:
    """The same value, and in expectation the same gradient, for a third of the work.

    That gradient is the softmax-weighted mean of the candidates' gradients. So one candidate is
    drawn from the softmax, and only it is differentiated through.
    """
    value, terms = soft_maximum(
        *jax.lax.stop_gradient((critics, features)), candidates, temperature
    )
    reached = jnp.cumsum(jax.nn.softmax(terms, axis=0), axis=0)[:-1]
    drawn = jnp.sum(reached < jax.random.uniform(key, value.shape)[None], axis=0)
    q = critics.judge(features, candidates.actions[drawn, jnp.arange(len(features))[None]])
    return value + q - jax.lax.stop_gradient(q)


@dataclass(frozen=True)
class CQL(OfflineActorCritic):
    spec: ClassVar[Spec] = Spec("offline", actions="discrete or bounded")

    discount: Fraction = 0.99
    conservative_weight: Weight = 2.0
    """The weight of the conservative penalty in the critics' loss. It applies to scaled rewards, as
    do the temperature and the threshold."""
    temperature: Positive = 1.0
    """The temperature of the soft maximum over actions in the conservative penalty (T)."""
    candidates: Size = 10
    """How many actions the conservative penalty draws from each of the uniform distribution, π(s)
    and π(s′)."""
    gradient: Literal["sampled", "exact"] = "sampled"
    """How the conservative penalty's gradient is computed. `sampled` equals `exact` in expectation,
    for a third of the work."""
    lagrangian: bool = False
    """Whether a learned multiplier holds the weighted conservative gap at `threshold`."""
    threshold: float = 5.0
    """The value at which `lagrangian` holds the weighted conservative gap."""
    cloning_updates: Natural = 0
    """For how many updates at the start the policy clones the log."""
    entropy_weight: Weight = 0.03
    """The weight of the entropy bonus in the policy's loss."""
    learn_entropy_weight: bool = False
    """Whether the entropy bonus's weight (α) starts at `entropy_weight` and is tuned, at the
    actor's learning rate, to hold the policy's entropy at `target_entropy`."""
    target_entropy: float | None = None
    """The entropy of continuous actions that a learned entropy weight aims for. None takes minus
    the number of their dimensions."""

    def init(self, setup: Setup) -> CQLState:
        multiplier = np.zeros((), np.float32)
        dual = multiplier, Adam.init(multiplier)
        if not setup.dimensions:
            for name in (name for name in CONTINUOUS if getattr(self, name) != getattr(CQL, name)):
                raise InputError(
                    f"With discrete actions CQL has one network, so learner.{name} would do "
                    "nothing. Leave it out; hidden, activation and layer_norm shape that network."
                )
            layers = Layers(self.hidden, self.activation, self.layer_norm)
            actor_state = setup.actor_state(layers, valued=True)
            return CQLState(actor_state, actor_state.actor, None, actor_state.actor, *dual)
        actor_state, critic_state = first_states(self, setup, squashed=True)
        targets = critic_state.network(actor_state)
        state = CQLState(actor_state, actor_state.actor, critic_state, targets, *dual)
        if not self.learn_entropy_weight:
            if self.target_entropy is not None:
                raise InputError(
                    "CQL's entropy weight is fixed, so learner.target_entropy would do nothing. "
                    "Set learner.learn_entropy_weight=true, or leave it out."
                )
            return state
        if not self.entropy_weight:
            raise InputError(
                "CQL learns the logarithm of its entropy weight, so the weight cannot start at 0. "
                "Set learner.entropy_weight above 0, or leave learner.learn_entropy_weight out."
            )
        log_alpha: Any = np.full((), math.log(self.entropy_weight), np.float32)
        return state._replace(log_entropy_weight=log_alpha, entropy_opt_state=Adam.init(log_alpha))

    def update(
        self, state: CQLState, batch: Batch, context: UpdateContext
    ) -> tuple[CQLState, Metrics]:
        step = self._discrete if state.critic_state is None else self._continuous
        cloning = jnp.logical_not(context.follows(self.cloning_updates))
        state, metrics = step(state, batch, context, cloning)
        state = state._replace(
            average=averaged(state.average, state.actor_state.actor, context.updates)
        )
        if not self.lagrangian:
            return state, metrics

        # The multiplier rises while the gap is above the threshold, and falls while it is below.
        excess = self.conservative_weight * metrics["critic/gap"] - self.threshold
        log_multiplier, opt_state, _ = self.optimizers(context)[1].gradient_step(
            lambda log: (-log * excess, {}), state.log_multiplier, state.multiplier_opt_state
        )
        log_multiplier = jnp.clip(log_multiplier, -MAX_LOG_MULTIPLIER, MAX_LOG_MULTIPLIER)
        state = state._replace(log_multiplier=log_multiplier, multiplier_opt_state=opt_state)
        return state, metrics | {"critic/multiplier": jnp.exp(log_multiplier)}

    def networks(self, state: CQLState) -> Networks:
        critics = state.critic_state and state.critic_state.network(state.actor_state)
        return Networks(state.average, critics)

    def _critic_loss(
        self, state: CQLState, q: Array, target: Array, gap: Array
    ) -> tuple[Array, Metrics]:
        error = jnp.mean((q - target) ** 2)
        weight = self.conservative_weight * jnp.exp(state.log_multiplier)
        metrics = {"critic/loss": error, "critic/gap": gap.mean(), "critic/value_mean": q.mean()}
        return error + weight * gap.mean(), metrics

    def _continuous(
        self, state: CQLState, batch: Batch, context: UpdateContext, cloning: Array
    ) -> tuple[CQLState, Metrics]:
        assert state.critic_state is not None
        proposal_key, draw_key, pair_key, action_key = jax.random.split(context.key, 4)
        adam, critic_adam = self.optimizers(context)
        now, then = (
            state.actor_state.actor(batch.inputs),
            state.actor_state.actor(batch.next_inputs),
        )
        candidates = propose(now, then, self.candidates, proposal_key)
        next_value = minimum_q(state.target(batch.next_inputs, candidates.actions[-1]), pair_key)
        target = td_target(batch.reward, batch.terminated, next_value, self.discount)

        def critic_loss(critics: Critics) -> tuple[Array, Metrics]:
            features = critics.features(batch.inputs)
            q = critics.judge(features, batch.action.continuous)
            if self.gradient == "exact":
                most, _ = soft_maximum(critics, features, candidates, self.temperature)
            else:
                most = sampled_soft_maximum(
                    critics, features, candidates, self.temperature, draw_key
                )
            return self._critic_loss(state, q, target[None], most - q)

        critic_state, actor_state, metrics = state.critic_state.update(
            critic_adam, critic_loss, state.actor_state
        )
        critics = critic_state.network(actor_state)
        log_alpha = state.log_entropy_weight
        alpha = self.entropy_weight if log_alpha is None else jnp.exp(log_alpha)

        def actor_loss(actor: Actor) -> tuple[Array, Metrics]:
            policy = actor(batch.inputs)
            action, log_prob = policy.sample(action_key)
            gain = critics(batch.inputs, action.continuous, first=2).min(axis=0)
            if self.cloning_updates:
                gain = jnp.where(cloning, policy.log_prob(batch.action), gain)
            value = jnp.mean(alpha * log_prob - gain)
            return value, {"policy/loss": value, "policy/entropy": -log_prob.mean()}

        actor_state, more = context.update_actor(adam, actor_loss, actor_state, batch, critics)
        targets = polyak_update(state.target, critic_state.network(actor_state), self.target_rate)
        state = state._replace(actor_state=actor_state, critic_state=critic_state, target=targets)
        if log_alpha is None:
            return state, metrics | more

        # α rises while the entropy is below its target, and falls while it is above.
        dimensions = batch.action.continuous.shape[1]
        wanted = -dimensions if self.target_entropy is None else self.target_entropy
        excess = more["policy/entropy"] - wanted
        log_alpha, opt_state, _ = adam.gradient_step(
            lambda log: (log * excess, {}), log_alpha, state.entropy_opt_state
        )
        state = state._replace(log_entropy_weight=log_alpha, entropy_opt_state=opt_state)
        return state, metrics | more | {"policy/entropy_weight": alpha}

    def _discrete(
        self, state: CQLState, batch: Batch, context: UpdateContext, cloning: Array
    ) -> tuple[CQLState, Metrics]:
        next_value = double_q_value(state.actor_state.actor, state.target, batch)
        target = td_target(batch.reward, batch.terminated, next_value, self.discount)

        def loss(actor: Actor) -> tuple[Array, Metrics]:
            # The baseline cancels from the gap, which leaves the cross-entropy of the scores.
            policy, choice = actor(batch.inputs, batch.mask), batch.action.discrete
            tempered = replace(policy, logits=policy.logits / self.temperature)
            gap = -self.temperature * tempered.discrete_log_prob(choice) / choice.shape[1]
            q = actor.q_values(batch.inputs, batch.action.discrete)
            value, metrics = self._critic_loss(state, q, target, gap)
            return jnp.where(cloning, gap.mean(), value), metrics

        actor_state, metrics = context.update_actor(
            self.optimizers(context)[1], loss, state.actor_state, batch
        )
        target_actor = polyak_update(state.target, actor_state.actor, self.target_rate)
        return state._replace(actor_state=actor_state, target=target_actor), metrics
