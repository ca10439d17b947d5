"""DAgger (Ross, Gordon and Bagnell, 2011): cloning an expert's answers to the states that the
policy itself comes to. Replay holds every label so far, in place of the action that was played."""

from dataclasses import dataclass, field
from typing import ClassVar

from tutelage.core.fields import Fraction, Natural
from tutelage.learners.bc import BC
from tutelage.parts.interfaces import Lookahead, OffPolicy


@dataclass(frozen=True)
class DAgger(BC, OffPolicy):
    explorer: ClassVar[str] = "greedy"
    takes_any_form: ClassVar[bool] = False
    takes_labels: ClassVar[bool] = True

    warmup_steps: Natural | None = 0
    demo_share: Fraction | None = None
    discount: Fraction = field(default=1.0, init=False)
    n_steps: Lookahead = field(default=1, init=False)
