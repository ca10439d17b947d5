"""A trained policy as a Controller, in an environment that it fits."""

import numpy as np

from tutelage.core import spaces, tree
from tutelage.core.conform import Layout, squeezed
from tutelage.core.errors import InputError
from tutelage.data.checks import fit
from tutelage.envs.controllers import Controller
from tutelage.envs.stepper import Stepper
from tutelage.nets.acting import Greedy
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.trained import Trained


def greedy_controller(trained: Trained) -> Controller:
    greedy = Greedy.of(trained)
    return Controller(lambda view: greedy(view.obs, view.mask, view.deciding), greedy.begin)


def check_fits_env(blueprint: Blueprint, stepper: Stepper) -> None:
    """Refuse an environment whose observations or actions have another form than a policy's."""

    def form(layout: Layout) -> tree.Tree:
        return layout.join([squeezed(leaf.shape or ()) for leaf in layout.leaves])

    if blueprint.labels_guessed and blueprint.action_labels is not None:
        raise InputError(
            f"{fit.ask_for_labels(blueprint.action_labels, stepper.name)} This policy was trained "
            "without it, so train it again."
        )
    mine, theirs = blueprint.actions, stepper.actions
    fits = (
        form(blueprint.observations.outer) == form(stepper.observations)
        and form(mine.layout) == form(theirs.layout)
        and len(mine.branches) == len(theirs.branches)
        and np.all(mine.starts >= theirs.starts)
        and np.all(mine.starts + mine.branches <= theirs.starts + theirs.branches)
    )
    if not fits:
        raise InputError(
            f"The policy does not fit {stepper.name}.\n"
            f"  The policy has observations {spaces.summary(blueprint.observations.outer.space)} "
            f"and actions {spaces.summary(mine.space)}.\n"
            f"  {stepper.name} has observations {spaces.summary(stepper.observations.space)} "
            f"and actions {spaces.summary(theirs.space)}.\n"
            "  Use the environment, and the wrappers, that it was trained for."
        )
