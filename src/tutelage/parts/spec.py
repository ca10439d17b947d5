"""What a learner is. All the rest asks its spec, and what does not combine is refused here."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

from tutelage.core import spaces
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Need
from tutelage.core.errors import InputError, suggest
from tutelage.core.form import Form

Regime: TypeAlias = Literal["cloning", "offline", "off-policy", "on-policy", "model"]
"""`model` learns in a simulator that is fitted to its data."""

Actions: TypeAlias = Literal["any", "discrete", "bounded", "discrete or bounded", "mixed"]


@dataclass(frozen=True)
class Spec:
    """What a learner needs and can do. Every learner takes windows, past actions and `max_step`."""

    regime: Regime
    columns: Collection[Need] = ()
    """What it reads of a dataset, beyond observations, actions and masks. An offline learner that
    names none gets `reward` and `next_obs`."""
    actions: Actions = "any"
    """The action spaces that it takes. Bounded ones are continuous, and mixed ones may have both
    bounded dimensions and discrete branches."""
    unrolls: bool = False
    """Whether it can train a recurrent policy on sequences."""
    plans: bool = False
    """Whether it can train chunks and a flow head, which have no density for a single step."""
    draws_chunks: bool = False
    """Whether its policy is a flow over whole chunks, discrete choices included."""
    picks: bool = False
    """Whether it leaves such a flow as it is, and trains critics to pick among its chunks."""
    explorer: str = "sample"
    """Its default explorer, if it is online."""
    envs: int = 0
    """Its default number of environments. 0 takes 8 for an on-policy learner, and otherwise 4."""
    takes_labels: bool = False
    """Whether it learns an expert's answers, rather than from rewards."""
    stops_early: bool = False
    """Whether the policy is kept from before the learner's `score` rises on held-out data."""
    updates: int | None = None
    """Its default number of updates, if that does not depend on the size of its data."""
    discrete_defaults: Mapping[str, Any] = field(default_factory=dict)
    memory_defaults: Mapping[str, Any] = field(default_factory=dict)
    """Its other defaults where all actions are discrete, and where the policy is recurrent."""

    def __post_init__(self) -> None:
        named = [("regime", self.regime, Regime), ("actions", self.actions, Actions)]
        for key, value, kind in [*named, *(("columns", each, Need) for each in self.columns)]:
            if value not in get_args(kind):
                raise InputError(
                    f"A Spec's `{key}` cannot have {value!r}. {suggest(value, get_args(kind))}"
                )
        object.__setattr__(self, "envs", self.envs or (8 if self.regime == "on-policy" else 4))
        if self.columns and self.is_online:
            raise InputError(
                "An online learner gets the columns that are collected, and no others. Leave "
                "`columns` out of its Spec."
            )

    @property
    def needs(self) -> frozenset[Need]:
        usual: tuple[Need, ...] = ("reward", "next_obs") if self.regime == "offline" else ()
        return frozenset(self.columns or usual)

    @property
    def runs_from_log(self) -> bool:
        """Whether it is an online learner that can also do without an environment."""
        return self.regime == "off-policy" and not (self.takes_labels or self.picks)

    @property
    def is_online(self) -> bool:
        return self.regime in ("off-policy", "on-policy")

    def defaults(self, form: Form, codec: ActionCodec) -> dict[str, Any]:
        discrete = {} if codec.dimensions else self.discrete_defaults
        return {**discrete, **(self.memory_defaults if form.is_recurrent else {})}

    def check(self, name: str, form: Form, codec: ActionCodec, masks: str | None = None) -> None:
        """`masks` names where action masks come from, if there are any."""
        self._check_actions(name, codec)
        if form.is_recurrent and not self.unrolls:
            other = "bc" if not self.is_online else "ppo or sac"
            raise InputError(
                f"{name} cannot unroll a recurrent policy (policy.memory={form.memory}). Use "
                f"--algo {other}, or give {name} a policy.window and policy.past_actions instead."
            )
        planning = [f"policy.chunk={form.chunk}"] * (form.chunk > 1)
        planning += ["policy.head=flow"] * (form.head == "flow")
        if planning and not self.plans:
            shown = " and ".join(planning)
            raise InputError(f"{name} cannot train a policy with {shown}. Use --algo bc.")
        if self.draws_chunks and form.head != "flow":
            raise InputError(
                f"{name} trains a flow policy, and this one has policy.head={form.head}. Leave out "
                "policy.head and --init, or use --algo bc."
            )
        if form.head == "flow" and not (codec.dimensions or self.draws_chunks):
            raise InputError(
                "A flow head is for continuous actions, and these are all discrete. "
                "Leave policy.head out, or use --algo flow, which draws chunks of choices."
            )
        if form.head == "move":
            self._check_moves(name, form, codec)
        if form.chunk > 1 and masks:
            raise InputError(
                f"A chunk is chosen before its later masks are known, and {masks} has masks. "
                "Leave policy.chunk out; policy.window and policy.memory work with masks."
            )
        _check_form(form, codec)

    def _check_moves(self, name: str, form: Form, codec: ActionCodec) -> None:
        if self.actions != "any" and self.regime != "model":
            raise InputError(
                f"{name} squashes its actions, so it cannot train a policy with policy.head=move. "
                "Use --algo model, ppo, iql or bc."
            )
        if codec.branches or form.chunk > 1 or not form.actions_seen:
            raise InputError(
                "policy.head=move chooses one change of continuous actions from the last. It needs "
                "policy.past_actions of 1 or more, policy.chunk=1 and no discrete choices."
            )

    def _check_actions(self, name: str, codec: ActionCodec) -> None:
        if self.actions == "any" or ("discrete" in self.actions and not codec.dimensions):
            return
        shown, other = spaces.summary(codec.space), "ppo" if self.is_online else "iql"
        if self.actions == "discrete":
            others = other if codec.branches else f"sac, td3 or {other}"
            raise InputError(
                f"{name} takes discrete actions only, and these are {shown}. Use --algo {others}."
            )
        who = f"Unless all actions are discrete, {name}" if "discrete" in self.actions else name
        if codec.branches and self.actions != "mixed":
            discrete = "" if codec.dimensions else "dqn or " if self.is_online else "cql or "
            raise InputError(
                f"{who} takes continuous actions only, and these are {shown}. "
                f"Use --algo {discrete}{other}."
            )
        if not codec.bounded.all():
            raise InputError(
                f"{who} squashes actions into their bounds, but dimension "
                f"{codec.bounded.argmin()} of {shown} lacks one. "
                f"Set action_bounds=[LOW,HIGH], or use --algo {other}."
            )


def _check_form(form: Form, codec: ActionCodec) -> None:
    if form.actions_taken > form.chunk:
        raise InputError(
            f"policy.execute={form.execute} takes more actions than a chunk of {form.chunk} holds. "
            f"Lower it, or set policy.chunk={form.execute} or more."
        )
    if form.head != "flow" and form.noise != Form.noise:
        raise InputError("policy.noise is for a flow policy. Use --algo flow, or leave it out.")
    if form.max_step is not None and not codec.dimensions:
        raise InputError(
            "policy.max_step limits continuous actions, and there are none. Leave it out."
        )
    if isinstance(form.max_step, tuple) and len(form.max_step) != codec.dimensions:
        raise InputError(
            f"policy.max_step has {len(form.max_step)} numbers, and the actions have "
            f"{codec.dimensions} continuous dimensions. Give one number, or one for each."
        )
    for key in ("memory_size", "sequence_length"):
        if not form.is_recurrent and getattr(form, key) != getattr(Form, key):
            raise InputError(f"policy.{key} is for a recurrent policy. Set policy.memory=gru.")
