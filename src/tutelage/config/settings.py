"""Every setting of a run. Files, flags and Python keywords all end here.

Each key goes [in a YAML 1.2 file or after `--set`](../runs.md#settings). A key with dots, such as
`learner.batch_size`, lies in a section of the file. A path in a file starts from the file's folder
if it exists there, and otherwise from the working folder.

A default of None (`null` in YAML) turns a setting off or lets the run choose, as its description
says. A [plan](../online.md#improving-on-a-clone) or a preset such as `gail` has defaults of its
own. A run's `config.yaml` holds the values that it used.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from tutelage.core.errors import InputError
from tutelage.core.fields import Count, Natural, Positive, Weight, build
from tutelage.data.dataset import ActionUnits
from tutelage.data.process.formula import Formula
from tutelage.envs.make import EnvSettings
from tutelage.plant.model import ModelSettings

CONFIG = "config.yaml"

FORMAT_VERSION = 2
"""The version of run folders: their configuration, their log and their checkpoints."""

OF_ENTRIES = ("losses", "rewards")
"""The sections that hold parts by name, each of which may have data of its own."""

OWN_ENCODERS = ("small", "resnet")

ADVERSARIAL = ("gail", "vail", "airl")
"""The presets, which --algo takes beside the learners."""

OF_A_STAGE = (
    "algo", "offline", "steps", "learner", "losses", "rewards", "explore", "guard", "tether",
    "expert", "envs", "statistics", "success_bonus",
)  # fmt: skip

Bound = float | list[float]


@dataclass(frozen=True)
class SourceSettings:
    source: Any
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class DataSettings:
    sources: list[Any] = field(default_factory=list)
    """The data to learn from. Each entry is a path or a Source, or a mapping of `source` and its
    own `options`."""
    options: dict[str, Any] = field(default_factory=dict)
    """The reader's options, which apply to every source."""
    thin: Count = 1
    """Training uses only every Nth step of each episode, where N is this number. 1 keeps them
    all."""
    actions: bool = True
    """Whether the recorded actions are used. Without them, only adversarial imitation can learn
    from the data."""
    mend_ends: bool = True
    """Whether common faults at the ends of episodes are repaired in training. A termination that
    falls on a time limit becomes a truncation, episodes that ran together are cut apart, and a
    final observation from after a reset is left out."""
    skip_idle: bool = True
    """Whether cloning leaves out the steps at an episode's start in which neither the action nor
    the observation changes."""
    held_out: Annotated[float, Meta(ge=0, lt=1)] | None = None
    """The share of episodes that cloning keeps out of training, where there are at least 10. 0 also
    turns off early stopping. None takes a tenth, or none for a flow policy that is evaluated in an
    environment."""
    held_episodes: Count | None = None
    """How many episodes are kept out of training, in place of the share `held_out`, even if there
    are few or they are streamed. None leaves that to `held_out`, except that a run on cameras with
    no environment holds out at least one of four or more episodes."""
    stream: bool | None = None
    """Whether files are read piece by piece, through the shuffle buffer. None streams them if they
    hold over 2 GiB, or over 384 MiB of resized video."""
    shuffle_buffer: Count = 100_000
    """How many steps are held in memory from streamed files, or from a Source that goes on for
    longer than that."""
    turnover: Count = 32
    """How many steps of the shuffle buffer are replaced for each update."""

    @property
    def held_share(self) -> float:
        return 0.1 if self.held_out is None else self.held_out

    def each(self) -> list[SourceSettings]:
        mappings = [s if isinstance(s, Mapping) else {"source": s} for s in self.sources]
        entries = [build(SourceSettings, mapping, "data.sources.") for mapping in mappings]
        return [SourceSettings(entry.source, self.options | entry.options) for entry in entries]


@dataclass(frozen=True)
class TrunkSettings:
    name: Any = None
    """A trunk (observation encoder) of your own. None takes the standard one."""
    options: dict[str, Any] = field(default_factory=dict)
    """The keyword arguments with which the trunk is built."""
    encoder: str | None = None
    """The standard trunk's network for pictures: `small`, `resnet`, a pretrained model's ORG/MODEL
    on Hugging Face, or its folder. None takes `small`, unless a preset or the policy to start from
    has another."""
    shared: bool = False
    """Whether the actor and the critics share one trunk. Otherwise each has its own."""
    frozen: bool = False
    """Whether training leaves the trunk's weights as they are. Critics then share the trunk."""

    @property
    def is_pretrained(self) -> bool:
        return self.encoder not in (None, *OWN_ENCODERS)

    @property
    def longest_side(self) -> int:
        """The size to which large cameras are resized by default."""
        return 224 if self.is_pretrained else 128

    def __post_init__(self) -> None:
        try:
            json.dumps(self.options, allow_nan=False)
        except (TypeError, ValueError):
            raise InputError(
                "trunk.options are saved with the policy, so they must be numbers, text, lists "
                "and dicts. For anything else, pass a trunk that is already built."
            ) from None
        if self.encoder is not None and self.name is not None:
            raise InputError("trunk.encoder is for the standard trunk. Leave it or --trunk out.")
        if self.options and self.name is None:
            raise InputError("trunk.options are for a trunk of your own. Name it with --trunk.")


@dataclass(frozen=True)
class EvaluationSettings:
    every: Natural | None = None
    """How many steps pass between evaluations, besides the one at the end. 0 turns them all off.
    None evaluates ten times in a run, but only at the end when cloning or training in a Unity game,
    unless `stop_at_return` is set."""
    episodes: Annotated[int, Meta(ge=1, le=10**7)] = 10
    """How many episodes each evaluation rolls out."""
    envs: Annotated[int, Meta(ge=1, le=1024)] = 10
    """The most copies of the environment that an evaluation steps side by side. One is used if a
    second cannot be made. The number does not change the results."""
    workers: Annotated[int, Meta(ge=0, le=256)] = 0
    """How many processes share an evaluation's episodes while training goes on. With 0, training
    pauses to evaluate. They run on Ray if `workers` or `cluster.address` is set, and otherwise on
    this machine, where one that fails stops the run. Training waits for them if the next evaluation
    falls due."""
    timeout: Positive = 60.0
    """For how many seconds an evaluation worker may make no step before it counts as failed. It
    gets at least 60 to start."""
    smoothing: Annotated[int, Meta(ge=1, le=1000)] = 1
    """Over how many evaluations the return is averaged, for `eval/return_smoothed` and for
    `stop_at_return`, which waits until there have been that many."""
    smoothing_episodes: Annotated[int, Meta(ge=1, le=10**4)] | None = None
    """Over how many evaluated episodes the return is averaged, in place of `smoothing`. All of the
    latest evaluation's episodes count, and earlier ones fill up to this number. `stop_at_return`
    does not wait for that many. None leaves the average to `smoothing`."""
    verdict_episodes: Annotated[int, Meta(ge=0, le=10**6)] | None = None
    """On how many new episodes a run's last policy is compared with the clone that it started from.
    0 turns that off. None takes as many as fit in a tenth of the run's steps, but at least
    `episodes` and at most 1,000."""

    def __post_init__(self) -> None:
        if self.smoothing_episodes is not None and self.smoothing > 1:
            raise InputError(
                "evaluation.smoothing counts evaluations and evaluation.smoothing_episodes counts "
                "episodes, for the same average. Leave one out."
            )
        if self.smoothing_episodes is not None and self.every == 0:
            raise InputError(
                "There are no evaluations for evaluation.smoothing_episodes to average. Set "
                "evaluation.every above 0, or leave it out."
            )

    @property
    def copies(self) -> int:
        return 1 if self.every == 0 or self.workers else min(self.envs, self.episodes)


@dataclass(frozen=True)
class EstimateSettings:
    discount: Annotated[float, Meta(gt=0, le=0.9999)] | None = None
    """The discount factor of the estimated return. None takes 0.99, or as little as 0.9 where short
    episodes were truncated, so that little of the return lies beyond their ends."""
    updates: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    """How many updates fitted Q evaluation makes. None takes at least 2,000, and more for a larger
    log or a higher discount. 0 turns the estimates off."""
    bandwidth: Positive = 0.2
    """The standard deviation of the Gaussian noise that importance sampling assumes around a greedy
    continuous action, which has no density of its own. Its unit is half the action's range."""
    baseline_rows: str | None = None
    """A formula that is true in the rows where the log's own controller was acting, such as
    `MODE == 'AUTO'`. The verdict compares a policy with those rows. None takes all rows."""
    model: bool | None = None
    """Whether a policy is also judged in a model that is fitted to the log. None does so for the
    log of a plant."""

    def __post_init__(self) -> None:
        _ = self.rows

    @property
    def rows(self) -> Formula | None:
        text = self.baseline_rows
        return None if text is None else Formula(text, "estimate.baseline_rows")


@dataclass(frozen=True)
class TuningSettings:
    execute: list[Annotated[int, Meta(ge=1, le=256)]] = field(default_factory=list)
    """The values of `policy.execute` that are tried in the environment once training has ended. If
    it is empty and `policy.execute` is not set, `flow` tries a quarter, a half and all of its
    chunk."""
    noise: list[Annotated[float, Meta(ge=0, le=2)]] = field(default_factory=list)
    """The values of `policy.noise` that are tried with each value of `tuning.execute`. If it is
    empty and `policy.noise` is not set, `flow` tries 0.3, 0.6 and 1."""
    episodes: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    """How many episodes every candidate rolls out at first. The best third then rolls out three
    times as many, until one is left. 0 turns tuning off. None takes 20, or fewer in a very short
    run, and 0 with `guard.careful`."""


@dataclass(frozen=True)
class ClusterSettings:
    address: str | None = None
    """The HOST:PORT of a Ray cluster to join, or `auto`. None starts Ray on this machine."""
    cpus: Annotated[float, Meta(ge=0, le=1024)] = 1.0
    """How many CPUs each worker reserves in a cluster that is joined by its address. Lower it for a
    simulator that mostly waits."""
    fragment: Annotated[int, Meta(ge=1, le=10**5)] = 16
    """How many steps of each environment a worker sends at once to an off-policy learner."""
    timeout: Positive = 60.0
    """For how many seconds a worker may make no step before it counts as failed. It gets at least
    60 to start."""
    restarts: Annotated[int, Meta(ge=0, le=10**4)] = 2
    """How often each worker may be replaced before the run gives up."""


@dataclass(frozen=True)
class Settings:
    """None leaves a value to be chosen from the spaces and the size of the data."""

    algo: Any = None
    """The learner or preset to train with. None [chooses a plan](../online.md#improving-on-a-clone)
    by the data and the environment."""
    offline: bool = False
    """Whether an off-policy learner trains from the data alone, so that an environment only
    evaluates it. Without an environment it always does."""
    init: Any = None
    """A run whose last policy this run starts from. None starts from new weights."""
    stages: list[dict[str, Any]] | None = None
    """The [stages of training](../online.md#stages-of-your-own) that come before `algo`, each with
    its own learner and settings. None lets a plan or a preset add a first stage, and an empty list
    forbids that."""
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    """The seed of the run's random numbers."""
    steps: Count | None = None
    """The length of the whole run, in environment steps if it trains online and otherwise in
    updates. Online, None takes 100,000. Offline, it takes 30 passes over the data, but at most
    200,000 updates and at least 10,000 (2,000 with `policy.memory`, 300 with images, or 1,500 if
    those are augmented). `flow` takes 60 passes, or 300 where it trains an encoder on cameras,
    within 3,000 to 50,000 updates."""
    own_steps: Count | None = None
    """The last stage's steps, as its entry under `stages` gives them. `steps` wins over it."""
    stop_at_return: float | None = None
    """Training stops once `eval/return_smoothed` reaches this value. None sets no target."""
    stop_after_seconds: Positive | None = None
    """Training stops once it has gone on for this many seconds since it was started or resumed.
    None sets no limit."""
    data: DataSettings = field(default_factory=DataSettings)
    action_units: ActionUnits | None = None
    """The units of the logged actions: the environment's own (`env`), or scaled to [-1, 1]
    (`normalized`). None takes what the file says, or else `env` unless the actions look
    normalised."""
    action_bounds: tuple[Bound, Bound] | None = None
    """The bounds of continuous actions, as [LOW, HIGH], each one number or a list. None takes the
    environment's, or else the data's."""
    env: EnvSettings = field(default_factory=EnvSettings)
    trunk: TrunkSettings = field(default_factory=TrunkSettings)
    augment: list[Literal["crop", "colour"]] | None = None
    """The random changes that are made to images in training. None takes `crop` and `colour` when
    cloning from cameras with a trunk that is not frozen, and otherwise neither."""
    policy: dict[str, Any] = field(default_factory=dict)
    learner: dict[str, Any] = field(default_factory=dict)
    losses: dict[str, Any] = field(default_factory=dict)
    rewards: dict[str, Any] = field(default_factory=dict)
    explore: dict[str, Any] = field(default_factory=dict)
    guard: dict[str, Any] = field(default_factory=dict)
    tether: dict[str, Any] = field(default_factory=dict)
    expert: dict[str, Any] = field(default_factory=dict)
    success_bonus: Weight | None = None
    """Where a success ends an episode, an online learner is rewarded as if the episode went on for
    ever, earning this multiple of the best reward of any other step. Above 1, finishing is worth
    more than hovering near the goal. None takes 1.25 in the plan that improves on a clone and with
    `qc`, and otherwise gives no bonus."""
    envs: Annotated[int, Meta(ge=1, le=4096)] | None = None
    """How many copies of the environment an online learner collects from, on each worker if it has
    any. None takes [the learner's default](#learner), or with many agents just enough copies for
    that many agents. A vector environment brings its own number."""
    workers: Annotated[int, Meta(ge=0, le=10_000)] = 0
    """How many Ray processes collect steps for the learner and read its Sources, each with a seed
    of its own. With 0, the learner does so itself."""
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    statistics: Literal["running", "fixed", "none"] | None = None
    """Whether the statistics that standardise observed vectors are updated with the collected steps
    (`running`), stay as they start (`fixed`), or are not used (`none`). None takes `running` for a
    new policy that trains online, and otherwise `fixed`."""
    record: bool = False
    """Whether every step that is collected in training is kept as a dataset, in the run's folder
    `experience`."""
    evaluation: EvaluationSettings = field(default_factory=EvaluationSettings)
    tuning: TuningSettings = field(default_factory=TuningSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    estimate: EstimateSettings = field(default_factory=EstimateSettings)
    log_every: Count | None = None
    """How many steps pass between the lines of the log. None takes a fiftieth of the run."""
    keep_every: Natural | None = None
    """How many steps pass between the checkpoints that are kept beside the last and the best.
    `--checkpoint STEP` loads one. 0 keeps no others. None takes a fifth of the run in offline RL,
    and otherwise 0."""
    checkpoint_seconds: Positive = 60.0
    """How many seconds pass between checkpoints."""
    tensorboard: bool = False
    """Whether metrics are also written as TensorBoard's event files. That needs the extra
    `tensorboard`."""
    out: Any = None
    """The folder that the run is written to. None takes a new one in `runs/`, named after the
    learner."""


def check_version(version: Any, path: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format {version!r}, and this Tutelage reads up to {FORMAT_VERSION}. "
            "Upgrade Tutelage to open it."
        )
