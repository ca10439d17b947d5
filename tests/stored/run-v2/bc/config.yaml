format: 2
algo: bc
init: null
stages: []
seed: 0
steps: 25
stop_at_return: null
stop_after_seconds: null
data:
  sources:
  - given-data-0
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
  id: null
  kwargs: {}
  wrappers: []
  default_time_limit: 10000
  pool: false
  keep_normalizers: none
trunk:
  name: null
  options: {}
  shared: false
policy:
  window: 1
  chunk: 1
  head: direct
learner:
  objective: squared_error
  batch_size: 4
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
  every: null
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
  device: CPU
  owner: 30536b9b1614014c91150b5d92c39f8c
