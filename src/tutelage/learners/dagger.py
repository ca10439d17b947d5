"""DAgger (Ross, Gordon and Bagnell, 2011): cloning an expert's answers to the states that the
policy itself comes to. Replay holds every label so far, in place of the action that was taken."""

from dataclasses import dataclass, field
from typing import ClassVar

from tutelage.learners.bc import BC
from tutelage.learning import OffPolicy, Spec
from tutelage.learning.types import Fraction, Lookahead, Natural


@dataclass(frozen=True)
class DAgger(BC, OffPolicy):
    spec: ClassVar[Spec] = Spec(
        "off-policy",
        unrolls=True,
        explorer="greedy",
        takes_labels=True,
        memory_defaults={"batch_size": 512, "updates_per_step": 0.125},
    )

    warmup_steps: Natural | None = 0
    demo_share: Fraction | None = None
    discount: Fraction = field(default=1.0, init=False)
    n_steps: Lookahead = field(default=1, init=False)
