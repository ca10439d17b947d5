"""Everything that a run logs."""

from collections.abc import Iterator

from tutelage.store.metrics import METRICS

from .from_docstrings import docstring
from .tables import table


def page() -> Iterator[str]:
    yield "# Metrics"
    yield docstring("store/metrics.py")
    for topic, metrics in METRICS.items():
        yield f"## {topic}"
        yield table(("Name", "Meaning"), ((f"`{name}`", text) for name, text in metrics.items()))
