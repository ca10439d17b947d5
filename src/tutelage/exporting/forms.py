"""Choosing between the two forms of an exported policy: stateful and stateless.

A *stateless* model is a function of its observations alone. A *stateful* model also takes a state
and gives the next one. The policy's settings choose the form, and `--stateful` or `--no-stateful`
(`stateful=True` or `False` in Python) asks for the other.

- With `policy.memory`, `policy.past_actions` or `policy.max_step`, the model is always stateful.
- With `policy.window` or `policy.chunk`, a model for Unity is always stateful too.
- With `policy.execute`, it is stateful unless you pass `--no-stateful`.
- Otherwise it is stateless unless you pass `--stateful`.
"""

from tutelage.core.errors import InputError
from tutelage.core.form import Form


def is_stateful(form: Form, target: str, asked: bool | None) -> bool:
    """Whether the model carries a state. Raises if the form that was `asked` for does not exist."""
    reasons = _reasons_for_a_state(form, target)
    if asked is None:
        return bool(reasons) or form.execute is not None
    if reasons and not asked:
        raise InputError(
            f"This policy has no stateless form, since {', and '.join(reasons)}. "
            "Leave out --no-stateful (in Python, stateful=False)."
        )
    return asked


def _reasons_for_a_state(form: Form, target: str) -> list[str]:
    in_unity = target == "unity"
    reasons = {
        f"policy.memory={form.memory} keeps a recurrent state": form.is_recurrent,
        "policy.past_actions needs the earlier actions": form.actions_seen > 0,
        "policy.max_step needs the last action": bool(form.max_step),
        f"policy.window={form.window} needs several observations where Unity gives one": (
            in_unity and form.window > 1
        ),
        f"policy.chunk={form.chunk} gives several actions where Unity takes one": (
            in_unity and form.chunk > 1
        ),
    }
    return [reason for reason, holds in reasons.items() if holds]
