import json
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
if "PYTEST_XDIST_WORKER" in os.environ:  # Each has one core, which XLA's threads would fight over.
    os.environ["PJRT_NPROC"] = "1"

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def samples():
    """The folder of real recordings, which are not ours to keep in this repository."""
    folder = Path(os.environ.get("TUTELAGE_SAMPLES", ROOT.parent / "shared" / "data"))
    if not (folder / "expected.json").is_file():
        reason = "No sample recordings: point TUTELAGE_SAMPLES at their folder."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return folder.resolve()


@pytest.fixture(autouse=True, scope="session")
def _own_folders(tmp_path_factory):
    """Tests share compiled programs with one another, but not with the user's runs. Nor do they
    sign with the user's key."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    os.environ["PYTHONPATH"] = str(ROOT / "tests")


@pytest.fixture(autouse=True)
def _hangups_are_heard():
    """The tests may have been started with nohup, whose setting their processes would inherit."""
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def quick_compiling():
    """For runs that make a few updates each, so that compiling is all that they cost."""
    import jax

    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
    jax.clear_caches()


@pytest.fixture
def cli(here, capfd):
    """Run the command line in this process."""
    from tutelage.cli.main import run

    def call(*arguments):
        capfd.readouterr()
        status = run([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        values = json.loads(out) if "--json" in arguments else None
        return SimpleNamespace(status=status, out=out, err=err, json=values)

    return call


@pytest.fixture
def no_ray(monkeypatch):
    def refuse(*_):
        raise AssertionError("Ray was about to start.")

    monkeypatch.setattr("tutelage.sweeps.launch.connected", refuse)
