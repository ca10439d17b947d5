format: 2
algo: flow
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
  skip_idle: true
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
  success_key: null
trunk:
  name: null
  options: {}
  shared: false
  frozen: false
policy:
  window: 2
  past_actions: 0
  memory: none
  memory_size: 64
  sequence_length: 64
  chunk: 2
  execute: 1
  head: flow
  noise: 0.6
  max_step: null
learner:
  width: 8
  blocks: 1
  batch_size: 8
  learning_rate: 0.1
  anneal_updates: 3000
  weight_decay: 0.01
  history_dropout: 0.5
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
tuning:
  execute: []
  noise: []
  episodes: null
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
  owner: 17f164290df3b7c3f04975793f2a70e5
