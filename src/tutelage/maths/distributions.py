"""The one distribution over actions: a diagonal Gaussian beside a categorical for each branch."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from tutelage.core.batch import Action

FORBIDDEN = -1e30
"""The logit of a forbidden choice. It is finite, so that 0 × log 0 gives 0 and not NaN."""

_EDGE = 0.9999
_LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


def by_branch(
    scores: Float[Array, "rows choices"],
    branches: tuple[int, ...],
    mask: Bool[Array, "rows choices"] | None = None,
) -> Float[Array, "rows branches widest"]:
    """Give each branch a row of its own, with padding and masked choices forbidden."""
    if mask is not None:
        scores = jnp.where(mask, scores, FORBIDDEN)
    widest = max(branches, default=1)
    if len(set(branches)) <= 1:
        return scores.reshape(len(scores), len(branches), widest)
    pieces = jnp.split(scores, np.cumsum(branches)[:-1], axis=1)
    pads = [((0, 0), (0, widest - size)) for size in branches]
    padded = [
        jnp.pad(p, pad, constant_values=FORBIDDEN) for p, pad in zip(pieces, pads, strict=True)
    ]
    return jnp.stack(padded, axis=1)


def chosen(
    scores: Float[Array, "*batch branches widest"], choice: Int[Array, "*batch branches"]
) -> Float[Array, "*batch branches"]:
    """Each branch's score for its choice. A masked sum differentiates faster than a gather."""
    return jnp.sum(scores, axis=-1, where=jax.nn.one_hot(choice, scores.shape[-1], dtype=bool))


def gaussian_log_prob(
    noise: Float[Array, "rows dims"], log_std: Float[Array, "*#shape"]
) -> Float[Array, " rows"]:
    """The log-density at `noise` standard deviations from the mean."""
    return jnp.sum(-0.5 * noise**2 - log_std - _LOG_ROOT_TAU, axis=-1)


def log_tanh_slope(raw: Float[Array, "rows dims"]) -> Float[Array, " rows"]:
    """Σ log(1 − tanh² u), in a form that stays exact where tanh u rounds to ±1."""
    size = jnp.abs(raw)
    return jnp.sum(2 * (math.log(2) - size - jnp.log(1 + jnp.exp(-2 * size))), axis=-1)


class Distribution(eqx.Module):
    """Its mode is tanh(location) on bounded dimensions, and the location itself on others.

    All learners agree on the mode, so a policy from one acts the same when another takes it over.
    They differ in the noise, which is added after the tanh or, if `squashed`, before it.
    """

    location: Float[Array, "rows dims"]
    log_std: Float[Array, "rows dims"]
    logits: Float[Array, "rows branches widest"]
    bounded: tuple[bool, ...] = eqx.field(static=True)
    squashed: bool = eqx.field(static=True, default=False)

    @property
    def centre(self) -> Float[Array, "rows dims"]:
        if all(self.bounded):
            return jnp.tanh(self.location)
        return jnp.where(np.array(self.bounded)[None], jnp.tanh(self.location), self.location)

    @property
    def log_probs(self) -> Float[Array, "rows branches widest"]:
        return jax.nn.log_softmax(self.logits)

    def mode(self) -> Action:
        return Action(self.centre, jnp.argmax(self.logits, axis=-1))

    def sample(self, key: PRNGKeyArray) -> tuple[Action, Float[Array, " rows"]]:
        """An action, not yet clipped, with its log-probability."""
        mixed = self.location.size and self.logits.size
        noise_key, choice_key = jax.random.split(key) if mixed else (key, key)
        noise = jax.random.normal(noise_key, self.location.shape, self.location.dtype)
        choice = jax.random.categorical(choice_key, self.logits)
        log_prob = gaussian_log_prob(noise, self.log_std) + self.discrete_log_prob(choice)
        if not self.squashed:
            return Action(self.centre + jnp.exp(self.log_std) * noise, choice), log_prob
        raw = self.location + jnp.exp(self.log_std) * noise
        return Action(jnp.tanh(raw), choice), log_prob - log_tanh_slope(raw)

    def log_prob(self, action: Action) -> Float[Array, " rows"]:
        return self.continuous_log_prob(action.continuous) + self.discrete_log_prob(action.discrete)

    def log_prob_of_each(self, action: Action) -> Float[Array, "rows parts"]:
        """Of every continuous dimension and every branch, for noise that is not squashed."""
        noise = (action.continuous - self.centre) * jnp.exp(-self.log_std)
        continuous = gaussian_log_prob(noise[..., None], self.log_std[..., None])
        return jnp.concatenate([continuous, chosen(self.log_probs, action.discrete)], axis=1)

    def continuous_log_prob(self, value: Float[Array, "rows dims"]) -> Float[Array, " rows"]:
        precision = jnp.exp(-self.log_std)
        if not self.squashed:
            return gaussian_log_prob((value - self.centre) * precision, self.log_std)
        raw = jnp.arctanh(jnp.clip(value, -_EDGE, _EDGE))
        return gaussian_log_prob((raw - self.location) * precision, self.log_std) - log_tanh_slope(
            raw
        )

    def discrete_log_prob(self, choice: Int[Array, "rows branches"]) -> Float[Array, " rows"]:
        return chosen(self.log_probs, choice).sum(axis=-1)

    def entropy(self) -> Float[Array, " rows"]:
        """Of the distribution before any squashing."""
        return self.gaussian_entropy() + self.discrete_entropy()

    def gaussian_entropy(self) -> Float[Array, " rows"]:
        return jnp.sum(self.log_std + 0.5 + _LOG_ROOT_TAU, axis=-1)

    def discrete_entropy(self) -> Float[Array, " rows"]:
        return -jnp.sum(jnp.exp(self.log_probs) * self.log_probs, axis=(-2, -1))

    def uniform_entropy(self) -> Float[Array, " rows"]:
        """The highest that the discrete entropy can be, among the choices that are allowed."""
        return jnp.log(jnp.sum(self.logits > FORBIDDEN / 2, axis=-1)).sum(axis=-1)
