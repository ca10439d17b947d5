"""The interface of an exported model."""

from collections.abc import Iterator

from .from_docstrings import sections


def page() -> Iterator[str]:
    yield "# Exported models"
    yield "This is the interface of the ONNX file. [Deploying](../deploy.md) has examples."
    yield from sections(
        {
            "## The two forms": ["exporting/forms.py"],
            "## Inputs and outputs": ["exporting/ports.py"],
            "### A stateless model": ["exporting/plain.py"],
            "### A stateful model": ["exporting/plain_stateful.py"],
            "## Metadata": ["exporting/writing.py"],
            "## The check": ["exporting/parity.py", "exporting/parity_stateful.py"],
            "## A trunk of your own": ["exporting/tracing.py"],
            "## Unity": ["exporting/unity.py"],
        }
    )
