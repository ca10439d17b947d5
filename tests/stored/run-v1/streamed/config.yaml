format: 1
algo: bc
init: null
stages: []
seed: 0
steps: 260
stop_at_return: null
stop_after_seconds: null
data:
  sources:
  - toys:endless
  options: {}
  thin: 1
  actions: true
  held_out: 0.1
  stream: null
  shuffle_buffer: 50
  turnover: 32
action_units: null
action_bounds: null
env:
  id: null
  kwargs: {}
  wrappers: []
  default_time_limit: 10000
  pool: false
trunk:
  name: null
  options: {}
  shared: false
policy:
  window: 2
  chunk: 2
  head: direct
learner:
  objective: squared_error
  batch_size: 128
  learning_rate: 0.003
  anneal_updates: 3000
  weight_decay: 0.03
  hidden:
  - 4
  activation: tanh
  layer_norm: false
losses: {}
rewards: {}
explore: {}
guard: {}
tether: {}
expert: {}
envs: null
workers: 0
cluster:
  address: null
  cpus: 1.0
  fragment: 16
  timeout: 60.0
  restarts: 2
statistics: fixed
record: false
evaluation:
  every: 0
  episodes: 10
  envs: 10
  workers: 0
  timeout: 60.0
  smoothing: 1
log_every: 5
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
