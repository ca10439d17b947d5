"""From Episodes as recorded to rows as networks take them.

`data.thin=N` learns from every Nth step of each episode, each with its own next observation. A file
of such unconnected transitions, as `convert --thin` writes, serves too. Where episodes terminate,
prefer the setting: for imitation it also keeps each terminating step, and it measures how often
episodes end before it thins them.

Only [adversarial imitation](../imitation.md#adversarial-imitation) can learn from states alone, as
in a file without actions or with `data.actions=false`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool, Float, Int

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action, Batch, Need
from tutelage.core.conform import Layout
from tutelage.core.episode import Episode
from tutelage.core.errors import InputError
from tutelage.data.checks.pauses import idle_start
from tutelage.maths.reward_units import RewardUnits

TAIL = 10
"""Where an episode is cut, the mean of its last so many rewards is taken to go on."""


@dataclass(frozen=True)
class Selection:
    """Which rows and columns a table's readers want."""

    needs: frozenset[Need] = frozenset()
    thin: int = 1
    """Every so many steps of each episode are kept and, to imitate, the step that terminates it."""
    discount: float = 1.0
    reward_units: RewardUnits = field(default_factory=RewardUnits)
    linked: bool = False
    """Whether all other steps stay too, as history, with `counts` false."""
    skip_idle: bool = False
    """Whether the steps before the demonstrator begins are left out."""

    def kept(self, episodes: Sequence[Episode]) -> Bool[np.ndarray, " steps"]:
        steps = _Steps(episodes)
        number = steps.number
        if self.skip_idle:
            number = number - np.repeat(list(map(idle_start, episodes)), list(map(len, episodes)))
        kept = (number >= 0) & (number % self.thin == 0)
        if "reward" not in self.needs:  # Critics would take ends for commoner than they are.
            kept |= steps.terminated
        if "next_obs" in self.needs:
            kept &= steps.followed | steps.terminated
        return np.asarray(kept)


EVERY_STEP = Selection()


class _Steps:
    """Where each step of some episodes stands, and where its observations are among theirs."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        facts = [(len(e), e.has_final_observation, e.terminated) for e in episodes]
        lengths, finals, ends = np.array(facts, int).reshape(-1, 3).T

        def each(values: np.ndarray) -> Int[np.ndarray, " steps"]:
            return np.repeat(values, lengths)

        self.number = np.arange(lengths.sum()) - each(lengths.cumsum() - lengths)
        self.last = self.number == each(lengths - 1)
        self.terminated = self.last & each(ends > 0)
        self.followed = ~self.last | each(finals > 0)
        self.seen = np.arange(lengths.sum()) + each(finals.cumsum() - finals)
        self.next_seen = self.seen + self.followed


def to_table(
    episodes: Sequence[Episode],
    observations: Layout,
    actions: ActionCodec,
    normalized: bool,
    masked: bool,
    selection: Selection = EVERY_STEP,
) -> Batch:
    """Steps as rows: actions clipped and scaled, or of width 0 if absent; images still bytes."""
    steps, kept, needs = _Steps(episodes), selection.kept(episodes), selection.needs
    rows = np.arange(len(kept)) if selection.linked else kept.nonzero()[0]
    leaves = observations.typed(
        observations.split(tree.concatenate([e.observations for e in episodes]))
    )
    seen = observations.join(leaves)
    if episodes[0].actions is None:
        none = np.zeros((len(steps.number), 0), np.float32)
        action, masked = Action(none, none.astype(np.int32)), False
    else:
        action = actions.encode(tree.concatenate([e.actions for e in episodes]), normalized)

    def actions_at(places: np.ndarray) -> Action:
        return Action(action.continuous[places], action.discrete[places])

    mask = allow_taken(masks_of(episodes, actions), action, actions) if masked else None
    table = Batch(tree.take(seen, steps.seen[rows]), actions_at(rows), tree.take(mask, rows))
    if selection.linked:
        table = table._replace(counts=kept)
    if needs:
        ended = steps.terminated[rows]
        table = table._replace(terminated=ended, truncated=steps.last[rows] & ~ended)
    if "next_obs" in needs:
        next_mask = _next_masks(episodes, actions)[steps.next_seen[rows]] if masked else None
        table = table._replace(next_obs=tree.take(seen, steps.next_seen[rows]), next_mask=next_mask)
    if "next_action" in needs:
        table = table._replace(next_action=actions_at(rows + ~steps.last[rows]))
    if "reward" in needs:
        rewards = np.concatenate([_rewards(e) for e in episodes])
        table = table._replace(
            reward=selection.reward_units.applied(rewards[rows], table.terminated).astype(
                np.float32
            )
        )
    if "return_to_go" in needs:
        returns = np.concatenate([_returns_to_go(e, selection.discount) for e in episodes])
        units = selection.reward_units
        learned = units.scale * (returns[rows] - units.value_of(0))
        table = table._replace(return_to_go=learned.astype(np.float32))
    return table


def _rewards(episode: Episode) -> Float[np.ndarray, " steps"]:
    if episode.rewards is None:
        raise InputError("An episode has no rewards. Log them, or clone instead: --algo bc.")
    return episode.rewards


def all_rewards(episodes: Sequence[Episode]) -> Float[np.ndarray, " steps"]:
    return np.concatenate([e.rewards for e in episodes if e.rewards is not None])


def value_after(episode: Episode, discount: float) -> float:
    """A guess at the discounted return that would have followed an episode's last step."""
    if episode.terminated or discount == 1:
        return 0.0
    return float(_rewards(episode)[-TAIL:].mean()) / (1 - discount)


def _returns_to_go(episode: Episode, discount: float) -> Float[np.ndarray, " steps"]:
    rewards, later = _rewards(episode), value_after(episode, discount)
    return np.array([later := r + discount * later for r in rewards[::-1].tolist()])[::-1]


def _next_masks(
    episodes: Sequence[Episode], actions: ActionCodec
) -> Bool[np.ndarray, "observations choices"]:
    """The mask of every observation. A final one may forbid all, and then counts as none."""
    free = np.ones(sum(actions.branches), bool)
    masks = np.concatenate(
        [
            np.tile(free, (len(e) + e.has_final_observation, 1))
            if e.action_masks is None
            else e.action_masks
            for e in episodes
        ]
    )
    masks[actions.dead_ends(masks)] = True
    return masks


def has_masks(episodes: Sequence[Episode]) -> bool:
    return any(episode.action_masks is not None for episode in episodes)


def masks_of(episodes: Sequence[Episode], actions: ActionCodec) -> Bool[np.ndarray, "rows choices"]:
    """The mask at every step, with all allowed in episodes that have none."""
    masks = []
    for number, episode in enumerate(episodes):
        if episode.action_masks is None:
            masks.append(np.ones((len(episode), sum(actions.branches)), bool))
            continue
        actions.check_mask_width(episode.action_masks.shape[1])
        masks.append(episode.action_masks[: len(episode)])
        if (dead := actions.dead_ends(masks[-1])).any():
            raise InputError(
                f"The action mask of episode {number}, step {dead.argmax()} forbids every choice "
                "of a branch. Allow at least one; true means allowed."
            )
    return np.concatenate(masks)


def allow_taken(
    masks: Bool[np.ndarray, "rows choices"], action: Action, actions: ActionCodec
) -> Bool[np.ndarray, "rows choices"]:
    """An action that was taken was possible, and forbidding it would make its loss infinite."""
    allowed = masks.copy()
    np.put_along_axis(allowed, action.discrete + actions.offsets, True, axis=1)
    return allowed
