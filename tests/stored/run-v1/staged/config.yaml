format: 1
algo: td3
init: null
stages:
- algo: bc
  steps: 4
  learner:
    objective: squared_error
    batch_size: 4
    learning_rate: 0.01
    anneal_updates: 3000
    weight_decay: 0.03
    hidden:
    - 4
    activation: relu
    layer_norm: false
  statistics: fixed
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
  batch_size: 4
  buffer_size: 12
  warmup_steps: 8
  updates_per_step: 1.0
  discount: 0.98
  n_steps: 1
  demo_share: 0.5
  learning_rate: 0.01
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
  target_noise: 0.2
  target_noise_clip: 0.5
  policy_delay: 2
losses: {}
rewards: {}
explore:
  name: gaussian
  sigma: 0.2
  final_scale: 1.0
  fade_steps: 50000
guard:
  episodes: 1
  share: 0.35
  by: return
tether:
  level: 0.0
  release_steps: 30000
expert: {}
envs: 2
statistics: fixed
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
