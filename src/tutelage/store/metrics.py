"""The name and the meaning of everything that a run logs.

Each line of a run's [`metrics.jsonl`](../runs.md#the-run-folder) holds the metrics that apply to
it. A metric of training is the mean since the line before. LOSS and REWARD stand for the name of an
entry under `losses` and `rewards`. A learner, a loss or an explorer of your own may add more. For
healthy values, see [Imitation learning](../imitation.md) and [Online RL](../online.md).
"""

METRICS: dict[str, dict[str, str]] = {
    "Every line": {
        "seconds": "For how many seconds the run has trained, added up over resumes.",
        "updates": "The number of gradient updates so far, through all stages.",
        "env_steps": "The number of environment steps so far, through all stages. Evaluations do "
        "not count.",
        "stage": "The number of the stage, counted from 1, in a run of several stages.",
        "workers/restarts": "How many workers were replaced since the stage began or resumed.",
    },
    "Returns": {
        "eval/return_mean": "The greedy policy's mean undiscounted return, in the environment's "
        "own reward.",
        "eval/return_low": "The lower end of the 95% interval of `eval/return_mean`.",
        "eval/return_high": "The upper end of the 95% interval of `eval/return_mean`.",
        "eval/return_smoothed": "The mean return of the last `evaluation.smoothing` evaluations, "
        "or of the last `evaluation.smoothing_episodes` episodes.",
        "eval/length_mean": "The mean number of steps in an evaluated episode.",
        "train/return_mean": "The mean return of the training episodes that ended, exploration "
        "included. A guard's trials count only with `guard.careful`.",
        "train/length_mean": "The mean number of steps in the training episodes that ended.",
    },
    "Success, where the environment has a flag": {
        "eval/success_rate": "The share of evaluated episodes that succeeded.",
        "eval/success_low": "The lower end of the 95% interval of `eval/success_rate`.",
        "eval/success_high": "The upper end of the 95% interval of `eval/success_rate`.",
        "eval/best_reward_mean": "The mean of each evaluated episode's highest single reward.",
        "train/success_rate": "The share of successes among the training episodes that ended.",
    },
    "The policy": {
        "policy/loss": "The learner's own loss on the actor, without side losses.",
        "policy/accuracy": "In cloning, the share of the policy's discrete choices that match the "
        "data's.",
        "policy/squared_error": "In cloning, `rebrac` and `td3bc`, the mean squared error between "
        "the policy's continuous actions and the data's.",
        "policy/flow_error": "The squared error of the velocity that a flow policy predicts.",
        "policy/updates": "In cloning, the update from which the run's policy comes. It is below "
        "`updates` once early stopping has found that later ones overfit.",
        "policy/entropy": "In `pg`, `ppo`, `sac` and continuous `cql`, the entropy of the policy's "
        "distribution.",
        "policy/entropy_weight": "In `cql` with `learn_entropy_weight`, the weight of the entropy "
        "bonus (α).",
        "policy/temperature": "In `sac`, the weight of the entropy bonus (α).",
        "policy/discrete_temperature": "In `sac` with both kinds of action, the weight of the "
        "entropy bonus for the discrete choices.",
        "policy/kl": "In `ppo`, the KL divergence from the policy that collected the rollout.",
        "policy/clipped": "In `ppo`, the share of steps whose probability ratio lies outside the "
        "clipping range.",
        "policy/weight_mean": "In `iql` and `marwil`, the mean advantage weight with which a step "
        "is cloned.",
        "learning_rate": "In cloning and `model`, the learning rate after annealing.",
    },
    "In a plant's model": {
        "model/reward_mean": "The mean reward per step, in the models that the policy trains in.",
        "model/disagreement": "By how much two models of the ensemble differ in their reward for "
        "the same actions.",
        "model/move_mean": "The mean change of an action from one step to the next, with its "
        "bounds scaled to ±1.",
    },
    "Tuning": {
        "tuning/execute": "The `policy.execute` that was chosen by trial once training had ended.",
        "tuning/noise": "The `policy.noise` that was chosen by trial once training had ended.",
    },
    "Held-out episodes": {
        "held_out/loss": "The cloning loss on the held-out episodes, which are not trained on.",
        "held_out/accuracy": "The share of held-out discrete choices that the policy matches.",
        "held_out/commonest_accuracy": "The held-out accuracy of always guessing the commonest "
        "choice.",
        "held_out/squared_error": "The mean squared error between the policy's continuous actions "
        "and the held-out ones.",
        "held_out/action_variance": "The held-out squared error of always guessing the mean "
        "action.",
        "held_out/still_error": "The held-out squared error of repeating, for a whole chunk, the "
        "action that came before it.",
        "held_out/flow_error": "The squared error of a flow policy's velocity on the held-out "
        "episodes.",
    },
    "Critics": {
        "critic/loss": "The critics' squared error from their targets.",
        "critic/value_mean": "The critics' mean value for the batch. That of `ppo` is "
        "standardised.",
        "critic/gap": "In `cql`, how far other actions are valued above the logged one.",
        "critic/multiplier": "In `cql` with `lagrangian`, the learned factor on the conservative "
        "penalty's weight.",
        "value/loss": "In `iql` and `qc`, the expectile loss of the value function V.",
    },
    "Side losses": {
        "LOSS/loss": "The value of the side loss, before it is weighted.",
        "LOSS/learning_rate": "In the mode `separate`, the learning rate of the loss's own step, "
        "after weighting and fading.",
    },
    "Rewards": {
        "REWARD/reward_mean": "The mean of this reward per step, before it is weighted.",
        "REWARD/loss": "The discriminator's cross-entropy on the demonstrated steps plus that on "
        "the policy's.",
        "REWARD/accuracy": "The share of steps that the discriminator classifies correctly.",
        "REWARD/expert_estimate": "The discriminator's mean probability of 'demonstrated' (D) on "
        "demonstrated steps.",
        "REWARD/policy_estimate": "The discriminator's mean probability of 'demonstrated' (D) on "
        "the policy's steps.",
        "REWARD/penalty": "The discriminator's gradient penalty, before it is weighted.",
        "REWARD/kl": "In `vail`, the KL divergence of the discriminator's code, which bounds the "
        "information that it carries.",
        "REWARD/beta": "In `vail`, the multiplier that holds the KL divergence at `kl_target`.",
        "REWARD/error": "In `curiosity` and `rnd`, the prediction error. The reward is this error "
        "less its mean, so `reward_mean` is 0.",
        "REWARD/inverse_loss": "In `curiosity`, the loss of the inverse model, which predicts the "
        "action from two successive observations.",
    },
    "Games": {
        "game/KEY": "What the game's StatsRecorder was given for KEY since the line before: the "
        "mean, the latest value or the sum, as the game asks.",
        "lesson/NAME": "The lesson that the curriculum of the parameter NAME has reached, counted "
        "from 0.",
    },
    "Explorers": {
        "explore/scale": "With `gaussian` and `ou`, the factor that the action noise is multiplied "
        "by.",
        "explore/epsilon": "With `epsilon`, the chance of a random choice.",
        "explore/sigma": "With `parameter`, the standard deviation of the noise on the weights.",
        "explore/distance": "With `parameter`, the distance between a perturbed actor's actions "
        "and the plain actor's.",
        "explore/target": "With `parameter`, the value that `explore/distance` is steered towards.",
    },
    "The guard, the tether and the expert": {
        "guard/trial_mean": "The candidate policy's mean score in the trial that has just ended.",
        "guard/trial_distance": "With `guard.by=likeness`, how far the states of the latest trial "
        "were from the demonstrations'.",
        "guard/trial_episodes": "How many episodes the candidate rolled out in the latest trial.",
        "guard/trial_success_rate": "The candidate's success rate in the latest trial.",
        "guard/champion_mean": "The deployed policy's mean score over all its trials.",
        "guard/champion_success_rate": "The deployed policy's success rate over all its trials.",
        "guard/promotions": "How often a new policy has been deployed.",
        "guard/reach": "With `guard.careful`, how far training actions move from the deployed "
        "policy's (0) to the learner's (1).",
        "tether/strength": "The factor, from 0 to 1, that the tether multiplies cloning losses and "
        "learned rewards by.",
        "expert/labelled": "The share of steps that the expert labelled.",
    },
}
"""By topic."""
