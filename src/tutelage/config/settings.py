"""Every setting of a run. Files, flags and Python keywords all end here."""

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
"""Of run folders: their configuration, their log and their checkpoints."""

OF_ENTRIES = ("losses", "rewards")
"""The sections that hold parts by name, each of which may have data of its own."""

OWN_ENCODERS = ("small", "resnet")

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
    """Only one in every so many steps of each episode is learned from. 1 keeps them all."""
    actions: bool = True
    """Whether the recorded actions are used. False leaves them out."""
    mend_ends: bool = True
    """Whether terminations that fall on a time limit are learned as truncations, episodes that ran
    together are cut apart, and final observations from after a reset are left out."""
    skip_idle: bool = True
    """Whether cloning leaves out the steps at an episode's start in which neither the action nor
    the observation changes."""
    held_out: Annotated[float, Meta(ge=0, lt=1)] | None = None
    """The share of episodes that cloning keeps out of training, where there are at least 10. 0 also
    turns off early stopping. None takes a tenth, or none for a flow policy that is evaluated in an
    environment."""
    held_episodes: Count | None = None
    """How many episodes are kept out of training, in place of the share `held_out`, even if there
    are few or they are streamed. Cloning from cameras sets it where there is no environment."""
    stream: bool | None = None
    """Whether files are read piece by piece. None leaves that to their size."""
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
    """Whether actor and critics have one trunk between them, or one each."""
    frozen: bool = False
    """Whether training leaves the trunk's weights as they are. Critics then share the trunk."""

    @property
    def is_pretrained(self) -> bool:
        return self.encoder not in (None, *OWN_ENCODERS)

    @property
    def longest_side(self) -> int:
        """To which large cameras are resized by default."""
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
    """How many steps pass between evaluations, besides the one at the end. 0 turns them all off."""
    episodes: Annotated[int, Meta(ge=1, le=10**7)] = 10
    """How many episodes each evaluation rolls out."""
    envs: Annotated[int, Meta(ge=1, le=1024)] = 10
    """The most copies of the environment that an evaluation steps side by side. It does not change
    results."""
    workers: Annotated[int, Meta(ge=0, le=256)] = 0
    """How many processes evaluate while training goes on. With 0, training pauses and evaluates by
    itself."""
    timeout: Positive = 60.0
    """For how many seconds a worker may make no step before it counts as failed."""
    smoothing: Annotated[int, Meta(ge=1, le=1000)] = 1
    """Over how many evaluations the return is averaged, for the log and for `stop_at_return`."""
    smoothing_episodes: Annotated[int, Meta(ge=1, le=10**4)] | None = None
    """Over at least how many evaluated episodes the return is averaged, for the log and for
    `stop_at_return`: all of the latest evaluation's, and earlier ones as far as there are any. None
    leaves the average to `smoothing`."""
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
    """The discount of the estimated return. None takes 0.99, or down to 0.9 so that little weight
    lies past the cuts of the episodes."""
    updates: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    """How many updates fitted Q evaluation makes. None chooses by the log's size and the discount,
    and 0 turns the estimates off."""
    bandwidth: Positive = 0.2
    """How much Gaussian noise importance weights assume around a greedy continuous action, which
    has no density of its own."""
    baseline_rows: str | None = None
    """A formula that holds in the rows where the log's own controller was in charge, such as
    `MODE == 'AUTO'`. A policy's verdict is against those rows. None takes all."""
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
    """The values of `policy.execute` that are tried in the environment once training has ended."""
    noise: list[Annotated[float, Meta(ge=0, le=2)]] = field(default_factory=list)
    """The values of `policy.noise` that are tried with each of them."""
    episodes: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    """How many episodes every candidate plays at first. The best third then plays three times as
    many, until one is left. 0 turns tuning off. None gives 20, or fewer in a very short run."""


@dataclass(frozen=True)
class ClusterSettings:
    address: str | None = None
    """The HOST:PORT of a Ray cluster to join, or `auto`. None starts Ray on this machine."""
    cpus: Annotated[float, Meta(ge=0, le=1024)] = 1.0
    """How many CPUs each worker reserves in a cluster that is joined by its address."""
    fragment: Annotated[int, Meta(ge=1, le=10**5)] = 16
    """How many steps of each environment a worker sends at once to an off-policy learner."""
    timeout: Positive = 60.0
    """For how many seconds a worker may make no step before it counts as failed."""
    restarts: Annotated[int, Meta(ge=0, le=10**4)] = 2
    """How often each worker may be replaced before the run gives up."""


@dataclass(frozen=True)
class Settings:
    """None leaves a value to be chosen from the spaces and the size of the data."""

    algo: Any = None
    """The learner or preset to train with. None chooses a plan from what is given."""
    offline: bool = False
    """Whether an off-policy learner trains from the data alone, so that an environment only
    evaluates it. Without an environment it always does."""
    init: Any = None
    """The run whose last policy training starts from."""
    stages: list[dict[str, Any]] | None = None
    """The stages of training that come before `algo`, each with its own learner and settings."""
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    """The seed of the run's random numbers."""
    steps: Count | None = None
    """The length of the whole run: environment steps if it trains online, else updates."""
    own_steps: Count | None = None
    """The last stage's steps, as its entry under `stages` gives them. `steps` wins over it."""
    stop_at_return: float | None = None
    """Training stops once the smoothed return of the evaluations reaches this value."""
    stop_after_seconds: Positive | None = None
    """Training stops once it has gone on for this many seconds in one process."""
    data: DataSettings = field(default_factory=DataSettings)
    action_units: ActionUnits | None = None
    """The units of the logged actions. None takes what the file says, or else `env` unless the
    actions look normalised."""
    action_bounds: tuple[Bound, Bound] | None = None
    """The bounds of continuous actions, as [LOW, HIGH], each one number or a list. None takes the
    environment's, or else the data's."""
    env: EnvSettings = field(default_factory=EnvSettings)
    trunk: TrunkSettings = field(default_factory=TrunkSettings)
    augment: list[Literal["crop", "colour"]] | None = None
    """The random changes that pictures undergo in training. None takes both when cloning from
    cameras with a trunk that learns, and otherwise neither."""
    policy: dict[str, Any] = field(default_factory=dict)
    learner: dict[str, Any] = field(default_factory=dict)
    losses: dict[str, Any] = field(default_factory=dict)
    rewards: dict[str, Any] = field(default_factory=dict)
    explore: dict[str, Any] = field(default_factory=dict)
    guard: dict[str, Any] = field(default_factory=dict)
    tether: dict[str, Any] = field(default_factory=dict)
    expert: dict[str, Any] = field(default_factory=dict)
    success_bonus: Weight | None = None
    """Where a success ends an episode, an online learner is rewarded as if it went on for ever at
    this multiple of the best reward of any other step. Above 1, finishing beats hovering near the
    goal. None gives 1.25 in the default plan, and otherwise no bonus."""
    envs: Annotated[int, Meta(ge=1, le=4096)] | None = None
    """How many copies of the environment an online learner collects from, on each worker if it has
    any."""
    workers: Annotated[int, Meta(ge=0, le=10_000)] = 0
    """How many Ray processes collect steps for the learner and read its Sources. With 0, the
    learner does so itself."""
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    statistics: Literal["running", "fixed", "none"] | None = None
    """Whether the statistics that standardise observed vectors are updated with the collected steps
    (`running`), stay as they start (`fixed`), or are not used (`none`)."""
    record: bool = False
    """Whether every step that is collected in training is kept as a dataset."""
    evaluation: EvaluationSettings = field(default_factory=EvaluationSettings)
    tuning: TuningSettings = field(default_factory=TuningSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    estimate: EstimateSettings = field(default_factory=EstimateSettings)
    log_every: Count | None = None
    """How many steps pass between the lines of the log."""
    keep_every: Natural | None = None
    """How many steps pass between the policies that are kept beside the last and the best. 0 keeps
    no others."""
    checkpoint_seconds: Positive = 60.0
    """How many seconds pass between checkpoints."""
    tensorboard: bool = False
    """Whether metrics are also written as TensorBoard's event files."""
    out: Any = None
    """The folder that the run is written to."""


def check_version(version: Any, path: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format {version!r}, and this Tutelage reads up to {FORMAT_VERSION}. "
            "Upgrade Tutelage to open it."
        )
