"""Nothing in a folder, or behind a link, is left out unasked."""

import os
from pathlib import Path

import numpy as np
import pytest

from tutelage import InputError, read
from tutelage.data.formats import detect

pytestmark = pytest.mark.usefixtures("here")

POINTER = b"version https://git-lfs.github.com/spec/v1\nsize 900\n"
TABLE = "episode,obs,action\n0,0.5,0\n0,1.5,1\n0,2.5,0\n"


def record(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, observations=[0.5, 1.5, 2.5], actions=[0, 1, 0], terminals=[0, 0, 1])


@pytest.fixture(autouse=True)
def sound(here):
    record("d/day1.npz")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("day2.npz", b"", "is empty"),
        ("other.csv", b"\n", "is empty"),
        ("other.hdf5", bytes(600), "starts with zeros"),
        ("other.csv", bytes(600), "starts with zeros"),
        ("other.json", POINTER, "LFS pointer"),
        ("other.json", b'{"ty', "cut off"),
        ("other.parquet", b"PA", "cut off"),
        ("day2.npz", b"PK\3\4" + b"\1" * 40, "cut off"),
    ],
)
def test_a_damaged_recording_is_refused_or_counted(name, content, cause):
    Path("d", name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.* {cause}"):
        read("d")
    dataset = read("d", partial=True)
    assert (dataset.steps, [name in warning for warning in dataset.warnings]) == (3, [True])
    pieces = detect.Files(detect.find_files("d"), {"partial": True}).pieces()
    assert sum(piece.read().steps for piece in pieces) == 3


def test_a_table_that_is_cut_in_its_header_is_no_stray():
    Path("d/log1.csv").write_text(TABLE)
    Path("d/log2.csv").write_text(TABLE[:4])
    with pytest.raises(InputError, match=r"log2.csv"):
        read("d")


def test_what_never_was_a_recording_is_no_damage():
    others = {"README.md": b"", "plot.png": POINTER, "params.json": b'{"lr": 1}', "_SUCCESS": b""}
    for name, content in others.items():
        Path("d", name).write_bytes(content)
    np.savez("d/evaluations.npz", results=[1.0])
    dataset = read("d")
    assert (dataset.steps, len(dataset.warnings)) == (3, 2)


@pytest.mark.parametrize("pattern", ["d", "d/**/*.npz"])
def test_links_are_followed_and_each_file_is_read_once(pattern):
    record("elsewhere/day2.npz")
    record("single.npz")
    links = {"more": "../elsewhere", "again": "../elsewhere", "latest.npz": "day1.npz"}
    for name, target in (links | {"day3.npz": "../single.npz"}).items():
        Path("d", name).symlink_to(target)
    assert (len(read(pattern)), read(pattern).warnings) == (3, ())


def test_a_link_back_into_the_folder_adds_nothing():
    Path("d/itself").symlink_to(".")
    assert len(read("d")) == 1


@pytest.mark.parametrize(
    ("target", "cause"), [("gone", "does not exist"), ("link", "in a circle"), ("..", "lies in")]
)
def test_a_link_that_leads_nowhere_is_refused(target, cause):
    Path("d/link").symlink_to(target)
    with pytest.raises(InputError, match=f"link is a link to .*{cause}.*partial=true"):
        read("d")
    assert read("d", partial=True).steps == 3


@pytest.mark.parametrize("pattern", ["d", "d/*/*.npz"])
def test_a_folder_that_cannot_be_entered_is_refused(monkeypatch, pattern):
    record("d/open/day2.npz")
    Path("d/closed").mkdir()
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "closed")
    with pytest.raises(InputError, match=r"Cannot read .*closed.*permissions"):
        read(pattern)
