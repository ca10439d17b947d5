import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def samples():
    """The folder of real recordings, which are not ours to keep in this repository."""
    folder = Path(os.environ.get("TUTELAGE_SAMPLES", ROOT.parent / "shared" / "data"))
    if not (folder / "expected.json").is_file():
        reason = "No sample recordings: point TUTELAGE_SAMPLES at their folder."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return folder.resolve()
