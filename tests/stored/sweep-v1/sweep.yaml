format: 1
algo: ppo
env:
  id: CartPole-v1
steps: 8192
evaluation:
  every: 2048
  episodes: 4
sweep:
  grid:
    learner.hidden:
    - - 32
      - 32
    - - 8
  random:
    learner.learning_rate:
      log_uniform:
      - 1e-05
      - 0.01
  samples: 3
  seeds: 2
  stop_early: true
  stop_after_iterations: null
  at_once: null
  cpus: 1
recorded:
  metric: eval/return_mean
  working_folder: project
  digest: b69a59ff58ca9ddd
