"""A user's code that uses Ray without starting it."""

import json
import signal
import subprocess
import sys
from unittest import mock

import gymnasium
import pytest
import toys
from isolation import TRACED, assert_only_loopback, eventually, processes, require_isolation

import tutelage
from tutelage.cluster.connection import connected

require_isolation()

LOGS = """
import ray.data

ROWS = ray.data.range(6)  # Ray starts here, while the module is imported.

def recent(context):
    return ROWS.map(lambda row: {"episode": row["id"] // 3, "step": row["id"], "obs": 1.0})
"""


def is_private():
    import ray

    return ray.util.get_node_ip_address() == "127.0.0.1" and not any(
        "dashboard.py" in line for line in processes().values()
    )


def assert_sigterm_reaches(received):
    """Ray also changes it below Python, where `getsignal` does not look."""
    received.clear()
    signal.raise_signal(signal.SIGTERM)
    assert received == [signal.SIGTERM]


@pytest.fixture
def received():
    numbers = []
    before = signal.signal(signal.SIGTERM, lambda number, _: numbers.append(number))
    yield numbers
    signal.signal(signal.SIGTERM, before)


def test_a_source_that_does_not_use_ray_does_not_import_it():
    finders = list(sys.meta_path)
    assert len(tutelage.read(toys.constant, value=1.0)) and "ray" not in sys.modules
    assert [finder for finder in sys.meta_path if finder not in finders] == []


def test_ray_data_in_a_source_reaches_nothing_but_loopback_and_leaves_nothing(here):
    (here / "logs.py").write_text(LOGS)
    command = [*TRACED, sys.executable, "-m", "tutelage", "inspect", "logs:recent", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert json.loads(done.stdout).get("episodes") == 2, done.stderr
    assert not processes()
    assert_only_loopback(here / "trace")


def test_one_ray_serves_a_generator_from_its_first_use_to_its_cleaning_up(received):
    import ray

    init, closed = ray.init, []

    def source(context):
        yield from toys.linear(1)
        stored = ray.put(toys.linear(1)[0])
        assert is_private()
        assert_sigterm_reaches(received)
        try:
            while True:
                yield ray.get(stored)
        finally:
            closed.append(len(ray.get(stored)))

    assert len(tutelage.read(source, max_steps=100)) > 2
    assert closed == [25] and not ray.is_initialized() and ray.init is init
    assert_sigterm_reaches(received)
    eventually(lambda: not processes())


@pytest.mark.parametrize("command", ["train", "evaluate", "record", "inspect"])
def test_every_command_gives_a_private_ray_to_the_code_that_it_calls(command, here):
    import ray

    private = []

    def use_ray():
        ray.put(0)
        private.append(is_private())

    def source(context):
        use_ray()
        yield from toys.endless(context)

    def env():
        use_ray()
        return gymnasium.make("CartPole-v1")

    if command == "train":
        tutelage.train({"data.shuffle_buffer": 100}, algo="bc", data=source, steps=2)
    elif command == "evaluate":
        tutelage.evaluate("random", env=env, episodes=1)
    elif command == "record":
        tutelage.record(env=env, policy="random", episodes=1, out="demos")
    else:
        tutelage.record(env="CartPole-v1", policy="random", episodes=1, out="demos")
        tutelage.inspect("demos", env=env)
    assert private and all(private) and not ray.is_initialized()
    eventually(lambda: not processes())


def test_an_init_without_an_address_keeps_its_options_and_ends_with_a_source_that_fails():
    import ray

    def source(context):
        ray.init(num_cpus=5)
        assert is_private()
        raise OSError(f"{ray.cluster_resources()['CPU']:g} CPUs")

    with pytest.raises(tutelage.InputError, match="5 CPUs"):
        tutelage.read(source)
    assert not ray.is_initialized()
    eventually(lambda: not processes())


@pytest.mark.parametrize("address", ["127.0.0.1:9", None])
def test_a_cluster_that_the_user_names_is_theirs(address, monkeypatch):
    import ray

    if address is None:
        monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:9")

    def source(context):
        ray.init(address, namespace="mine")
        return toys.linear()

    with mock.patch("ray.init", autospec=True) as init, mock.patch("ray.shutdown") as shutdown:
        tutelage.read(source)
    init.assert_called_once_with(address, namespace="mine")
    shutdown.assert_not_called()


def test_a_ray_that_runs_already_is_used_and_left_running(received):
    import ray

    with connected(None, cpus=1):
        assert_sigterm_reaches(received)
        stored = ray.put(list(toys.linear()))
        assert len(tutelage.read(lambda context: ray.get(stored))) == len(ray.get(stored))
    assert_sigterm_reaches(received)
