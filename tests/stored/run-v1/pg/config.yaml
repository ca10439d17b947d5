format: 1
algo: pg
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
trunk:
  name: null
  options: {}
  shared: false
policy:
  window: 1
  chunk: 1
  head: direct
learner:
  rollout_steps: 8
  epochs: 1
  batch_size: 4
  discount: 0.99
  learning_rate: 0.01
  anneal: true
  entropy_weight: 0.0
  hidden:
  - 4
  activation: tanh
  layer_norm: false
losses: {}
rewards: {}
explore:
  name: sample
guard: {}
tether: {}
expert: {}
envs: 2
statistics: running
record: false
evaluation:
  every: 0
  episodes: 10
  envs: 10
  workers: 0
  timeout: 60.0
  smoothing: 1
log_every: 1000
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
