"""Judging a policy by a log whose cameras are too large to hold, a piece at a time."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tutelage.api.reading import sources_of
from tutelage.buffers.demonstrations import tabulate
from tutelage.config.settings import DataSettings
from tutelage.core.conform import Layout
from tutelage.core.masks import with_observed_masks
from tutelage.data.checks.fit import check_fit
from tutelage.data.dataset import Dataset, Piece, in_order, join
from tutelage.data.resizing import Resizing
from tutelage.data.shards import MAX_HELD_BYTES
from tutelage.data.sources import is_large, pieces_of
from tutelage.data.table import has_masks
from tutelage.judge.agreement import Scorer, all_rows, means
from tutelage.judge.seen import held_out_of, steps_of
from tutelage.nets.trained import Trained
from tutelage.system import stopping


class LargeLog:
    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._pieces, self._scorer = pieces, Scorer()

    @classmethod
    def of(cls, data: DataSettings, seed: int, resizing: Resizing | None) -> "LargeLog | None":
        """None unless it has cameras, and training would stream it too."""
        sources = [(s, context.with_resizing(s, resizing)) for s, context in sources_of(data, seed)]
        pieces = [piece for each in pieces_of(sources, data.stream) for piece in each]
        if len(pieces) < 2 or not (data.stream or is_large(pieces)):
            return None
        has_images = Layout(pieces[0].read().observation_space, "observation").has_images
        return cls(pieces) if has_images else None

    def sample(self) -> Dataset:
        """As much as may be held, from all over."""
        every = math.ceil(sum(piece.size for piece in self._pieces) / MAX_HELD_BYTES)
        return join([piece.read() for piece in self._pieces[:: max(1, every)]])

    def agreement(self, run: Path, trained: Trained, normalized: bool) -> dict[str, Any]:
        """Over every step, and over the episodes that the run held out."""
        blueprint = trained.blueprint
        policy = trained.statistics.normalizer(), trained.networks.actor
        spaces = blueprint.observations, blueprint.actions
        every, unseen, counts = [], [], np.zeros(2, int)
        for piece in self._pieces:
            stopping.check()
            dataset = in_order(piece.read(), dict(blueprint.columns), "the policy")
            check_fit(dataset, *spaces, "the policy")
            episodes = [with_observed_masks(each, *spaces) for each in dataset]
            table = tabulate(episodes, blueprint, normalized, has_masks(episodes))
            every.append(self._scorer(table, all_rows(table), *policy))
            if held := held_out_of(run, dataset):
                unseen.append(self._scorer(table, steps_of(held, dataset), *policy))
            counts += len(dataset), dataset.steps
        found = dict(zip(("episodes", "steps"), counts.tolist(), strict=True)) | means(every)
        return found | {
            "trained_on": bool(unseen) or None,
            "held_out": means(unseen) if unseen else None,
        }
