"""Whether the returns of recordings can be set beside those of a policy in the environment."""

import numpy as np

from tutelage.data.dataset import Dataset

LENGTH_TOLERANCE = 0.1
"""By what share of the time limit an episode's length may miss it."""

ODD_EPISODES = 0.2
"""The share of episodes that may be of another length, as the last one of a log often is."""


def why_incomparable(dataset: Dataset, time_limit: int | None) -> str | None:
    """The reason, as a clause that can follow "since"; None if the returns are comparable.

    A return sums over an episode, so recordings must end as the environment's episodes do: by
    termination, or at its `time_limit`. Where that is unknown, the episodes that were cut must
    at least share one length.
    """
    if any(episode.rewards is None for episode in dataset):
        return "the demonstrations have no rewards"
    lengths = np.array([len(episode) for episode in dataset])
    cut = np.array([not episode.terminated for episode in dataset])
    limit = time_limit or lengths.max()
    short = cut & (lengths < (1 - LENGTH_TOLERANCE) * limit)
    long = lengths > (1 + LENGTH_TOLERANCE) * limit
    if np.mean(short | long) <= ODD_EPISODES:
        return None
    odd = short if short.sum() >= long.sum() else long
    which = "the demonstrations"
    if not odd.all():
        which = f"{odd.sum():,} of the {len(odd):,} demonstrations"
    if time_limit is None:
        which = "the demonstrations" if cut.all() else f"{cut.sum():,} of the demonstrations"
        return (
            f"{which} were stopped before the task ended, after anything from "
            f"{lengths[cut].min():,} to {lengths[cut].max():,} steps"
        )
    verb = "were stopped after" if odd is short else "went on for"
    return (
        f"{which} {verb} about {lengths[odd].mean():,.0f} steps, while the environment's time "
        f"limit is {time_limit:,}"
    )


def best_reward_mean(dataset: Dataset) -> float | None:
    """The mean of each episode's highest single reward, which depends little on its length."""
    best = [episode.rewards.max() for episode in dataset if episode.rewards is not None]
    return float(np.mean(best, dtype=np.float64)) if len(best) == len(dataset) else None
