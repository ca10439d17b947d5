"""Steps a second of PureJaxRL's method (Lu et al., 2022), which is scripts and no package: all of
PPO as one compiled loop, on Flax, Optax and Gymnax, with one optimiser and no log."""

import sys

import distrax
import flax.linen as nn
import gymnax
import jax
import jax.numpy as jnp
import optax
from online import EPOCHS, ONLINE
from stopwatch import compiled_rate

DISCOUNT, SMOOTHING, CLIP = 0.99, 0.95, 0.2

work = ONLINE[sys.argv[1]]
env, physics = gymnax.make(work.env)
size = work.envs * work.rollout


class Networks(nn.Module):
    @nn.compact
    def __call__(self, obs):
        def mlp(outputs):
            hidden = nn.tanh(nn.Dense(work.width)(nn.tanh(nn.Dense(work.width)(obs))))
            return nn.Dense(outputs)(hidden)

        return distrax.Categorical(mlp(env.num_actions)), mlp(1)[:, 0]


networks = Networks()
adam = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(1e-3))


def loss(weights, obs, action, old_log_prob, advantage, target):
    policy, value = networks.apply(weights, obs)
    ratio = jnp.exp(policy.log_prob(action) - old_log_prob)
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    gain = jnp.minimum(ratio * advantage, ratio.clip(1 - CLIP, 1 + CLIP) * advantage)
    return jnp.mean(0.25 * (value - target) ** 2 - gain - 0.01 * policy.entropy())


def update(learner, batch):
    weights, moments = learner
    step, moments = adam.update(jax.grad(loss)(weights, *batch), moments)
    return (optax.apply_updates(weights, step), moments), None


def iteration(state):
    learner, seen, key = state
    key, acting, shuffling = jax.random.split(key, 3)

    def act(seen, key):
        (obs, world), keys = seen, jax.random.split(key, work.envs + 1)
        policy, value = networks.apply(learner[0], obs)
        action = policy.sample(seed=keys[0])
        *seen, reward, ended, _ = jax.vmap(env.step, (0, 0, 0, None))(
            keys[1:], world, action, physics
        )
        return tuple(seen), ((obs, action, policy.log_prob(action)), (value, reward, ended))

    def back(later, now):
        (advantage, next_value), (value, reward, ended) = later, now
        advantage = reward + DISCOUNT * ~ended * (next_value + SMOOTHING * advantage) - value
        return (advantage, value), advantage

    seen, (steps, earned) = jax.lax.scan(act, seen, jax.random.split(acting, work.rollout))
    last = jnp.zeros(work.envs), networks.apply(learner[0], seen[0])[1]
    advantage = jax.lax.scan(back, last, earned, reverse=True)[1]
    columns = [jax.lax.collapse(x, 0, 2) for x in (*steps, advantage, advantage + earned[0])]

    def epoch(learner, key):
        rows = jax.random.permutation(key, size).reshape(-1, work.batch)
        return jax.lax.scan(update, learner, [column[rows] for column in columns])

    return jax.lax.scan(epoch, learner, jax.random.split(shuffling, EPOCHS))[0], seen, key


key = jax.random.PRNGKey(0)
seen = jax.vmap(env.reset, (0, None))(jax.random.split(key, work.envs), physics)
weights = networks.init(key, seen[0])
print(compiled_rate(iteration, ((weights, adam.init(weights)), seen, key), size))
