"""The manual's page of formats describes every format, and every option of a reader."""

import importlib
from pathlib import Path

import pytest

from tutelage.data import ray_data
from tutelage.data.formats.detect import FORMATS
from tutelage.data.formats.options import MEANINGS


@pytest.fixture
def page(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "docs")
    return importlib.import_module("generator.formats_page")


def test_every_option_has_a_sentence_and_every_sentence_an_option(page):
    assert set(MEANINGS) == {*page.options_by_format(), *ray_data.OPTIONS}
    assert [name for name, text in MEANINGS.items() if not text[:1].isupper()] == []
    assert [name for name, text in MEANINGS.items() if not text.endswith(".")] == []


def test_every_format_is_on_the_page(page):
    assert page.OVERVIEW.keys() == FORMATS.keys()
