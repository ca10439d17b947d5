format: 2
algo: qc
init: null
stages:
- algo: flow
  steps: 20
  learner:
    width: 8
    blocks: 1
    batch_size: 8
    learning_rate: 0.1
    anneal_updates: 3000
    weight_decay: 0.01
    history_dropout: 0.5
  statistics: fixed
seed: 0
steps: 32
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
  id: Pendulum-v1
  kwargs:
    max_episode_steps: 4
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
  window: 1
  past_actions: 0
  memory: none
  memory_size: 64
  sequence_length: 64
  chunk: 2
  execute: 1
  head: flow
  noise: 0.0
  max_step: null
learner:
  batch_size: 4
  buffer_size: 1000000
  warmup_steps: 4
  updates_per_step: 1.0
  discount: 0.99
  n_steps: 1
  demo_share: null
  proposals: 4
  spread: 0.7
  expectile: 0.7
  learning_rate: 0.0005
  target_rate: 0.02
  actor_hold: 2
  critics: 2
  critic_hidden:
  - 8
losses: {}
rewards:
  env:
    weight: 1.66
explore:
  name: greedy
guard:
  episodes: 0
tether: {}
expert: {}
success_bonus: 1.25
envs: 2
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
  every: 32
  episodes: 2
  envs: 10
  workers: 0
  timeout: 60.0
  smoothing: 1
  verdict_episodes: 2
tuning:
  execute: []
  noise: []
  episodes: null
log_every: 16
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
