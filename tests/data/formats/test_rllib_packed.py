import base64
import collections
import io
import json
import pickle
import struct
import tracemalloc

import lz4.frame
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pickles import WritesMarker

from tutelage.core.errors import InputError
from tutelage.data import limits
from tutelage.data.formats import detect
from tutelage.data.formats.rllib.packed import Unpacker

GRID = np.arange(6, dtype=np.float32).reshape(2, 3)


def pack_bytes(data):
    return base64.b64encode(lz4.frame.compress(data)).decode()


def pack(value, protocol=5):
    return pack_bytes(pickle.dumps(value, protocol))


def unpack(text):
    return Unpacker().unpack(text, "obs")


def old_arrow(array):
    """The retired serialiser's layout: counts, a stream, padding and the tensor."""
    sink = io.BytesIO()
    sink.write(struct.pack("<4i", 0, 1, 0, 0))
    batch = pa.record_batch({"tensor": [0]})
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write(batch)
    sink.write(bytes(-sink.tell() % 64))
    tensor = pa.BufferOutputStream()
    pa.ipc.write_tensor(pa.Tensor.from_numpy(array), tensor)
    return sink.getvalue() + tensor.getvalue().to_pybytes()


def read_line(folder, **columns):
    file = folder / "packed.json"
    file.write_text(json.dumps({"type": "SampleBatch", **columns}))
    return detect.Files(detect.find_files(file), {}).read()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize(
    "array",
    [
        GRID,
        np.asfortranarray(GRID),
        GRID[:, ::2],
        GRID.astype(">f8"),
        GRID.astype(np.float16),
        np.array([True, False]),
        np.array([2**64 - 1], np.uint64),
        np.arange(3 * 20 * 20).astype(np.uint8).reshape(3, 20, 20),
        np.float32(1.5),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_arrays_keep_their_values_and_type(array, protocol):
    unpacked = unpack(pack(array, protocol))
    assert unpacked.tolist() == array.tolist()
    assert unpacked.dtype == array.dtype.newbyteorder("=")


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_dicts_and_tuples_of_arrays_keep_their_structure(protocol):
    value = collections.OrderedDict(position=GRID, parts=(np.array([1, 2]), {"a": GRID + 1}))
    unpacked = unpack(pack(value, protocol))
    assert unpacked["position"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert unpacked["parts"][0].tolist() == [1, 2]
    assert unpacked["parts"][1]["a"].tolist() == [[1, 2, 3], [4, 5, 6]]


def test_pickles_of_equal_length_are_not_confused():
    unpacker = Unpacker()
    for array in [GRID, GRID, GRID + 1, GRID.reshape(3, 2), GRID.astype(np.int32), GRID]:
        unpacked = unpacker.unpack(pack(array), "obs")
        assert (unpacked.tolist(), unpacked.dtype) == (array.tolist(), array.dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.uint8])
def test_the_retired_arrow_serialiser_is_read(dtype):
    unpacked = unpack(pack_bytes(old_arrow(GRID.astype(dtype))))
    assert (unpacked.tolist(), unpacked.dtype) == ([[0, 1, 2], [3, 4, 5]], dtype)


def test_any_column_may_be_packed(tmp_path):
    ids = np.array([2**63 + 1, 2**63 + 2], np.uint64)
    columns = {"obs": GRID, "actions": np.array([1, 0], np.int32), "eps_id": ids}
    dataset = read_line(tmp_path, **{name: pack(array) for name, array in columns.items()})
    assert [episode.observations.tolist() for episode in dataset] == [[[0, 1, 2]], [[3, 4, 5]]]
    assert dataset[0].actions.dtype == np.int32


def test_one_step_lines_pack_an_observation_without_a_time_axis(tmp_path):
    lines = [json.dumps({"obs": pack(row), "actions": 1, "eps_id": "3fa2"}) for row in GRID]
    (tmp_path / "rows.json").write_text("\n".join(lines))
    (episode,) = detect.Files(detect.find_files(tmp_path), {}).read()
    assert episode.observations.tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_pickle_that_would_run_code_is_refused(tmp_path, protocol):
    marker = tmp_path / "marker"
    with pytest.raises(
        InputError, match=r"packed.json, line 1: obs is a pickle that names '.*open"
    ):
        read_line(tmp_path, obs=pack(WritesMarker(marker), protocol), actions=[0])
    assert not marker.exists()


def test_unused_columns_are_never_unpacked(tmp_path):
    marker = tmp_path / "marker"
    dataset = read_line(tmp_path, obs=pack(GRID), actions=[0, 1], infos=pack(WritesMarker(marker)))
    assert dataset.steps == 2
    assert not marker.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.5", "obs is the text '1.5'"),
        (pack(GRID)[:-20], "damaged"),
        (pack_bytes(pickle.dumps(GRID, 5)[:-9]), "damaged"),
        (pack_bytes(b"something else"), "neither a pickle nor an Arrow tensor"),
        (pack(np.array([{}, {}])), "holds values of the type 'O8'"),
        (pack(np.array(["a"])), "holds values of the type 'U1'"),
        (pack("words"), "holds no array"),
        (pack({1: GRID}), "keys are not text"),
        (pack(np.zeros((2**30, 0))), "hold no numbers"),
        (
            pack_bytes(pickle.dumps(GRID, 5).replace(b"K\x02K\x03", b"K\x09K\x03")),
            "24 bytes do not",
        ),
    ],
    ids=lambda value: value[:25],
)
def test_what_is_no_array_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        unpack(text)


def doubling(times):
    value = GRID
    for _ in range(times):
        value = (value,) * 8
    return value


def claims_a_gigabyte():
    start = lz4.frame.LZ4FrameCompressor().begin(source_size=2**30)
    return base64.b64encode(start + bytes(4)).decode()


@pytest.mark.parametrize(
    "text",
    [
        pack_bytes(b"\x80\x05\x96" + struct.pack("<Q", 2**30) + b"."),
        pack_bytes(b"\x80\x05Nr" + struct.pack("<I", 2**27) + b"."),
        pack_bytes(b"\x80\x05" + b"N\x85" * 200_000 + b"."),
        pack(doubling(15)),
        claims_a_gigabyte(),
    ],
    ids=["long bytes", "far memo", "many opcodes", "repeated parts", "large frame"],
)
def test_sizes_that_a_column_only_claims_are_not_allocated(text):
    tracemalloc.start()
    try:
        with pytest.raises(InputError):
            unpack(text)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def test_a_column_and_a_file_each_have_a_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 10_000)
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 15_000)
    with pytest.raises(InputError, match="limit of 10,000 bytes"):
        unpack(pack(np.zeros(2000)))
    unpacker = Unpacker()
    assert len(unpacker.unpack(pack(np.zeros(1000)), "obs")) == 1000
    with pytest.raises(InputError, match="limit of 15,000 unpacked"):
        unpacker.unpack(pack(np.zeros(1000)), "obs")


@settings(max_examples=400)
@given(
    st.sampled_from([*(pickle.dumps(GRID, protocol) for protocol in (2, 4, 5)), old_arrow(GRID)]),
    st.lists(st.tuples(st.integers(0, 1000), st.integers(0, 255)), min_size=1, max_size=3),
)
def test_a_damaged_column_gives_numbers_or_an_input_error(data, changes):
    damaged = bytearray(data)
    for position, byte in changes:
        damaged[position % len(data)] = byte
    try:
        assert unpack(pack_bytes(damaged)).dtype.kind in "biuf"
    except InputError as error:
        assert str(error).startswith("obs ")
