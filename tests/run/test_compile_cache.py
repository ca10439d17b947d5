"""The folder of compiled programs."""

import os
import subprocess
import sys
import zlib

import filelock
import pyarrow
import pytest

from tutelage.store import compile_cache
from tutelage.store.compile_cache import MAX_BYTES, prepared

pytestmark = pytest.mark.skipif(os.name != "posix", reason="It is about owners and modes.")

WHOLE = zlib.compress(bytes(range(256)))

PROGRAM = """
import jax, jax.monitoring
from tutelage.store.device import use_compile_cache
use_compile_cache()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.monitoring.register_event_listener(lambda event, **_: print(event))
jax.jit(lambda x: x + 1)(1.0)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return prepared(MAX_BYTES)


def entries(folder):
    return sorted(path.name for path in folder.glob("*-cache"))


def is_hit(before="", **variables):
    command = [sys.executable, "-c", before + PROGRAM]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0 and "compilation cache" not in done.stderr
    return "cache_hits" in done.stdout


def test_jax_loads_what_it_wrote_and_a_torn_entry_costs_one_compilation(folder):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert not is_hit(full) and entries(folder) == []
    assert not is_hit()
    os.truncate(folder / entries(folder)[0], 100)
    assert [is_hit(), is_hit()] == [False, True]
    assert not is_hit(JAX_COMPILATION_CACHE_MAX_SIZE="10") and entries(folder) == []


@pytest.mark.parametrize("whole", [WHOLE, pyarrow.compress(bytes(range(256)), "zstd", True)])
def test_only_whole_entries_stay(folder, whole):
    contents = {"whole": whole, "cut": whole[:-3], "empty": b"", "zeros": bytes(len(whole))}
    for name, content in contents.items():
        (folder / f"{name}-cache").write_bytes(content)
    (folder / compile_cache.CHECKED).write_text('{"cut')
    assert entries(prepared(MAX_BYTES)) == ["whole-cache"]


def test_an_entry_is_unpacked_once_and_dropped_if_it_changes(folder, monkeypatch):
    for name in "ab":
        (folder / f"{name}-cache").write_bytes(WHOLE)
    prepared(MAX_BYTES)
    monkeypatch.delattr(compile_cache, "_is_whole")
    (folder / "b-cache").write_bytes(zlib.compress(b"another"))
    assert entries(prepared(MAX_BYTES)) == ["a-cache"]


def test_the_least_recently_used_go_first(folder):
    (folder / "gpu").mkdir()
    for name, read, written in [("a-cache", 9, 1), ("gpu/b", 2, 2), ("c-cache", 3, 3)]:
        (folder / name).write_bytes(WHOLE)
        os.utime(folder / name, (read, written))
    assert entries(prepared(2 * len(WHOLE))) == ["a-cache", "c-cache"]
    assert not (folder / "gpu" / "b").exists()


@pytest.mark.parametrize("level", [0, 1])
def test_nothing_is_kept_below_a_folder_that_others_can_change(folder, level):
    folder.parents[level].chmod(0o777)
    assert prepared(MAX_BYTES) is None


@pytest.mark.parametrize("how", ["open", "linked folder", "linked entry", "foreign"])
def test_what_others_could_have_planted_is_never_loaded(folder, tmp_path, how):
    planted, elsewhere = folder / "a-cache", tmp_path / "elsewhere"
    planted.write_bytes(WHOLE)
    (folder.parent / "b-cache").write_bytes(WHOLE)
    if how == "open":
        folder.chmod(0o777)
    elif how == "foreign":
        if os.getuid():
            pytest.skip("Only root can give a file away.")
        os.chown(planted, 12345, -1)
    else:
        link = folder if how == "linked folder" else planted
        link.symlink_to(link.rename(elsewhere))
    assert prepared(MAX_BYTES) == folder and folder.stat().st_mode & 0o777 == 0o700
    assert list(folder.parent.rglob("*-cache")) == [] == entries(folder)
    assert elsewhere.exists() == how.startswith("linked")


def test_a_process_that_hangs_while_tidying_holds_no_other_up(folder, monkeypatch):
    monkeypatch.setattr(compile_cache, "LOCK_SECONDS", 0)
    with filelock.FileLock(folder.with_name(compile_cache.LOCK)):
        assert prepared(MAX_BYTES) is None
    assert prepared(MAX_BYTES) == folder
