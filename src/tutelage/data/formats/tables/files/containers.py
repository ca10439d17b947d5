"""Telling a workbook from a zip of tables."""

from pathlib import Path

from tutelage.core.errors import InputError
from tutelage.data.formats.common import archives


def is_workbook(path: Path, head: bytes) -> bool:
    if not head.startswith(archives.ZIP_MAGIC):
        return False
    return path.suffix.lower() == ".xlsx" or "xl/workbook.xml" in zip_names(path, head)


def zip_names(path: Path, head: bytes) -> list[str]:
    try:
        with archives.open_zip(path) as archive:
            return archive.namelist()
    except InputError:
        return [archives.first_zip_name(head)]
