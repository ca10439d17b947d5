"""What a Reward offers and sees, and the weighted sum that a learner gets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tutelage.core.batch import Batch, Need
from tutelage.core.errors import InputError, describe
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.normalizer import Normalizer
from tutelage.parts.augmentation import UNCHANGED, Augmentation
from tutelage.parts.optimize import Metrics
from tutelage.parts.table import Table

State = TypeVar("State")


class RewardConditions(NamedTuple):
    """What a learned Reward may choose its open settings by."""

    has_actions: bool
    has_next_obs: bool
    from_rollouts: bool
    stochastic: bool
    """Whether the learner trains a distribution, so that its probabilities mean something."""
    recurrent: bool = False


class RewardSetup(NamedTuple):
    blueprint: Blueprint
    rng: np.random.Generator
    demos: Batch | None
    """None if it reads none, and where the state will be filled from an earlier run's."""
    ending_rate: float
    """The share of the demonstrated steps that terminate, before any thinning."""


@dataclass(frozen=True)
class RewardContext:
    """What a learned Reward sees beside a batch. All observations are raw."""

    key: PRNGKeyArray
    discount: float
    table: Table | None
    actor: Actor
    normalizer: Normalizer
    """The actor's."""
    augment: Augmentation = UNCHANGED

    def demos(self, count: int) -> Batch:
        assert self.table is not None
        key = jax.random.fold_in(self.key, 0)
        return self.augment(self.table.rows(self.table.at_random(count, key)), key)

    def log_prob(self, batch: Batch) -> Float[Array, " rows"]:
        return self.actor(self.normalizer(batch.inputs), batch.mask).log_prob(batch.action)


@runtime_checkable
class LearnedReward(Protocol[State]):
    """Any other Reward is a function from a Batch to one number a row."""

    @property
    def needs(self) -> frozenset[Need] | None:
        """The columns that it reads of demonstrations. None if it reads none at all."""

    def settled(self, given: RewardConditions) -> Self:
        """With a value for every setting, or a refusal."""

    def init(self, setup: RewardSetup) -> State: ...

    def update(
        self, state: State, batch: Batch, context: RewardContext
    ) -> tuple[State, Metrics]: ...

    def score(
        self, state: State, batch: Batch, context: RewardContext
    ) -> Float[Array, " rows"]: ...

    def saved_score(
        self, state: State, batch: Batch, context: RewardContext
    ) -> Float[Array, " rows"]:
        """Its reward in another run, where it learns no more."""


@dataclass(frozen=True)
class Term:
    name: str
    part: Any
    weight: float
    demos: str | None
    """The name of its table of demonstrations, if it learns from any."""
    learns: bool = False

    def score(self, state: Any, batch: Batch, context: RewardContext) -> Float[Array, " rows"]:
        if isinstance(self.part, LearnedReward):
            score = self.part.score if self.learns else self.part.saved_score
            return score(state, batch, context)
        return self.called(batch)

    def called(self, batch: Batch) -> Float[Array, " rows"]:
        try:
            reward = jnp.asarray(self.part(batch), jnp.float32)
            if reward.size not in (1, batch.reward.size):
                raise TypeError(f"it gave the shape {reward.shape} for {batch.reward.size} rows")
        except Exception as error:
            raise InputError(
                f"The reward '{self.name}' failed ({describe(error)}). It is called with a batch, "
                "and must give one number a row, using JAX operations only."
            ) from error
        return jnp.broadcast_to(reward.ravel(), batch.reward.shape)


class RewardInputs(NamedTuple):
    key: PRNGKeyArray
    demos: Mapping[str, Table]
    actor: Actor
    normalizer: Normalizer
    tether: Float[Array, ""] | None = None
    env_scale: Float[Array, ""] | None = None
    augment: Augmentation = UNCHANGED
    """For what a reward learns from. What it scores stays as it was."""


@dataclass(frozen=True)
class Rewards:
    """Rollouts and replay hold the environment's reward alone, so no learned one grows stale."""

    env_weight: float = 1.0
    terms: tuple[Term, ...] = ()
    discount: float = 1.0

    def update(
        self, states: dict[str, Any], batch: Batch, inputs: RewardInputs
    ) -> tuple[dict[str, Any], Metrics]:
        states, metrics = dict(states), dict[str, Any]()
        for term, context in self._contexts(inputs):
            if term.learns:
                applied = inputs.augment(_as_applied(batch, inputs.actor), context.key)
                states[term.name], more = term.part.update(states[term.name], applied, context)
                metrics |= {f"{term.name}/{name}": value for name, value in more.items()}
        return states, metrics

    def relabel(
        self, states: dict[str, Any], batch: Batch, inputs: RewardInputs
    ) -> tuple[Batch, Metrics]:
        total, metrics = self.env_weight * batch.reward, {}
        total = total if inputs.env_scale is None else inputs.env_scale * total
        for term, context in self._contexts(inputs):
            reward = term.score(states.get(term.name), _as_applied(batch, inputs.actor), context)
            tether = 1 if term.demos is None or inputs.tether is None else inputs.tether
            total += term.weight * tether * reward
            metrics[f"{term.name}/reward_mean"] = reward.mean()
        return batch._replace(reward=total), metrics

    def _contexts(self, inputs: RewardInputs) -> Iterator[tuple[Term, RewardContext]]:
        for number, term in enumerate(sorted(self.terms, key=lambda term: term.name)):
            key = jax.random.fold_in(inputs.key, 2000 + number)
            table = None if term.demos is None else inputs.demos[term.demos]
            yield (
                term,
                RewardContext(
                    key, self.discount, table, inputs.actor, inputs.normalizer, inputs.augment
                ),
            )


def _as_applied(batch: Batch, actor: Actor) -> Batch:
    """A rollout keeps actions as they were sampled, which would give them away at a glance."""
    if batch.applied is not None:
        return batch._replace(action=batch.applied)
    limit = np.where(actor.bounded, 1, np.inf).astype(np.float32)[None]
    continuous = jnp.clip(batch.action.continuous, -limit, limit)
    return batch._replace(action=batch.action._replace(continuous=continuous))
