"""A thread of Arrow that drops a Python object while Python shuts down aborts the process."""

import gc
import sys

import pyarrow.csv

from tutelage.data.formats.tables.files import delimited
from tutelage.data.formats.tables.files.text import Text


def test_the_csv_parser_is_lent_no_python_object(monkeypatch):
    data, held, read_csv = b"obs,action\n" + b"0.5,1\n" * 80, [], pyarrow.csv.read_csv

    def holding_on(source, *options):
        held.append(source)
        return read_csv(source, *options)

    monkeypatch.setattr(pyarrow.csv, "read_csv", holding_on)
    before = sys.getrefcount(data)
    assert list(delimited.read_sheet(Text("log.csv", data, None), {}, None).headers) == [
        "obs",
        "action",
    ]
    gc.collect()
    after = sys.getrefcount(data)
    assert held and after == before
