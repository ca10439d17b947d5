"""Where a LeRobot dataset keeps its frames and videos, in each version of its layout."""

import math
import re
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec

from tutelage.core.errors import InputError
from tutelage.data.formats.common import heads
from tutelage.data.formats.common.json_records import as_text
from tutelage.data.formats.common.partial_reads import damaged

MAX_INFO_CHARACTERS = 2**24

_INFOS = ("meta/info.json", "meta_data/info.json")
_FRAME_FOLDERS = ("data", "train")
_FOLDERS = (*_FRAME_FOLDERS, "meta", "meta_data", "videos", "images")
_LEROBOT_WORD = re.compile(rb'"(fps|codebase_version)"')
_PLACEHOLDER = re.compile(r"\{(\w+)(?::0(\d)d)?\}")


class Feature(msgspec.Struct):
    dtype: str = ""
    names: Any = None
    info: Any = None
    video_info: Any = None

    @property
    def is_depth(self) -> bool:
        stated = (each for each in (self.info, self.video_info) if isinstance(each, dict))
        return any(each.get("video.is_depth_map") or each.get("is_depth_map") for each in stated)

    @property
    def columns(self) -> list[str]:
        """The names of its numbers, which may stand in a further list or under a word."""
        names = self.names
        if isinstance(names, dict) and all(type(place) is int for place in names.values()):
            return sorted(names, key=names.__getitem__)
        parts = list(names.values()) if isinstance(names, dict) else names
        listed = (
            [part if isinstance(part, list) else [part] for part in parts]
            if isinstance(parts, list)
            else []
        )
        found = [name for part in listed for name in part]
        return found if all(isinstance(name, str) for name in found) else []


class Info(msgspec.Struct):
    fps: float
    codebase_version: str = "v1"
    total_episodes: int = 0
    chunks_size: int = 1000
    video_path: str | None = None
    features: dict[str, Feature] = {}


def root_of(file: Path) -> Path | None:
    """The folder of the dataset to which a file belongs."""
    # Links stay as they are: in Hugging Face's cache, each file is a link to a nameless blob.
    whole = _absolute(file)
    roots = [folder.parent for folder in whole.parents[:4] if folder.name in _FOLDERS]
    if file.stem.upper() in ("README", "LICENSE"):
        roots.append(whole.parent)
    root = next((root for root in roots if _info_file(root)), None)
    if (
        root is None
        or file.is_absolute()
        or root == Path.cwd()
        or not root.is_relative_to(Path.cwd())
    ):
        return root
    return root.relative_to(Path.cwd())


def holds_frames(file: Path, root: Path) -> bool:
    folder = _absolute(file).parts[len(root.absolute().parts)]
    is_table = file.suffix in (".parquet", ".arrow") and not file.name.startswith("cache-")
    return is_table and folder in _FRAME_FOLDERS


def _absolute(file: Path) -> Path:
    """Resolved as far as its last `..` and no further."""
    parts = (whole := file.absolute()).parts
    if ".." not in parts:
        return whole
    after = len(parts) - parts[::-1].index("..")
    return Path(*parts[:after]).resolve().joinpath(*parts[after:])


def _info_file(root: Path) -> Path | None:
    for file in (root / name for name in _INFOS):
        if file.is_file() and _LEROBOT_WORD.search(heads.of(file, 2**16).replace(b"\0", b"")):
            return file
    return None


class Layout:
    """A dataset's folder with its description."""

    def __init__(self, root: Path) -> None:
        self.root = root
        file = _info_file(root) or root / _INFOS[0]
        try:
            with file.open("rb") as stream, as_text(stream) as text:
                self.info = msgspec.json.decode(text.read(MAX_INFO_CHARACTERS), type=Info)
            if not 0 < self.info.fps < 1e6 or self.info.chunks_size < 1:
                raise ValueError("fps and chunks_size must be positive")
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise damaged(file, error) from None
        if not re.match(r"v?[123](\.|$)", self.info.codebase_version):
            raise InputError(
                f"{file} has the LeRobot version {self.info.codebase_version!r}, and Tutelage "
                "reads v1 to v3. Upgrade Tutelage."
            )

    def inside(self, name: object) -> Path:
        """A file that the dataset names, which must lie in its folder."""
        path = PureWindowsPath(name if isinstance(name, str) else "")  # Splits at either slash.
        if not path.parts or path.anchor or ".." in path.parts or "\0" in str(path):
            raise InputError(
                f"{self.root} names the file {name!r}, which is not within that folder and is not "
                "opened. Leave the cameras out with --set data.options.cameras=[]."
            )
        return self.root.joinpath(*path.parts)

    def video(self, camera: str, episode: int) -> tuple[Path, float, float]:
        """The video of an episode, and the seconds at which the episode starts and ends in it."""
        fields: dict[str, Any] = {
            "video_key": camera,
            "episode_index": episode,
            "episode_chunk": episode // self.info.chunks_size,
        }
        listed = self._episodes.get(episode, {})
        stem = f"videos/{camera}/"
        fields = {k.removeprefix(stem): v for k, v in listed.items() if k.startswith(stem)} | fields
        name = _PLACEHOLDER.sub(
            lambda found: str(fields.get(found[1], found[0])).zfill(int(found[2] or 0)),
            self.info.video_path or "videos/{video_key}",
        )
        start, end = fields.get("from_timestamp"), fields.get("to_timestamp")
        return (
            self.inside(name),
            start if isinstance(start, int | float) else 0.0,
            end if isinstance(end, int | float) else math.inf,
        )

    @cached_property
    def _episodes(self) -> dict[Any, dict[str, Any]]:
        """From v3 on, episodes share videos, and a table says where each one is."""
        from tutelage.data.formats.arrow import files as arrow_files

        rows = []
        for file in sorted(self.root.glob("meta/episodes/*/*.parquet")):
            names = [n for n in arrow_files.read_schema(file).names if n.startswith("videos/")]
            rows += arrow_files.read_table(file, {"episode_index", *names}).to_pylist()
        return {row["episode_index"]: row for row in rows if type(row.get("episode_index")) is int}
