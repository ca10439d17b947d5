format: 2
algo: ppo
init: null
stages: []
seed: 0
steps: 16
stop_at_return: null
stop_after_seconds: null
data:
  sources: []
  options: {}
  thin: 1
  actions: true
  mend_ends: true
  held_out: 0.1
  stream: null
  shuffle_buffer: 100000
  turnover: 32
action_units: null
action_bounds: null
env:
  id: Pendulum-v1
  kwargs: {}
  wrappers: []
  default_time_limit: 10000
  pool: false
  keep_normalizers: none
trunk:
  name: null
  options: {}
  shared: false
  frozen: false
policy:
  window: 2
  past_actions: 1
  memory: lstm
  memory_size: 2
  sequence_length: 4
  chunk: 1
  execute: null
  head: direct
  max_step: 0.5
learner:
  rollout_steps: 8
  epochs: 10
  batch_size: 256
  discount: 0.99
  learning_rate: 0.001
  anneal: true
  actor_hold: 0
  gae_lambda: 0.95
  clip: 0.2
  entropy_weight: 0.0
  max_gradient_norm: 0.5
  hidden:
  - 4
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
envs: 1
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
  every: 0
  episodes: 10
  envs: 10
  workers: 0
  timeout: 60.0
  smoothing: 1
log_every: 1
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
  device: CPU
  owner: 0978da887d6b27c8c491ddb785ea985b
