format: 1
algo: ppo
init: null
stages: []
seed: 1
steps: 8192
stop_at_return: null
stop_after_seconds: null
data:
  sources: []
  options: {}
  thin: 1
  actions: true
  held_out: 0.1
  stream: null
  shuffle_buffer: 100000
  turnover: 32
action_units: null
action_bounds: null
env:
  id: CartPole-v1
  kwargs: {}
  wrappers: []
  default_time_limit: 10000
trunk:
  name: null
  options: {}
  shared: false
policy:
  window: 1
  chunk: 1
  head: direct
learner:
  rollout_steps: 128
  epochs: 10
  batch_size: 256
  discount: 0.99
  learning_rate: 0.0001137
  anneal: true
  gae_lambda: 0.95
  clip: 0.2
  entropy_weight: 0.0
  max_gradient_norm: 0.5
  hidden:
  - 32
  - 32
  activation: tanh
  layer_norm: false
  critic_hidden: null
  critic_activation: tanh
  critic_layer_norm: false
losses: {}
rewards: {}
explore:
  name: sample
guard: {}
tether: {}
expert: {}
envs: 8
workers: 0
cluster:
  address: null
  cpus: 1.0
  fragment: 16
  timeout: 60.0
  restarts: 2
statistics: running
record: false
evaluation:
  every: 2048
  episodes: 4
  envs: 10
  workers: 0
  timeout: 60.0
  smoothing: 1
log_every: 163
keep_every: 0
checkpoint_seconds: 60.0
tensorboard: false
versions:
  python: 3.11.7
  tutelage: 0.1.0
  jax: 0.10.2
  equinox: 0.13.8
  optax: 0.2.9
  gymnasium: 1.4.0
  numpy: 2.4.6
