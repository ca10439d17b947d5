"""CartPole written in JAX, as Gymnasium's FuncEnv. Tutelage then compiles whole rollouts."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.experimental.functional import FuncEnv
from gymnasium.spaces import Box, Discrete

import tutelage

GRAVITY, MASS, POLE_MASS, HALF_LENGTH, FORCE, SECONDS = 9.8, 1.1, 0.1, 0.5, 10.0, 0.02


class CartPole(FuncEnv):
    """The equations of Barto, Sutton and Anderson (1983). Each function is of one copy."""

    observation_space = Box(-np.inf, np.inf, (4,))
    action_space = Discrete(2)

    def initial(self, rng, params=None):
        return jax.random.uniform(rng, (4,), minval=-0.05, maxval=0.05)

    def transition(self, state, action, rng, params=None):
        _, speed, angle, spin = state
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        push = (FORCE * (2 * action - 1) + POLE_MASS * HALF_LENGTH * spin**2 * sin) / MASS
        turn = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / MASS))
        drive = push - POLE_MASS * HALF_LENGTH * turn * cos / MASS
        return state + SECONDS * jnp.stack([speed, drive, spin, turn])

    def observation(self, state, rng, params=None):
        return state

    def reward(self, state, action, next_state, rng, params=None):
        return 1.0

    def terminal(self, state, rng, params=None):
        return (abs(state[0]) > 2.4) | (abs(state[2]) > np.radians(12))


if __name__ == "__main__":
    limit = {"env.default_time_limit": 500}
    run = tutelage.train(algo="ppo", env=CartPole, steps=50_000, settings=limit)
    assert run.evaluation.return_mean > 400
