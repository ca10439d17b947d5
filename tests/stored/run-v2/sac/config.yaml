format: 2
algo: sac
init: null
stages: []
seed: 0
steps: 20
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
policy:
  window: 1
  chunk: 1
  head: direct
learner:
  batch_size: 4
  buffer_size: 24
  warmup_steps: 16
  updates_per_step: 1.0
  discount: 0.98
  n_steps: 1
  demo_share: 0.0
  learning_rate: 0.001
  critic_learning_rate: null
  target_rate: 0.01
  hidden:
  - 4
  activation: relu
  layer_norm: false
  critics: 2
  critic_hidden: null
  critic_activation: relu
  critic_layer_norm: false
  anneal: false
  actor_hold: 0
  temperature: 0.2
  learn_temperature: true
  target_entropy: null
losses: {}
rewards: {}
explore:
  name: sample
guard: {}
tether: {}
expert: {}
envs: 4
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
  owner: 8fcc8d9bc80d1c44c7e873ef9f088498
