import os

import pytest
import stand_ins


@pytest.fixture
def game(here):
    """Makes builds of the stand-in. None of their copies may outlive the test."""
    if not stand_ins.PYTHON.exists():
        reason = "The stand-in game has no Python of its own: run `make test`."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    made = []

    def build(*behaviors, **scene):
        made.append(stand_ins.StandIn(*behaviors, **scene))
        return made[-1]

    yield build
    assert [each.running() for each in made] == [[]] * len(made)
