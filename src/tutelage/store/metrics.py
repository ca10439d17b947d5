"""The name and the meaning of everything that a run logs.

LOSS and REWARD stand for the name of an entry under `losses` and `rewards`.
"""

METRICS: dict[str, dict[str, str]] = {
    "Every line": {
        "seconds": "The time that the run has trained, before and after any resuming.",
        "updates": "Gradient updates so far, through all stages.",
        "env_steps": "Environment steps so far, through all stages. Evaluations do not count.",
        "stage": "Counted from 1, in a run of several stages.",
        "workers/restarts": "The workers that were replaced since the stage began or resumed.",
    },
    "Returns": {
        "eval/return_mean": "Of the greedy policy, in the environment's own reward.",
        "eval/return_low": "The low end of that mean's 95% interval.",
        "eval/return_high": "Its high end.",
        "eval/return_smoothed": "The mean of the last `evaluation.smoothing` evaluations, or of "
        "the last `evaluation.smoothing_episodes` episodes.",
        "eval/length_mean": "The steps of an evaluated episode.",
        "train/return_mean": "Of the episodes that ended in training, noise included. Trials count "
        "only if the guard is careful.",
        "train/length_mean": "The steps of those episodes.",
    },
    "Success, where the environment has a flag": {
        "eval/success_rate": "The share of evaluated episodes that succeeded.",
        "eval/success_low": "The low end of that share's 95% interval.",
        "eval/success_high": "Its high end.",
        "eval/best_reward_mean": "The mean of each evaluated episode's highest single reward.",
        "train/success_rate": "The share of the episodes that ended in training that succeeded.",
    },
    "The policy": {
        "policy/loss": "The learner's own loss on the actor, without side losses.",
        "policy/accuracy": "Cloning: the share of discrete choices that match the data's.",
        "policy/squared_error": "Cloning, `rebrac`, `td3bc`: from the data's continuous actions.",
        "policy/flow_error": "A flow head's squared error in velocity.",
        "policy/updates": "Cloning: those behind the run's policy; fewer than made if it overfits.",
        "policy/entropy": "`pg`, `ppo`, `sac`, continuous `cql`: of the policy's distribution.",
        "policy/entropy_weight": "`cql` with `learn_entropy_weight`: the weight of entropy (α).",
        "policy/temperature": "`sac`: the weight of entropy (α).",
        "policy/discrete_temperature": "`sac` with mixed actions: the same for the choices.",
        "policy/kl": "`ppo`: the divergence from the policy that collected the rollout.",
        "policy/clipped": "`ppo`: the share of steps whose ratio lies outside the clip.",
        "policy/weight_mean": "`iql`, `marwil`: the weight with which a step is cloned.",
        "learning_rate": "Cloning and `model`: the rate, as annealed.",
    },
    "In a plant's model": {
        "model/reward_mean": "The reward for a step, in the members that the policy trains in.",
        "model/disagreement": "How far a second member's reward for the same actions lies from it.",
        "model/move_mean": "The size of a move, where an action's bounds are ±1.",
    },
    "Tuning": {
        "tuning/execute": "The `policy.execute` that was chosen by trial once training had ended.",
        "tuning/noise": "The `policy.noise` that was chosen with it.",
    },
    "Held-out episodes": {
        "held_out/loss": "Cloning's loss on the episodes that it does not train on.",
        "held_out/accuracy": "The share of their discrete choices that the policy matches.",
        "held_out/action_variance": "The squared error of always guessing their mean action.",
        "held_out/still_error": "The squared error of keeping to the action before each chunk.",
        "held_out/commonest_accuracy": "What always guessing the commonest choice would score.",
        "held_out/squared_error": "From their continuous actions.",
        "held_out/flow_error": "A flow's error in velocity on them.",
    },
    "Critics": {
        "critic/loss": "The squared error from the targets.",
        "critic/value_mean": "The critics' estimate for the batch. `ppo`'s is standardised.",
        "critic/gap": "`cql`: how far other actions are valued above the logged one.",
        "critic/multiplier": "`cql` with `lagrangian`: what the gap's weight is multiplied by.",
        "value/loss": "`iql`, `qc`: the expectile loss of V.",
    },
    "Side losses": {
        "LOSS/loss": "Its value, unweighted.",
        "LOSS/learning_rate": "The rate of a separate step, as weighted and faded.",
    },
    "Rewards": {
        "REWARD/reward_mean": "Its mean reward for a step, unweighted.",
        "REWARD/loss": "The discriminator's cross-entropy, added over both sides.",
        "REWARD/accuracy": "The share of steps that it assigns to the right side.",
        "REWARD/expert_estimate": "Its mean D on demonstrated steps.",
        "REWARD/policy_estimate": "Its mean D on the policy's steps.",
        "REWARD/penalty": "The gradient penalty, unweighted.",
        "REWARD/kl": "`vail`: the information that the code carries.",
        "REWARD/beta": "`vail`: the multiplier that holds it to `kl_target`.",
        "REWARD/error": "`curiosity`, `rnd`: the error of prediction. The reward is this less its "
        "mean, so `reward_mean` is 0.",
        "REWARD/inverse_loss": "`curiosity`: the error in telling the action from what it did.",
    },
    "Games": {
        "game/KEY": "What the game's StatsRecorder was given for KEY since the line before: the "
        "mean, the latest value or the sum, as the game asks.",
        "lesson/NAME": "The lesson that the parameter's curriculum has reached, counted from 0.",
    },
    "Explorers": {
        "explore/scale": "`gaussian`, `ou`: what the noise is multiplied by.",
        "explore/epsilon": "`epsilon`: the chance of a random choice.",
        "explore/sigma": "`parameter`: the standard deviation of the weights' noise.",
        "explore/distance": "`parameter`: between a perturbed copy's actions and the actor's.",
        "explore/target": "`parameter`: the distance that it aims for.",
    },
    "The guard, the tether and the expert": {
        "guard/trial_mean": "The score in the trial that has just ended.",
        "guard/trial_distance": "By `likeness`: how far its states were from the demonstrations'.",
        "guard/trial_episodes": "How many episodes its candidate played.",
        "guard/champion_mean": "What the deployed policy has scored in all its trials.",
        "guard/trial_success_rate": "The share of the latest trial's episodes that succeeded.",
        "guard/champion_success_rate": "The same for the deployed policy, in all its trials.",
        "guard/promotions": "How often a new policy has been deployed.",
        "guard/reach": "If careful: how far training goes from the deployed policy, 0 to 1.",
        "tether/strength": "What cloning losses and learned rewards are multiplied by, 0 to 1.",
        "expert/labelled": "The share of steps that the expert answered.",
    },
}
"""By topic."""
