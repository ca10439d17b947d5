"""Whether a log's actions are in the environment's units or normalised to [-1, 1].

If a file does not state its actions' units, and they lie roughly in [-1, 1] although their bounds
are others, they may be normalised. They are taken to be so if no value lies within the bounds.
Otherwise, if the environment is one of Gymnasium's own simulators, Tutelage runs it for 2,000
steps, and sees which units explain the log's transitions. No other environment is stepped for this,
since it might drive a machine. If doubt remains, the run asks for `--action-units`.
"""

import numpy as np

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.errors import InputError
from tutelage.core.spaces import summary
from tutelage.data.checks import fit
from tutelage.data.dataset import ActionUnits, Dataset
from tutelage.envs.action_units import are_normalised
from tutelage.envs.make import EnvSettings
from tutelage.system.display import Display


def settle(
    dataset: Dataset, codec: ActionCodec, env: EnvSettings | None, display: Display, setting: str
) -> ActionUnits | None:
    """The units of data that does not state them, or None if they are plainly the environment's.
    `setting` is the flag with which the user can state them."""
    if dataset.action_units is not None or dataset.action_space is None or not codec.dimensions:
        return None
    values = codec.separate(tree.concatenate([e.actions for e in dataset])).continuous
    bounds = summary(codec.space)
    if not fit.look_normalised(values, codec, dataset.format):
        beyond = np.maximum(codec.low - values, values - codec.high) > codec.scale
        if beyond.mean(axis=0).max() > 0.5:
            raise InputError(
                f"{dataset.name} has actions that mostly lie far outside {bounds}: they span "
                f"{values.min():.4g} to {values.max():.4g}. Bring them into the environment's "
                f"units or, if it clipped them as training will, pass {setting}env."
            )
        return None
    if fit.outside(values, codec, None).all():
        display.note(
            f"The actions lie roughly in [-1, 1] and never in {bounds}, so they are normalised."
        )
        return "normalized"
    if env is not None and (normalised := are_normalised(dataset, env)) is not None:
        units: ActionUnits = "normalized" if normalised else "env"
        display.note(
            f"Judging by how {env.name} responds to actions, the logged ones are "
            f"{'normalised to [-1, 1]' if normalised else 'in its own units'} ({setting}{units})."
        )
        return units
    raise InputError(
        f"{dataset.name} has actions that lie roughly in [-1, 1], but their bounds are {bounds}, "
        "and it does not say which units it has. If -1 and 1 stand for the bounds, as RLlib logs "
        f"them by default, pass {setting}normalized. If they are what the environment received, "
        f"pass {setting}env."
    )
