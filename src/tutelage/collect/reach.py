"""How far a careful guard lets training episodes go from the deployed policy."""

import math
from dataclasses import dataclass

from tutelage.collect.record import Record

TOLERANCE = 0.03
"""The share of the deployed policy's score that episodes may lose on average."""

LUCK = 5.0
"""Where scores vary, losses are counted in so many of their standard deviations instead, if that is
more than the score itself. Otherwise luck would throw the reach about."""

CRASH = 3.0
"""The weight of a further penalty, which small losses hardly feel."""

SHORTEST = 0.005


@dataclass
class Reach:
    """Dual ascent on TOLERANCE. The share grows a little with each episode that keeps up, and a
    crash that luck does not explain cuts it to a fiftieth, so that a second one is rare."""

    share: float = 0.02

    def adapt(self, episode: Record, deployed: Record) -> None:
        unit = max(abs(deployed.mean), LUCK * deployed.deviation)
        gap = episode.mean - deployed.mean
        gain = gap / max(unit, abs(gap)) if gap else 0.0
        if gap < -LUCK * deployed.deviation:
            gain -= CRASH * gain**4
        self.share = min(max(self.share * math.exp(TOLERANCE + gain), SHORTEST), 1.0)
