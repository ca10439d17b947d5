"""The model that a run in a game leaves in its folder."""

import importlib.util
from pathlib import Path

from tutelage.core.errors import TutelageError, install_line
from tutelage.nets.trained import Trained
from tutelage.store.folder import RunFolder
from tutelage.store.layout import GAME_MODEL
from tutelage.system import files
from tutelage.system.display import Display


def save(trained: Trained, folder: RunFolder, display: Display) -> bool:
    """Whether it was written. A failure is only a warning, since the run itself is whole."""
    folder.write(lambda run: files.remove(run / GAME_MODEL))  # That of an earlier policy.
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        display.warn(f"Writing Unity's model needs onnx and onnxruntime. {install_line('unity')}")
        return False
    from tutelage.exporting.writing import checked_model

    try:
        content, facts = checked_model(trained, "unity")
    except TutelageError as error:
        display.warn(f"No model was written for Unity. {error}")
        return False

    def write(run: Path) -> None:
        with files.staged(run / GAME_MODEL) as partial:
            partial.write_bytes(content)

    folder.write(write)
    for warning in facts["warnings"]:
        display.warn(warning)
    return True
