import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tutelage.core.errors import InputError
from tutelage.data import limits
from tutelage.data.formats.arrow import files as arrow_files

ROW = "row {}".format


@pytest.fixture(params=["parquet", "file", "stream"])
def save(request, tmp_path):
    def save(table):
        file = tmp_path / "my runs é [1]"
        with file.open("wb") as sink:
            if request.param == "parquet":
                pq.write_table(table, sink, compression="zstd", row_group_size=5000)
            else:
                new = pa.ipc.new_file if request.param == "file" else pa.ipc.new_stream
                options = pa.ipc.IpcWriteOptions(compression="zstd")
                with new(sink, table.schema, options=options) as writer:
                    writer.write_table(table, max_chunksize=5000)
        return file

    return save


def test_lists_structs_and_tensors_become_arrays(save):
    cube = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
    table = pa.table(
        {
            "nested": cube.tolist(),
            "large": pa.array(cube[:, 0].tolist(), pa.large_list(pa.float32())),
            "fixed": pa.array(cube[:, 0].tolist(), pa.list_(pa.float32(), 3)),
            "struct": [{"flag": n > 1, "pair": [n, -n]} for n in range(4)],
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(cube),
        }
    )
    file = save(table)
    assert arrow_files.read_schema(file).names == table.column_names
    read = arrow_files.read_table(file).slice(1)
    found = {name: arrow_files.column(read, name, ROW) for name in read.column_names}
    np.testing.assert_equal(
        found,
        {
            "nested": cube[1:],
            "large": cube[1:, 0],
            "fixed": cube[1:, 0],
            "struct": {"flag": [False, True, True], "pair": [[1, -1], [2, -2], [3, -3]]},
            "tensor": cube[1:],
        },
    )
    assert not found["fixed"].flags.owndata
    assert arrow_files.read_table(file, ["fixed", "absent"]).column_names == ["fixed"]


def test_rows_of_any_length_are_split():
    table = pa.table({"obs": [[[0, 1]], [[2, 3], [4, 5]], [], [[6, 7]]]}).slice(1)
    rows = arrow_files.ragged_column(table, "obs", ROW)
    assert [row.tolist() for row in rows] == [[[2, 3], [4, 5]], [], [[6, 7]]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[1], [2], [3, 4]], "row 2: x has a list of 2 values, but one of 1 in row 0"),
        ([[1, 2], [3, None]], "row 1: x lacks a value"),
        ([{"a": 1}, None], "row 1: x lacks a value"),
        (["a", "b"], "x holds string"),
    ],
)
def test_a_bad_cell_is_named(cells, message):
    with pytest.raises(InputError, match=message):
        arrow_files.column(pa.table({"x": cells}), "x", ROW)


def test_a_registered_extension_type_never_sees_the_files_metadata(save):
    calls = []

    class Tensor(pa.ExtensionType):
        def __init__(self):
            super().__init__(pa.large_list(pa.int64()), "tests.arrow_tensor_v2")

        def __arrow_ext_serialize__(self):
            return pickle.dumps((2, 1))

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, serialized):
            calls.append(serialized)
            return cls()

    kind = Tensor()
    cells = pa.ExtensionArray.from_storage(kind, pa.array([[1, 2]], kind.storage_type))
    file = save(pa.table({"obs": pa.StructArray.from_arrays([cells], ["inner"])}))
    pa.register_extension_type(kind)
    try:
        calls.clear()
        arrow_files.read_schema(file)
        found = arrow_files.column(arrow_files.read_table(file), "obs", ROW)
    finally:
        pa.unregister_extension_type(kind.extension_name)
    assert not calls
    assert found["inner"].tolist() == [[[1], [2]]]


@pytest.mark.parametrize("cells", [[0.0] * 20_000, [{"text": b"x" * 1000}] * 200])
def test_a_small_file_that_unpacks_past_the_limit_is_refused(save, monkeypatch, cells):
    file = save(pa.table({"x": cells}))
    assert file.stat().st_size < 10_000
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100_000)
    with pytest.raises(InputError, match="more than the limit"):
        arrow_files.read_table(file)
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 210_000)
    assert len(arrow_files.read_table(file)) == len(cells)


@pytest.mark.parametrize("kept", [0, 3, 9, 100, -20])
def test_a_cut_file_is_named(save, kept):
    file = save(pa.table({"x": np.arange(1000)}))
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"é \[1\] is damaged or cut off"):
        arrow_files.read_table(file)
