"""An ML-Agents trainer file as our settings, with a list of all that does not carry over.

A trainer file of ML-Agents 1.1 is translated into [our settings](settings.md) as follows. Keys that
are left out have ML-Agents' defaults, `default_settings` applies, and an unknown key is refused.

| ML-Agents | Tutelage |
|---|---|
| `max_steps`, `summary_freq` | `steps`, `log_every` |
| `checkpoint_interval`, `even_checkpoints` | `keep_every` |
| `env_settings`: `num_envs`, `seed`, `env_path` | `envs`, `seed`, `env` |
| Other `env_settings`, `engine_settings`, `environment_parameters` | `env.game` |
| `init_path` | `init`, if it names a Tutelage run |
| `hidden_units`, `num_layers` | `learner.hidden`, with the activation `silu` |
| `normalize` | `statistics`, as `running` or `none` |
| `memory`: `memory_size` | `policy.memory=lstm`, with half as many units |
| `memory`: `sequence_length` | `policy.sequence_length` |
| `batch_size`, `learning_rate` | `learner.batch_size`, `learner.learning_rate` |
| `learning_rate_schedule` | `learner.anneal` |
| PPO: `buffer_size`, `time_horizon` | `learner.rollout_size`, `learner.time_horizon` |
| PPO: `num_epoch`, `lambd` | `learner.epochs`, `learner.gae_lambda` |
| PPO: `beta`, `epsilon` | `learner.entropy_weight`, `learner.clip` |
| PPO: a linear `beta_schedule` | `learner.final_entropy_weight=0.00001` |
| PPO: a linear `epsilon_schedule` | `learner.final_clip=0.1` |
| SAC: `buffer_size`, `tau` | `learner.buffer_size`, `learner.target_rate` |
| SAC: `buffer_init_steps` | `learner.warmup_steps`, and at least one batch |
| SAC: `init_entcoef` | `learner.temperature` |
| SAC: `steps_per_update` | 1 / `learner.updates_per_step` |
| `extrinsic`: `strength` | `rewards.env.weight` |
| `extrinsic`: `gamma` | `learner.discount`, which all rewards share |
| `gail`: `strength` | `rewards.gail.weight` |
| `gail`: `use_actions` | `rewards.gail.inputs`, as `actions` or `states` |
| `gail`: `use_vail` | `rewards.vail` in place of `rewards.gail` |
| `curiosity`, `rnd` | `rewards.curiosity`, `rewards.rnd` |
| `behavioral_cloning`: `strength` | `losses.cloning.weight`, with `mode=separate` |
| `behavioral_cloning`: `steps` | `losses.cloning.fade_steps` |
| `demo_path` | `data`, unless `--data` replaces it |

- Counts of steps are capped at 2,147,483,647, and the seed -1 becomes 0.
- `base_port` is the port of a build's first copy, and does not apply to the editor.
- The LSTM has half of `memory_size`, since ML-Agents counts its cell state too.
- PPO's `buffer_size` is the total over all agents, copies and workers. PPO also gets
  `learner.ratio=each` and `learner.initial_noise=0.333`, which are ML-Agents' behaviour.
- `demo_path` is looked for in the working folder, and then beside the trainer file.

With `--algo` set to another of `pg`, `ppo`, `ddpg`, `td3`, `sac` and `dqn`, the run keeps the
file's network, rewards and cloning, but not its hyperparameters. The presets `gail`, `vail` and
`airl` take the network, the demonstrations and the `gail` section, except its `strength` and
`use_vail`. Any other `--algo`, such as `bc`, takes only the network and the demonstrations. A file
that has `behavioral_cloning`, but no reward of any strength, trains `bc` by itself.

Outside a game, choose among several behaviours with `--set behavior=NAME`. For a file from before
`trainer_type`, first run `python -m mlagents.trainers.upgrade_config OLD.yaml NEW.yaml`.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tutelage.config import mlagents_file as theirs
from tutelage.config import mlagents_game
from tutelage.config import mlagents_gaps as gaps
from tutelage.config.combining import combine
from tutelage.config.settings import ADVERSARIAL, CONFIG
from tutelage.core import fields
from tutelage.core.errors import InputError
from tutelage.core.terminal import quoted
from tutelage.envs.unity.behaviors import Behavior
from tutelage.envs.unity.settings import SCHEME, is_game
from tutelage.system import files

ONLINE_LEARNERS = ("pg", "ppo", "ddpg", "td3", "sac", "dqn")

RECURRENT_LEARNERS = ("bc", "ppo", "sac")

FINAL_BETA, FINAL_EPSILON = 1e-5, 0.1
"""Where ML-Agents' linear schedules end."""

INITIAL_NOISE = 0.333
"""ML-Agents starts from a deviation of 1, and divides actions by 3."""

MOST_STEPS = 2**31 - 1
"""The most that a run can count. Trainer files often ask for more, to mean "until I stop it"."""

BOTTLENECK = {"kl_target": 0.25, "beta_step": 2e-3}
"""ML-Agents' 0.5 and 0.0005, which apply to twice the KL."""


def is_trainer_file(values: Mapping[str, Any]) -> bool:
    marks = {"trainer_type", "hyperparameters", "reward_signals"}
    return (
        any(name in values for name in theirs.SECTIONS if name != "debug")
        or any(marks & entry.keys() for entry in [values, *theirs.entries(values)])
        or theirs.is_old_layout(values)
    )


class TrainerFile:
    """`flags` are the settings that will be laid over the file's. Their `algo`, `data`, `init`
    and `env` also decide which of the file's other settings apply."""

    def __init__(self, values: Mapping[str, Any], path: Path, flags: Mapping[str, Any]) -> None:
        if theirs.is_old_layout(values):
            raise InputError(
                f"{path} has the layout of an early ML-Agents, without `trainer_type` and "
                "`hyperparameters`. Convert it with ML-Agents' own tool: "
                f"python -m mlagents.trainers.upgrade_config {quoted(path)} NEW.yaml"
            )
        self._values, self.path, self._flags = values, path, combine(flags)
        with self._reading():
            theirs.check_sections(values)
            self.behaviors = list(theirs.behaviors_in(values))
            build = theirs.section(values, "env_settings").get("env_path")
        self.has_defaults = values.get("default_settings") is not None
        self.env_id: Any = self._flags.get("env", {}).get("id") or (build and f"{SCHEME}{build}")

    def translate(
        self, behavior: str | None, game: Behavior | None = None
    ) -> tuple[dict[str, Any], list[str]]:
        """Our settings for one behaviour, and a sentence for each thing that is left out or only
        approximated. `game` is that behaviour as a game has shown it."""
        values, in_game = self._values, is_game(self.env_id)
        with self._reading():
            name, chosen = theirs.read_behavior(values, behavior, in_game)
            notes = list(gaps.of_teams(chosen, self._flags.get("algo")))
            translation = _Translation(values, chosen, self.path, self._flags, game)
            settings = translation.settings
            if in_game:
                own = mlagents_game.settings_of(values, self.env_id) | {"behavior": name or None}
                settings["env"] = {"id": self.env_id, "game": own}
            elif settings.get("rewards"):
                notes += gaps.of_parameters(values)
        notes += translation.notes
        if settings.get("rewards"):
            notes += gaps.of_the_rest(chosen, values, in_game)
        return settings, list(dict.fromkeys(notes))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.path}, read as an ML-Agents trainer file: {error}") from None


class _Translation:
    def __init__(
        self,
        values: Mapping[str, Any],
        given: theirs.Behavior,
        path: Path,
        flags: dict[str, Any],
        game: Behavior | None,
    ) -> None:
        self._given, self._path, self._flags = given, path, flags
        self.notes: list[str] = []
        own, network = "sac" if given.trainer_type == "sac" else "ppo", given.network_settings
        rewarded = given.reward_signals.weighted or flags.get("rewards")
        own = "bc" if given.behavioral_cloning and not rewarded else own
        algo = flags.get("algo") or own
        self.settings: dict[str, Any] = {"algo": own, "learner": {}}
        self._demonstrations()
        fresh = not self._starts_from_a_run()
        if fresh:  # Otherwise the layers, the memory and the statistics are the earlier policy's.
            self.settings["learner"] = {"hidden": network.hidden, "activation": "silu"}
            self._memory(algo)
        if algo not in ONLINE_LEARNERS:
            self._without_the_trainer(algo)
            return

        if fresh:  # Only statistics scale the bytes of a picture that is too small for an image.
            scaled = network.normalize or (game is not None and game.has_small_pictures)
            self.settings["statistics"] = "running" if scaled else "none"
        if algo != own:
            self.notes.append(f"The hyperparameters are {own}'s, so {algo} keeps its own defaults.")
        else:
            numbers = given.hyperparameters
            self.settings["learner"] |= {
                "batch_size": numbers.batch_size,
                "learning_rate": numbers.learning_rate,
                "anneal": numbers.learning_rate_schedule == "linear",
                "critic_hidden": None if fresh else network.hidden,
                "critic_activation": "silu",
                **({"critic_layer_norm": True} if "policy" in self.settings else {}),
            } | (self._sac(numbers) if own == "sac" else self._ppo(numbers))
        self._rewards()
        self.notes += [*gaps.of_network(network, game), *gaps.of_rewards(given, flags)]
        self.notes += gaps.of_trainer(given) if algo == own else ()
        self._length()
        self._copies_and_seed(theirs.section(values, "env_settings"))

    def _without_the_trainer(self, algo: Any) -> None:
        self.settings.pop("losses", None)
        taken = "the network's layers and the demonstrations"
        if algo in ADVERSARIAL and (gail := self._given.reward_signals.gail) is not None:
            taken = "the network's layers, the demonstrations and reward_signals.gail"
            self.settings["learner"]["discount"] = gail.gamma
            self.settings["rewards"] = {algo: _discriminator(gail, algo) | {"weight": 1.0}}
            self.notes += gaps.of_a_preset(gail, algo)
        if self._flags.get("algo"):
            self.notes.append(
                f"With this --algo, only {taken} are taken from the trainer file. To use its "
                "hyperparameters, max_steps, rewards and behavioral_cloning too, leave --algo out."
            )
        else:
            self.notes.append(
                f"No reward signal has a strength, so the run trains bc, and only {taken} are "
                "taken from the trainer file."
            )

    def _memory(self, algo: Any) -> None:
        if (memory := self._given.network_settings.memory) is None:
            return
        if algo not in RECURRENT_LEARNERS:
            self.notes.append(
                "network_settings.memory is left out, since this --algo trains no recurrent "
                "policy. To stack the last observations instead, set policy.window."
            )
        elif self._flags.get("policy", {}).get("memory") != "none":
            self.settings["policy"] = {
                "memory": "lstm",
                "memory_size": memory.memory_size // 2,
                "sequence_length": max(2, memory.sequence_length),
            }
            # Our cell comes before the layers, and its first outputs are too small for them.
            self.settings["learner"]["layer_norm"] = True

    def _starts_from_a_run(self) -> bool:
        named = self._given.init_path
        if self._flags.get("init") is None and named is not None:
            run = self._located(named)
            if not os.path.exists(run / CONFIG):  # noqa: PTH110
                self.notes.append(
                    f"init_path is left out, and the policy starts untrained: {named} is not a "
                    "Tutelage run, and ML-Agents' checkpoints cannot be read."
                )
                return False
            self.settings["init"] = str(run)
        elif self._flags.get("init") is None:
            return False
        self.notes.append("The policy's layers and statistics are those of the run it starts from.")
        return True

    def _length(self) -> None:
        given, interval = self._given, self._given.checkpoint_interval
        steps, kept = min(given.max_steps, MOST_STEPS), given.keep_checkpoints
        if steps < given.max_steps and self._flags.get("steps") is None:
            self.notes.append(f"max_steps becomes {steps:,}, the most steps that a run can take.")
        if given.even_checkpoints and kept > 0:
            interval = max(1, steps // kept)
        self.settings |= {
            "steps": steps,
            "log_every": min(given.summary_freq, MOST_STEPS),
            "keep_every": min(interval, MOST_STEPS),
        }

    def _copies_and_seed(self, given: Mapping[str, Any]) -> None:
        if (copies := given.get("num_envs")) is not None:
            self.settings["envs"] = fields.convert(copies, fields.Count, "env_settings.num_envs")
        if (seed := given.get("seed")) not in (None, -1):
            self.settings["seed"] = fields.convert(seed, fields.Natural, "env_settings.seed")

    def _ppo(self, numbers: theirs.PPO) -> dict[str, Any]:
        def final(schedule: theirs.Schedule | None, value: float) -> float | None:
            return value if (schedule or numbers.learning_rate_schedule) == "linear" else None

        by_copy = "rollout_steps" in self._flags.get("learner", {})
        return {
            "rollout_size": None if by_copy else min(numbers.buffer_size, MOST_STEPS),
            "time_horizon": min(self._given.time_horizon, MOST_STEPS),
            "epochs": numbers.num_epoch,
            "ratio": "each",
            "initial_noise": INITIAL_NOISE,
            "entropy_weight": numbers.beta,
            "final_entropy_weight": final(numbers.beta_schedule, FINAL_BETA),
            "clip": numbers.epsilon,
            "final_clip": final(numbers.epsilon_schedule, FINAL_EPSILON),
            "gae_lambda": numbers.lambd,
        }

    @staticmethod
    def _sac(numbers: theirs.SAC) -> dict[str, Any]:
        return {
            "buffer_size": min(numbers.buffer_size, MOST_STEPS),
            # ML-Agents also waits until it holds one batch.
            "warmup_steps": max(numbers.buffer_init_steps, numbers.batch_size),
            "target_rate": numbers.tau,
            "updates_per_step": 1 / numbers.steps_per_update,
            "temperature": numbers.init_entcoef,
        }

    def _rewards(self) -> None:
        signals = self._given.reward_signals
        extrinsic, gail, weighted = signals.extrinsic, signals.gail, list(signals.weighted.values())
        if not (weighted or self._flags.get("rewards")):
            raise InputError(
                "Nothing would reward the policy. Give reward_signals.extrinsic, or another "
                "signal, a strength."
            )
        self.settings["learner"]["discount"] = (weighted or [theirs.Signal()])[0].gamma
        rewards: dict[str, Any] = {"env": {"weight": extrinsic.strength if extrinsic else 0.0}}
        if gail is not None:
            rewards[gail.name] = _discriminator(gail, gail.name)
        if signals.curiosity is not None and (strength := signals.curiosity.strength):
            rewards["curiosity"] = _learned(signals.curiosity) | {"max_error": 1 / abs(strength)}
        if signals.rnd is not None and signals.rnd.strength:
            rewards["rnd"] = _learned(signals.rnd)
        self.settings["rewards"] = rewards

    def _demonstrations(self) -> None:
        """The first are the run's data, which --data replaces. Cloning may have others."""
        cloning, numbers = self._given.behavioral_cloning, self._given.hyperparameters
        readers = [reader for reader in (self._given.reward_signals.gail, cloning) if reader]
        if cloning is not None:
            entry = {
                "mode": "separate",
                "weight": cloning.strength,
                "learning_rate": numbers.learning_rate,
                "fade_steps": max(0, cloning.steps),
                "batch_size": cloning.batch_size or numbers.batch_size,
            }
            self.settings["losses"] = {"cloning": entry}
        if not readers or self._flags.get("data", {}).get("sources"):
            return
        found = [self._recordings(reader.demo_path) for reader in readers]
        self.settings["data"] = found[0]
        if found[-1] != found[0]:
            self.settings["losses"]["cloning"]["data"] = found[-1]

    def _recordings(self, named: str) -> list[str]:
        """Of a folder, ML-Agents reads the .demo files that lie directly in it."""
        place = self._located(named)
        if not os.path.exists(place):  # noqa: PTH110
            self.notes.append(
                f"demo_path {named} is neither in the working folder nor beside {self._path}. "
                "Correct it, or pass --data."
            )
            return [str(place)]
        return [str(file) for file in sorted(place.glob("*.demo")) or [place]]

    def _located(self, named: str) -> Path:
        """ML-Agents starts from the working folder. The file may have been written on Windows."""
        places = [place.absolute() for place in self._readings(named)]
        return next(filter(os.path.exists, places), places[0])

    def _readings(self, named: str) -> Iterator[Path]:
        for text in (named, named.replace("\\", "/")):
            yield files.as_path(text)
            yield self._path.parent / files.as_path(text)


def _discriminator(gail: theirs.GAIL, reward: str) -> dict[str, Any]:
    inputs = "actions" if gail.use_actions else "states"
    return _learned(gail) | {"inputs": inputs} | (BOTTLENECK if reward == "vail" else {})


def _learned(signal: theirs.LearnedSignal) -> dict[str, Any]:
    return {
        "weight": signal.strength,
        "learning_rate": signal.learning_rate,
        "hidden": signal.hidden,
        "activation": "silu",
    }
