format: 1
algo: iql
init: null
stages: []
seed: 0
steps: 16
stop_at_return: null
stop_after_seconds: null
data:
  sources:
  - given-data-0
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
  id: null
  kwargs: {}
  wrappers: []
  default_time_limit: 10000
  pool: false
trunk:
  name: toys:Trunk
  options: {}
  shared: true
policy:
  window: 1
  chunk: 1
  head: direct
learner:
  batch_size: 256
  discount: 0.99
  reward_scale: 1.0
  anneal_updates: 3000
  learning_rate: 0.003
  critic_learning_rate: null
  target_rate: 0.02
  hidden:
  - 4
  activation: tanh
  layer_norm: false
  critics: 1
  critic_hidden: null
  critic_activation: relu
  critic_layer_norm: true
  expectile: 0.8
  beta: 0.7
  max_weight: 100.0
  objective: squared_error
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
log_every: 1
keep_every: 3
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
