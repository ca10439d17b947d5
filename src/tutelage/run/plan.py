"""From settings to parts, and to a value for every setting that was left open."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

from tutelage.config.settings import ADVERSARIAL, Settings
from tutelage.core import fields, registry
from tutelage.core.errors import InputError, suggest
from tutelage.core.form import Form
from tutelage.core.words import mid_sentence
from tutelage.data.dataset import Dataset
from tutelage.data.table import all_rewards
from tutelage.envs.unity.settings import is_game
from tutelage.maths.reward_units import offset_of
from tutelage.maths.statistics import typical_size
from tutelage.nets.actor import Actor
from tutelage.nets.blueprint import Blueprint
from tutelage.parts import contract
from tutelage.parts.explorer import Explorer
from tutelage.parts.learner import Learner, OffPolicy, from_log
from tutelage.parts.spec import Spec
from tutelage.store.checkpoints import Checkpoint
from tutelage.system import files

LOG_LINES = 50
EVALUATIONS = 10
KEPT = 5
ENV_STEPS = 100_000


def learner_of(settings: Settings) -> Any:
    """The class of the learner that `algo` stands for, or the learner if it is an instance."""
    algo = settings.algo
    if isinstance(algo, str) and algo.isidentifier() and not registry.has("learner", algo):
        hint = suggest(algo, [*registry.names("learner"), *ADVERSARIAL])
        raise InputError(
            f"There is no learner named '{algo}'. {hint} Name your own as module:attribute, or "
            "register it first."
        )
    part = registry.resolve("learner", algo)
    cls = part if isinstance(part, type) else type(part)
    name = getattr(part, "__name__", cls.__name__)
    contract.check_class(cls, name)
    if not (settings.offline and part.spec.is_online):
        return part
    if not part.spec.runs_from_log:
        raise InputError(
            f"{name} needs an environment to learn in. Leave `offline` out, or use --algo sac, td3 "
            "or dqn."
        )
    for key in {"reward_scale", "reward_offset"} & set(field_names(cls)):
        raise InputError(
            f"Offline, the run applies learner.{key} itself, so {name} cannot have a field of that "
            "name. Rename the field."
        )
    twin = from_log(cls)
    kept = set(field_names(twin)) & set(field_names(cls))
    return twin if part is cls else twin(**{key: getattr(part, key) for key in kept})


def spec_of(settings: Settings) -> Spec | None:
    """None for a preset, and where the learner is still to be chosen."""
    spec: Spec | None = None if settings.algo in (None, *ADVERSARIAL) else learner_of(settings).spec
    return spec


def name_of(settings: Settings) -> str:
    """The learner's name, for messages."""
    algo = settings.algo
    return algo if isinstance(algo, str) else getattr(algo, "__name__", type(algo).__name__)


def is_online(settings: Settings) -> bool:
    return (spec := spec_of(settings)) is not None and spec.is_online


def clones_by_flow(settings: Settings) -> bool:
    return (spec := spec_of(settings)) is not None and spec.draws_chunks and not spec.picks


def form_of(settings: Settings) -> Form:
    """The form of the policy to be trained. One that `init` names brings its own."""
    had = {}
    if settings.init is not None:
        had = Checkpoint.find(files.as_path(settings.init)).form
    return fields.build(Form, had | settings.policy, "policy.")


def make_learner(settings: Settings, start: Actor | None) -> Learner:
    """Its actor has the layers of the one that it starts from, or those that its explorer needs."""
    part, options = learner_of(settings), dict(settings.learner)
    known = field_names(part)
    for key in (
        options.keys() & set(field_names(OffPolicy)) - set(known) if settings.offline else ()
    ):
        raise InputError(f"learner.{key} is for a replay buffer, and a log has none. Leave it out.")
    if start is not None:
        had = fields.dump(start.body.layers)
        if (picker := start.picker) is not None and "proposals" in known:
            had |= {"proposals": picker.size.proposals, "critics": picker.size.critics}
            had["critic_hidden"] = fields.dump(picker.size.layers.hidden)
        for key, value in had.items():
            if key in known and fields.dump(options.setdefault(key, value)) != value:
                raise InputError(
                    f"learner.{key} is {options[key]}, but the policy to start from has {value}. "
                    "Leave the setting out."
                )
    explorer = registry.resolve("explorer", settings.explore.get("name"))
    if getattr(explorer, "wants_layer_norm", False) and "layer_norm" in known:
        options.setdefault("layer_norm", True)
    learner: Learner = make_part("learner", part, options, "learner.")
    _check_roles(settings, learner)
    return learner


def suited(learner: Any, settings: Settings, blueprint: Blueprint) -> Any:
    """With the defaults that its spec has for this task and policy, unless it is an instance."""
    others = learner.spec.defaults(blueprint.form, blueprint.actions)
    if not others or not isinstance(settings.algo, str | type):
        return learner
    still_open = others.keys() & set(field_names(learner)) - settings.learner.keys()
    return dataclasses.replace(learner, **{key: others[key] for key in still_open})


def with_reward_scale(learner: Any, dataset: Dataset, name: str) -> Any:
    """A learner from logs, with its rewards scaled so that its other settings suit any task."""
    if dataset.returns is None:
        raise InputError(
            f"{name} learns from rewards, and {mid_sentence(dataset.name)} has none. To imitate it "
            "as it is, use cloning: --algo bc."
        )
    rewards, offset = all_rewards(dataset), learner.reward_offset or 0.0
    if not rewards.any():
        raise InputError(
            f"{name} learns from rewards, and every reward in {mid_sentence(dataset.name)} is 0, "
            "perhaps as a placeholder. Log the real rewards, or imitate it as it is: --algo bc."
        )
    if learner.reward_offset is None and learner.reward_scale is None:
        moments = float(rewards.mean(dtype=float)), float(rewards.std(dtype=float))
        ends = sum(episode.terminated for episode in dataset)
        offset = offset_of(len(rewards), *moments, ends, learner.discount)
    if offset and learner.discount == 1:
        raise InputError("learner.reward_offset needs a learner.discount below 1. Leave one out.")
    scale = learner.reward_scale or float(f"{1 / typical_size(rewards - offset):.3g}")
    return dataclasses.replace(learner, reward_scale=scale, reward_offset=offset)


def usual_scale(dataset: Dataset) -> float:
    return float(f"{1 / typical_size(all_rewards(dataset)):.3g}")


def make_explorer(settings: Settings, learner: Any) -> tuple[Explorer[Any], dict[str, Any]]:
    """The explorer, and its settings in full."""
    options = dict(settings.explore)
    name = options.pop("name", None) or learner.spec.explorer
    if learner.spec.regime == "on-policy" and name != "sample":
        raise InputError(
            f"{name_of(settings)} is on-policy, so it explores only by sampling its "
            "policy. Leave `explore` out, or use --algo ddpg, td3, sac or dqn."
        )
    explorer = make_part("explorer", name, options, "explore.")
    if not isinstance(explorer, Explorer):
        raise InputError(f"{registry.name_of(name)} is not an explorer. Check `explore`.")
    return explorer, {"name": name, **settings_of(explorer, name, options)}


def make_part(kind: registry.Kind, part: Any, options: Mapping[str, Any], prefix: str) -> Any:
    """A part from its name, its class or an instance, with `options` for its fields."""
    part = registry.resolve(kind, part)
    if dataclasses.is_dataclass(part):
        if isinstance(part, type):
            return fields.build(part, options, prefix)
        given = {name: getattr(part, name) for name in field_names(part)}
        return fields.build(type(part), given | dict(options), prefix) if options else part
    if options:
        raise InputError(
            f"There is no setting '{prefix}{next(iter(options))}'. Make {registry.name_of(part)} "
            "a dataclass, and its fields become its settings."
        )
    try:
        return part() if inspect.isclass(part) else part
    except TypeError as error:
        raise InputError(f"Cannot make the {kind} ({error}). Pass an instance.") from error


def field_names(part: Any) -> list[str]:
    return (
        [f.name for f in dataclasses.fields(part) if f.init]
        if dataclasses.is_dataclass(part)
        else []
    )


def settings_of(part: Any, named: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """What to write down of a part. An instance must be passed again, and then brings its own."""
    if isinstance(named, str | type) and dataclasses.is_dataclass(part):
        return {name: getattr(part, name) for name in field_names(part)}
    return dict(options)


def default_updates(rows: int, batch_size: int, images: bool, form: Form, augmented: bool) -> int:
    """Thirty passes over the data, within limits. An update on images costs hundreds of others, and
    one on sequences dozens. Augmented images take longer to fit."""
    passes = 100 * round(30 * rows / batch_size / 100)
    fewest = 1500 if augmented else 300 if images else 2000 if form.is_recurrent else 10_000
    return min(max(passes, fewest), 200_000)


def default_warmup(steps: int) -> int:
    return min(max(steps // 10, 500), 5000)


def with_schedule(settings: Settings, steps: int, spec: Spec) -> Settings:
    """Settle when to log, to evaluate and to keep a checkpoint."""
    every, target = settings.evaluation.every, settings.stop_at_return
    if settings.env.id is None:
        evaluates = every or settings.evaluation.workers or settings.evaluation.smoothing_episodes
        if evaluates or target is not None:
            asked = "--stop-at-return" if target is not None else "Evaluation"
            raise InputError(f"{asked} needs an environment. Pass --env.")
    elif every is None:
        # In a game an evaluation cuts the training episodes, which might then never reach an end.
        improves = spec.regime != "cloning" and not (spec.is_online and is_game(settings.env.id))
        every = max(1, steps // EVALUATIONS) if improves or target is not None else steps
    elif every == 0 and target is not None:
        raise InputError("--stop-at-return needs evaluations. Set evaluation.every above 0.")
    keep_every = settings.keep_every
    if keep_every is None:
        keep_every = max(1, steps // KEPT) if spec.regime == "offline" else 0
    return dataclasses.replace(
        settings,
        steps=steps,
        evaluation=dataclasses.replace(settings.evaluation, every=every),
        keep_every=keep_every,
        log_every=settings.log_every or max(1, steps // LOG_LINES),
    )


def measures_rewards(settings: Settings, learner: Learner) -> bool:
    """Whether an online stage finds the scale of its rewards by itself."""
    own_scale = settings.rewards or learner.spec.takes_labels or learner.takes_raw_rewards
    return learner.spec.is_online and not own_scale


def demo_share_of(learner: Any) -> float | None:
    """The share of its batches that an online learner draws from the run's data."""
    share: float | None = learner.demo_share if learner.spec.regime == "off-policy" else 0
    return share


def _check_roles(settings: Settings, learner: Learner) -> None:
    name = name_of(settings)
    if learner.spec.takes_labels:
        if settings.expert.get("name") is None:
            raise InputError(f"{name} needs an expert to ask: --expert module:function, or a run.")
        if settings.rewards:
            raise InputError(
                f"{name} learns from labels, so 'rewards' would do nothing. Leave it out."
            )
    elif settings.expert:
        raise InputError(f"{name} asks no expert. Use --algo dagger, or leave the expert out.")
    if learner.spec.is_online:
        if settings.env.id is None:
            raise InputError(f"{name} learns online. Pass --env, or use --algo bc.")
        if demo_share_of(learner) and not settings.data.sources:
            raise InputError("learner.demo_share needs demonstrations. Give them with --data.")
        return
    if not settings.data.sources:
        raise InputError(f"{name} learns from recordings. Give them with --data.")
    for key in ("explore", "envs", "record", "rewards", "guard", "tether", "success_bonus"):
        if getattr(settings, key):
            raise InputError(
                f"{name} learns from data alone, so '{key}' would do nothing. Leave it out."
            )
    if settings.statistics == "running":
        raise InputError(
            f"{name} learns from data alone, so statistics=running would do nothing. Leave it out."
        )
