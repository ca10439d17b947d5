"""A loss that changes nothing, and checks what a learner is served in `agent_toys.Tagged`."""

import jax.numpy as jnp

TAGGED = {
    "policy": {"window": 3, "past_actions": 2},
    "statistics": "none",
    "learner.learning_rate": 1e-12,
    "evaluation.every": 0,
}


def joins(given):
    """`wrong` is the share of rows in which anything is from another agent, episode or step."""
    batch = given.batch
    agent, episode, step = batch.obs.T
    span = 1 if batch.span is None else batch.span
    left = 1 + episode % 7 - step - span
    right = [
        (batch.next_obs == jnp.stack([agent, episode, step + span], axis=1)).all(axis=1),
        batch.terminated == ((left == 0) & (episode % 2 == 0)),
        batch.truncated | batch.terminated | (left > 0),
    ]
    for history in filter(None, (batch.history, batch.next_history)):
        age = history.obs[:, 2]
        for back, change in enumerate(reversed(history.past), 1):
            right.append((change == jnp.stack([0 * age, 0 * age, age >= back], axis=1)).all(axis=1))
        for back, action in enumerate(reversed(jnp.split(history.actions, 2, axis=1)), 1):
            right.append(action.any(axis=1) == (age >= back))
    metrics = {"wrong": 1 - jnp.stack(right).all(axis=0), "later": step >= 2}
    if batch.log_prob is not None:
        metrics["log_prob_gap"] = log_prob_gap(given, batch.obs)
    return 0.0 * given.loss, metrics


def log_prob_gap(given, obs):
    """Between the policy that acted and the one that is trained, if their weights are the same."""
    batch = given.batch
    return jnp.abs(given.actor(obs, batch.mask).log_prob(batch.action) - batch.log_prob).max()
