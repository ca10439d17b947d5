import sys
import threading
from pathlib import Path

import pytest
from isolation import inside, isolated

import tutelage
from tutelage.cluster import job
from tutelage.core import registry


@pytest.mark.parametrize("where", ["one_ray", "a_shell", "a_source", "a_game", "two_nodes"])
def test_against_real_processes(where, here):
    inside(Path(__file__).with_name(f"inside_{where}.py"), here)


def test_a_cluster_that_cannot_be_joined_is_refused_before_anything_is_written(here):
    script = """if True:
        import tutelage
        for address in ("127.0.0.1:9", "ray://head:10001", "head", "auto"):
            try:
                tutelage.train({"workers": 1, "cluster.address": address}, env="CartPole-v1")
            except tutelage.InputError as error:
                print(error)
    """
    said = isolated("-c", script, cwd=here).splitlines()
    assert ["Cannot join" in line for line in said] == [True, False, False, True]
    assert "HOST:PORT" in said[1] and not (here / "runs").exists()


def test_without_ray_only_workers_are_refused(here, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(tutelage.InputError, match=r'pip install "\.\[ray\]"'):
        tutelage.train({"workers": 2}, env="CartPole-v1")


def test_only_imported_modules_of_the_working_folder_travel(here, monkeypatch):
    (here / "rig" / ".git").mkdir(parents=True)
    for name in ("rig/__init__.py", "rig/arm.xml", "rig/.git/config", "gains.py", "diary.py"):
        (here / name).write_text("ONE = 1")
    assert registry.import_path("rig:ONE") == registry.import_path("gains:ONE")
    sent = [name for _, name in job.Code.gather(travels=True).files]
    assert sent == ["gains.py", "rig/__init__.py", "rig/arm.xml"]
    assert job.Code.gather(travels=False).files == {}
    monkeypatch.setattr(job, "MAX_BYTES", 10)
    with pytest.raises(tutelage.InputError, match="Install them on every machine"):
        job.Code.gather(travels=True)
    with pytest.raises(tutelage.InputError, match="The lock cannot be sent"):
        job.PackedJob.of(threading.Lock(), "The lock", travels=False)
