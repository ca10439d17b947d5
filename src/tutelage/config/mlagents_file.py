"""What an ML-Agents trainer file may hold, with ML-Agents' own defaults (as of its 1.1).

Only what ML-Agents could not run is refused here. Our own limits apply after the flags.
"""

import dataclasses
import math
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from msgspec import Meta

from tutelage.config.combining import combine
from tutelage.core import fields
from tutelage.core.errors import InputError, suggest
from tutelage.core.fields import Positive
from tutelage.core.terminal import set_flag

T = TypeVar("T")

Schedule: TypeAlias = Literal["constant", "linear"]

Whole: TypeAlias = Annotated[int, Meta(ge=1)]

TRUTH = {"yes": True, "on": True, "no": False, "off": False}
"""ML-Agents reads YAML 1.1, in which these are not text."""

OTHER_SECTIONS = {
    "env_settings": (
        "env_path env_args base_port num_envs num_areas timeout_wait seed max_lifetime_restarts "
        "restarts_rate_limit_n restarts_rate_limit_period_s"
    ),
    "engine_settings": (
        "width height quality_level time_scale target_frame_rate capture_frame_rate no_graphics "
        "no_graphics_monitor"
    ),
    "checkpoint_settings": (
        "run_id initialize_from load_model resume force train_model inference results_dir"
    ),
    "torch_settings": "device",
}
SECTIONS = ("behaviors", "default_settings", "environment_parameters", "debug", *OTHER_SECTIONS)


@dataclass(frozen=True)
class Memory:
    sequence_length: Whole = 64
    memory_size: Annotated[int, Meta(ge=2)] = 128
    """An LSTM's output and its cell together."""


@dataclass(frozen=True)
class Network:
    normalize: bool = False
    hidden_units: Whole = 128
    num_layers: Annotated[int, Meta(le=32)] = 2
    memory: Memory | None = None
    vis_encode_type: str = "simple"
    goal_conditioning_type: str = "hyper"
    deterministic: bool = False

    @property
    def hidden(self) -> list[int]:
        """ML-Agents builds one layer even when asked for none."""
        return [self.hidden_units] * max(1, self.num_layers)


@dataclass(frozen=True)
class PPO:
    batch_size: Whole = 1024
    buffer_size: Whole = 10240
    learning_rate: float = 3e-4
    learning_rate_schedule: Schedule = "linear"
    beta: float = 5e-3
    epsilon: float = 0.2
    lambd: float = 0.95
    num_epoch: int = 3
    shared_critic: bool = False
    beta_schedule: Schedule | None = None
    epsilon_schedule: Schedule | None = None
    """None, for either, follows `learning_rate_schedule`."""


@dataclass(frozen=True)
class SAC:
    batch_size: Whole = 128
    buffer_size: Whole = 50000
    learning_rate: float = 3e-4
    learning_rate_schedule: Schedule = "constant"
    buffer_init_steps: int = 0
    tau: float = 0.005
    steps_per_update: Positive = 1.0
    init_entcoef: float = 1.0
    save_replay_buffer: bool = False
    reward_signal_steps_per_update: float | None = None


@dataclass(frozen=True)
class Signal:
    gamma: float = 0.99
    strength: float = 1.0
    network_settings: Network | None = None


@dataclass(frozen=True)
class LearnedSignal(Signal):
    learning_rate: float = 3e-4
    encoding_size: int | None = None

    @property
    def hidden(self) -> list[int]:
        sized = Network(hidden_units=self.encoding_size or Network.hidden_units)
        return (self.network_settings or sized).hidden


@dataclass(frozen=True)
class RND(LearnedSignal):
    learning_rate: float = 1e-4


@dataclass(frozen=True, kw_only=True)
class GAIL(LearnedSignal):
    demo_path: str
    use_actions: bool = False
    use_vail: bool = False

    @property
    def name(self) -> str:
        """The name of our reward."""
        return "vail" if self.use_vail else "gail"


@dataclass(frozen=True)
class Signals:
    extrinsic: Signal | None = None
    gail: GAIL | None = None
    curiosity: LearnedSignal | None = None
    rnd: RND | None = None

    @property
    def weighted(self) -> dict[str, Signal]:
        """The signals that have a strength, by name."""
        return {name: each for name, each in vars(self).items() if each and each.strength}


@dataclass(frozen=True)
class Cloning:
    demo_path: str
    steps: int = 0
    strength: float = 1.0
    batch_size: int | None = None
    num_epoch: int | None = None
    samples_per_update: int = 0


@dataclass(frozen=True)
class Behavior:
    trainer_type: Literal["ppo", "sac", "poca"] = "ppo"
    hyperparameters: Any = None
    """A PPO or a SAC, once read."""
    network_settings: Network = field(default_factory=Network)
    reward_signals: Signals = Signals(extrinsic=Signal())
    behavioral_cloning: Cloning | None = None
    max_steps: Whole = 500_000
    summary_freq: Whole = 50_000
    checkpoint_interval: Whole = 500_000
    keep_checkpoints: int = 5
    """0 or less keeps them all."""
    even_checkpoints: bool = False
    init_path: str | None = None
    time_horizon: Whole = 64
    threaded: bool = False
    self_play: Any = None
    framework: Any = None


def is_old_layout(values: Mapping[str, Any]) -> bool:
    """Early versions had `trainer` beside all other keys, and a section for each behaviour."""
    return any("trainer" in entry for entry in entries(values))


def entries(values: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The mappings that stand where a behaviour might, even under a mistyped section."""
    ours = ("env", "trunk", "learner", "losses", "rewards", "data", "explore")
    outer = [v for key, v in values.items() if key not in ours and isinstance(v, Mapping)]
    return outer + [v for section in outer for v in section.values() if isinstance(v, Mapping)]


def check_sections(values: Mapping[str, Any]) -> None:
    _check_keys(values, SECTIONS, "")
    for name, keys in OTHER_SECTIONS.items():
        _check_keys(section(values, name), keys.split(), name + ".")


def section(values: Mapping[str, Any], name: Any, prefix: str = "") -> dict[Any, Any]:
    if not isinstance(value := values.get(name), Mapping | None):
        raise InputError(
            f"'{prefix}{name}' is {value!r}, but it is a section. Indent its keys under it."
        )
    return dict(value or {})


def behaviors_in(values: Mapping[str, Any]) -> dict[str, Any]:
    return {str(name): entry for name, entry in section(values, "behaviors").items()}


def read_behavior(
    values: Mapping[str, Any], wanted: str | None, from_game: bool
) -> tuple[str, Behavior]:
    """The behaviour to train, laid over `default_settings`, with its name. A name that comes
    `from_game` need not be listed, if there are defaults for it."""
    behaviors, has_defaults = behaviors_in(values), values.get("default_settings") is not None
    if wanted is None and len(behaviors) > 1:
        raise InputError(
            f"It has the behaviours {', '.join(behaviors)}, and this run trains one. "
            f"Choose it with {set_flag('behavior', next(iter(behaviors)))}."
        )
    if not (behaviors or has_defaults):
        raise InputError("It names no behaviour. Add one under `behaviors`.")
    name = next(iter(behaviors), "") if wanted is None else str(wanted)
    if behaviors and name not in behaviors and not (from_game and has_defaults):
        raise InputError(f"There is no behaviour '{name}'. {suggest(name, behaviors)}")

    given = section(behaviors, name, "behaviors.")
    if has_defaults:  # ML-Agents fills them in first, so their extrinsic reward is inherited.
        defaults: dict[str, Any] = {"reward_signals": {"extrinsic": {}}}
        defaults |= section(values, "default_settings")
        _read_behavior(defaults, "default_settings.")
        given = combine({"entry": defaults}, {"entry": given})["entry"]
    return name, _read_behavior(given, f"behaviors.{name}.")


def _read_behavior(given: dict[str, Any], prefix: str) -> Behavior:
    if signals := section(given, "reward_signals", prefix):  # A signal's name alone turns it on.
        given = given | {"reward_signals": {k: {} if v is None else v for k, v in signals.items()}}
    behavior = _read(Behavior, given, prefix)
    kind = SAC if behavior.trainer_type == "sac" else PPO
    numbers = _read(kind, section(given, "hyperparameters", prefix), prefix + "hyperparameters.")
    return dataclasses.replace(behavior, hyperparameters=numbers)


def _read(cls: type[T], values: Any, prefix: str) -> T:
    """As `fields.build`, but a section may be optional, and an empty value is the default."""
    if not isinstance(values, Mapping):
        return fields.build(cls, values, prefix)
    hints = typing.get_type_hints(cls)
    _check_keys(values, list(hints), prefix)
    plain: dict[str, Any] = {}
    sections = {}
    for key, value in values.items():
        kinds = typing.get_args(hints[key]) or (hints[key],)
        if value is None:
            continue
        if isinstance(kinds[0], type) and dataclasses.is_dataclass(kinds[0]):
            sections[key] = _read(kinds[0], value, f"{prefix}{key}.")
        elif int in kinds and isinstance(value, float) and 1 <= abs(value) < math.inf:
            plain[key] = int(value)  # As ML-Agents rounds it.
        else:
            plain[key] = TRUTH.get(str(value).lower(), value) if bool in kinds else value
    built: Any = fields.build(cls, plain, prefix)
    return typing.cast(T, dataclasses.replace(built, **sections))


def _check_keys(values: Mapping[str, Any], known: Sequence[str], prefix: str) -> None:
    for key in values:
        if key not in known:
            raise InputError(f"There is no setting '{prefix}{key}'. {suggest(key, known)}")
