"""Resolving a stage's settings: its learner, its spaces and the policy that it starts from.

No network, buffer or collector is built here.
"""

import dataclasses
from typing import Any, NamedTuple

from tutelage.buffers.recordings import Recordings
from tutelage.config.settings import Settings
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.core.errors import InputError
from tutelage.core.masks import ObservedMask
from tutelage.data.table import has_masks
from tutelage.envs.stepper import Stepper
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.trained import Trained
from tutelage.nets.trunk import Sensor
from tutelage.run import cameras, plan, task
from tutelage.run.handover import Handover
from tutelage.run.resources import Resources
from tutelage.store.checkpoints import Checkpoint
from tutelage.system import files


class Resolved(NamedTuple):
    settings: Settings
    learner: Any
    blueprint: Blueprint
    earlier: Trained | None
    """The policy that is resumed or handed over, or the one that `init` names."""
    resumed: bool

    @property
    def is_online(self) -> bool:
        return bool(self.learner.spec.is_online)

    @property
    def replays_data(self) -> bool:
        return plan.demo_share_of(self.learner) != 0


def resolve(
    settings: Settings, resources: Resources, start: Checkpoint | Handover | None
) -> Resolved:
    """`start` is the checkpoint that is resumed, or what the stage before has left."""
    settings, earlier = _earlier_policy(settings, start)
    learner = plan.make_learner(settings, earlier and earlier.networks.actor)
    spec, name = learner.spec, plan.name_of(settings)
    if spec.picks and start is not None and earlier is not None:  # Its flow may have been tuned.
        acting = {key: getattr(earlier.blueprint.form, key) for key in ("execute", "noise")}
        settings = dataclasses.replace(settings, policy=settings.policy | acting)
    own, env, display = resources.recordings, resources.eval_env, resources.display
    if own is not None and spec.regime == "offline":
        learner = plan.with_reward_scale(learner, own.dataset, name)
        task.check_ends(own, env, name)
    if own is not None and (plan.demo_share_of(learner) != 0 or not spec.is_online):
        own.require_actions(name)
    if earlier is None:
        blueprint = task.choose_blueprint(settings, *resources.spaces, own, env, display)
        blueprint = cameras.with_encoder(blueprint, settings.trunk, display)
    else:
        cameras.check_same_encoder(earlier.blueprint, settings.trunk)
        if own is not None:
            task.fit_to(own, earlier.blueprint)
        blueprint = task.adopt_blueprint(settings, earlier.blueprint, env, spec.is_online, display)

    if spec.picks and not (earlier and earlier.networks.actor.flow_size):
        raise InputError(
            f"{name} improves a flow policy. Give demonstrations to clone with --data, or name a "
            "run of --algo flow with --init."
        )
    form, resumed = blueprint.form, isinstance(start, Checkpoint)
    masks = None
    if form.chunk > 1 and start is None:
        masks = source_of_masks(blueprint.observations, blueprint.actions, own, env, settings.seed)
    spec.check(type(learner).__name__, form, blueprint.actions, masks)
    _check_frozen(blueprint, earlier)
    if earlier is not None and earlier.networks.actor.picker is not None:
        _check_picker(
            name, spec.picks, form.actions_taken, earlier.networks.actor.picker.size.execute
        )
    learner = plan.suited(learner, settings, blueprint)
    in_full = plan.settings_of(learner, settings.algo, settings.learner)
    settings = dataclasses.replace(settings, policy=dataclasses.asdict(form), learner=in_full)
    return Resolved(settings, learner, blueprint, earlier, resumed)


def _earlier_policy(
    settings: Settings, start: Checkpoint | Handover | None
) -> tuple[Settings, Trained | None]:
    """The policy to start from, and the settings with its trunk's options filled in."""
    trunk, init = settings.trunk, settings.init
    if isinstance(start, Checkpoint):
        return settings, start.policy(trunk.name)
    if start is not None:
        earlier = start.trained
    elif init is not None:
        path = files.as_path(init)
        earlier, init = Checkpoint.find(path).policy(trunk.name), path.absolute()
        if trunk.options and trunk.options != (had := dict(earlier.blueprint.trunk_options)):
            raise InputError(f"The trunk of {path} has the options {had}. Leave yours out.")
    else:
        return settings, None
    trunk = dataclasses.replace(trunk, options=dict(earlier.blueprint.trunk_options))
    return dataclasses.replace(settings, init=init, trunk=trunk), earlier


def source_of_masks(
    observations: Layout,
    actions: ActionCodec,
    own: Recordings | None,
    env: Stepper | None,
    seed: int,
) -> str | None:
    """Where action masks come from, if there are any."""
    if own is not None and has_masks(own.dataset):
        return "the data"
    if ObservedMask.find(observations, actions) is not None:
        return "the observation"
    if env is None or not actions.branches:
        return None
    env.reset(seed, 1)
    return None if env.view.mask is None else env.name


def _check_picker(name: str, picks: bool, execute: int, valued: int) -> None:
    if not picks:
        raise InputError(
            f"Critics pick the earlier policy's chunks, and {name} cannot train those. "
            "Use --algo qc, or start from a run of --algo flow."
        )
    if execute != valued:
        raise InputError(
            f"The earlier policy's critics score chunks of {valued} actions. Leave policy.execute "
            "out."
        )


def _check_frozen(blueprint: Blueprint, earlier: Trained | None) -> None:
    if not blueprint.frozen or blueprint.trunk is not None:
        return
    if not blueprint.observations.has_images:
        raise InputError(
            "Without images the standard trunk has no weights to freeze. Leave trunk.frozen out, "
            "or give a trunk of your own with --trunk."
        )
    grids = any(s.is_image and not s.is_picture for s in map(Sensor.of, blueprint.inputs.leaves))
    if earlier is None and (blueprint.pretrained is None or grids):
        raise InputError(
            "trunk.frozen would keep the standard trunk at its random first weights. Start from a "
            "trained run with --init, give a pretrained trunk.encoder that takes every image, or "
            "leave trunk.frozen out."
        )
