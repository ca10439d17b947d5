"""The first bytes of a file, by which its kind is told."""

from pathlib import Path

PARQUET = b"PAR1"
ARROW_STREAM = b"\xff\xff\xff\xff"
LFS_POINTER = b"version https://git-lfs"


def of(file: Path, size: int = 4096) -> bytes:
    with file.open("rb") as opened:
        return opened.read(size)


def lfs_advice(file: Path) -> str:
    return f"{file} is a Git LFS pointer, not the data. Run `git lfs pull` in its repository."
