"""Tables as loggers write them: with pictures, units, names, and no header."""

import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import tutelage
from tutelage import Dataset, Episode, InputError
from tutelage.data.formats.tables import csv_writer

SIDES = ("center", "left", "right")


@pytest.fixture
def read(here):
    (here / "log/IMG").mkdir(parents=True)
    for step in range(3):
        for number, side in enumerate(SIDES):
            picture = Image.fromarray(np.full((4, 6, 3), 10 * step + number, np.uint8))
            picture.save(here / f"log/IMG/{side}_{step}.png")

    def call(text, **options):
        (here / "log/a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tutelage.read("log/a.csv", **options)

    return call


def drive(folder):
    rows = ([*(f"{folder}{side}_{n}.png" for side in SIDES), f"0.{n}, 1, 0, 9.5"] for n in range(3))
    return "".join(", ".join(row) + "\n" for row in rows)


@pytest.mark.parametrize("header", ["", "center,left,right,steering,throttle,brake,speed\n"])
@pytest.mark.parametrize(
    "folder", ["IMG/", "/home/jo/sim/IMG/", "C:\\Users\\Jo Doe\\My own self driving car\\IMG\\", ""]
)
def test_a_driving_log_opens_wherever_it_was_recorded(read, header, folder):
    data = read(header + drive(folder))
    assert (data[0].observations.shape, data[0].observations.dtype) == ((3, 4, 6, 3), np.uint8)
    assert data[0].observations[:, 0, 0, 0].tolist() == [0, 10, 20]
    assert data[0].actions.tolist() == [[0, 1, 0], [0.1, 1, 0], [0.2, 1, 0]]
    assert data.columns == {"actions": ("steering", "throttle", "brake")}
    assert "driving log" in data.warnings[-1]


def test_several_cameras_and_numbers_make_a_dict(read):
    data = read(drive("IMG/"), observations=[0, "left", 6], actions=3)
    seen = data[0].observations
    assert (seen["center"][2].max(), seen["left"][2].max()) == (20, 21)
    assert seen["vector"].tolist() == [[9.5]] * 3
    assert data.columns == {"observations['vector']": ("speed",), "actions": ("steering",)}


def test_a_donkey_car_log(read):
    data = read("cam/image_array,user/angle,user/throttle,user/mode\nleft_1.png,0.5,0.25,user\n")
    assert (data[0].observations.max(), data[0].actions.tolist()) == (11, [[0.5, 0.25]])


@pytest.mark.parametrize("path", ["../out.png", "{}/out.png", "link.png", "IMG/gone.png", "\0.png"])
def test_no_picture_is_read_from_outside_the_folder(read, here, path):
    (here / "out.png").write_bytes((here / "log/IMG/left_0.png").read_bytes())
    (here / "log/link.png").symlink_to(here / "out.png")
    text = f"obs,action\nIMG/left_0.png,0\n{path.format(here)},1\n"
    with pytest.raises(InputError, match=r"line 3, column 'obs': the image .* is not found"):
        read(text)
    assert read(text, partial=True).steps == 1


def test_pictures_that_cannot_be_used_are_named(read, here, monkeypatch):
    Image.new("RGB", (2, 2)).save(here / "log/small.png")
    with pytest.raises(InputError, match=r"line 3.*small.png.*its shape is"):
        read("obs,action\nIMG/left_0.png,0\nsmall.png,1\n")
    with pytest.raises(InputError, match="would both be"):
        read("obs,action\none/IMG/left_0.png,0\ntwo/IMG/left_0.png,1\n")
    with pytest.raises(InputError, match=r"images.*no folder"):
        tutelage.read(pd.DataFrame({"obs": ["log/small.png"], "action": [0]}))
    monkeypatch.setattr("tutelage.data.limits.MAX_UNPACKED_BYTES", 200)
    with pytest.raises(InputError, match="216 bytes, more than the limit"):
        read(drive("IMG/"))


@pytest.mark.parametrize(
    "text", ["1.5,2,0\n3,4,1\n", "1,5;2;0\n3;4;1\n", "0,1,2\n1.5,2,0\n3,4,1", "1.5 2 a\n3 4 b\n"]
)
def test_a_table_with_no_header_has_numbered_columns(read, cli, text):
    with pytest.raises(InputError, match="no header") as refusal:
        read(text)
    assert cli("inspect", "log/a.csv", *shlex.split(str(refusal.value).splitlines()[1])).status == 0
    (episode,) = read(text, observations=[0, 1], actions=2)
    assert (episode.observations.tolist(), episode.actions.tolist()) == ([[1.5, 2], [3, 4]], [0, 1])


@pytest.mark.parametrize("units", ["s,m/s,°C,-", "[s],[m/s],[1],", ",(1/s),%,"])
def test_a_row_of_units_is_left_out(read, units):
    text = f"time,obs_0,obs_1,action\n{units}\n0,1.5,2,0\n1,3,4,1\n"
    data = read(text)
    pd.read_csv("log/a.csv").to_excel("a.xlsx")
    for each in (data, tutelage.read("a.xlsx")):
        assert each[0].observations.tolist() == [[1.5, 2], [3, 4]]
        assert "taken for units" in each.warnings[0]
    with pytest.raises(InputError, match="line 2, column 'obs_0': 'oops'"):
        read(text.replace(units, "0,oops,1,1"))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *(("Temp °C", "cp1252"), ("°C", "cp1252"), ("Größe", "cp1252"), ("arrêt", "cp1252")),
        *(("Скорость", "cp1251"), ("停止します", "cp932"), ("速度", "gb18030")),
    ],
)
def test_another_encoding_is_guessed_and_said(read, name, encoding):
    data = read(f"{name},action,done\n1.5,0,1\n".encode(encoding), observations=name)
    assert data.columns == {"observations": (name,)}
    assert f"guessed to be {encoding}" in data.warnings[0]


@pytest.mark.parametrize(
    "header",
    ["obs_speed,obs_gap", "observation.speed,observation.gap", "state[speed],state[gap]", ""],
)
def test_columns_have_one_name_however_it_is_spelt(read, header):
    options = {} if header else {"observations": "speed*,gap"}
    data = read(f"{header or 'speed (m/s),gap'},action\n1,2,0\n", **options)
    assert data.columns == {"observations": ("speed", "gap")}


def test_numbers_are_no_names_and_lists_have_one_for_each_item(read):
    assert read("obs_0,obs_1,action_0\n1,2,0\n").columns == {}
    data = read('obs_at,obs_v,action\n"[1, 2]",3,0\n')
    assert data.columns == {"observations": ("at_0", "at_1", "v")}


@pytest.mark.parametrize(
    "names",
    [("speed", "gap"), ("j2", "j1"), ("x+", "x-"), ("p", "next"), ("v (m/s)", "a;=1"), ("é", "E")],
)
@pytest.mark.parametrize("actions", [[1], [[1]], [[1.0]], [[0.5]]])
def test_names_survive_csv_and_are_matched_between_files(here, names, actions):
    for file, order in (("a.csv", slice(None)), ("b.csv", slice(None, None, -1))):
        columns = {"observations": names[order], "actions": ("pedal",)}
        episode = Episode([[1.5, 2.5][order]], actions, truncated=True)
        csv_writer.write(Dataset([episode], columns=columns), here / file)
        back = tutelage.read(file)
        assert (back.columns, back.warnings) == (columns, ())
        np.testing.assert_array_equal(back[0].actions, episode.actions, strict=True)
    for both in (tutelage.read(here), tutelage.read(["a.csv", "b.csv"])):
        assert [e.observations.tolist() for e in both] == [[[1.5, 2.5]]] * 2


@pytest.mark.parametrize(
    ("text", "cause"), [("3.5,1\n4.5,0\n", "has no header"), ("\0" * 64, "is damaged")]
)
def test_a_file_that_lost_its_header_is_not_left_out_unasked(here, text, cause):
    (here / "a.csv").write_text("obs,action\n1.5,0\n")
    (here / "b.csv").write_text(text)
    with pytest.raises(InputError, match=f"(?s)b.csv {cause}.*partial=true"):
        tutelage.read("?.csv")
    assert any("b.csv" in each for each in tutelage.read("?.csv", partial=True).warnings)
