"""Steps a second of Rejax's PPO on Gymnax's CartPole, as one compiled loop with no evaluations."""

import sys

import jax
import rejax
from online import EPOCHS, ONLINE
from stopwatch import compiled_rate

work = ONLINE[sys.argv[1]]
ppo = rejax.PPO.create(
    env=work.env,
    num_envs=work.envs,
    num_steps=work.rollout,
    num_epochs=EPOCHS,
    num_minibatches=work.envs * work.rollout // work.batch,
    agent_kwargs={"hidden_layer_sizes": [work.width] * 2, "activation": "tanh"},
)
state = ppo.init_state(jax.random.PRNGKey(0))
print(compiled_rate(ppo.train_iteration, state, work.envs * work.rollout))
