"""A learner of one's own: AWAC (Nair et al., 2020), from a Pendulum log and then online.

python examples/awac.py LOG
"""

import sys
import tempfile
from dataclasses import dataclass

import jax
import jax.numpy as jnp

import tutelage
from tutelage import learning


@dataclass(frozen=True)
class AWAC(learning.OffPolicy):
    """Clones each action in proportion to exp(advantage / temperature)."""

    temperature: float = 0.1
    learning_rate: float = 1e-3
    target_rate: float = 0.02
    hidden: tuple[int, ...] = (64, 64)
    demo_share: float | None = None  # Online, the log stays in the replay buffer.

    def init(self, setup):
        actor_state = setup.actor_state(learning.Layers(self.hidden))
        critic_state = setup.critic_state(actor_state.actor, learning.Layers(self.hidden))
        return actor_state, critic_state, critic_state.network(actor_state)

    def update(self, state, batch, context):
        actor_state, critic_state, targets = state
        adam, (key, next_key) = learning.Adam(self.learning_rate), jax.random.split(context.key)

        next_action, _ = actor_state.actor(batch.next_inputs, batch.next_mask).sample(next_key)
        next_value = targets(batch.next_inputs, next_action).min(axis=0)
        target = learning.td_target(
            batch.reward, batch.terminated, next_value, self.discount, batch.span
        )
        critic_state, actor_state, metrics = critic_state.update(
            adam, learning.regression(batch, batch.action, target), actor_state
        )

        critics = critic_state.network(actor_state)
        own_action, _ = actor_state.actor(batch.inputs, batch.mask).sample(key)
        q, value = (critics(batch.inputs, each).min(axis=0) for each in (batch.action, own_action))
        weights = jnp.minimum(jnp.exp((q - value) / self.temperature), 100)

        def actor_loss(actor):
            loss = -jnp.mean(weights * actor(batch.inputs, batch.mask).log_prob(batch.action))
            return loss, {"policy/loss": loss, "policy/weight_mean": weights.mean()}

        actor_state, more = context.update_actor(adam, actor_loss, actor_state, batch, critics)
        targets = learning.polyak_update(targets, critics, self.target_rate)
        return (actor_state, critic_state, targets), metrics | more

    def networks(self, state):
        actor_state, critic_state, _ = state
        return learning.Networks(actor_state.actor, critic_state.network(actor_state))


if __name__ == "__main__":
    stages = [{"algo": AWAC, "offline": True, "steps": 20_000}, {"algo": AWAC, "steps": 5000}]
    with tempfile.TemporaryDirectory() as folder:
        run = tutelage.train({"stages": stages}, data=sys.argv[1], env="Pendulum-v1", out=folder)
        for checkpoint in ("stage-1", "last"):
            found = tutelage.evaluate(run, checkpoint=checkpoint, episodes=100, seed=1000)
            print(f"{checkpoint}: {found}")
            assert found.return_mean > -250
