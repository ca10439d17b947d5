import io
import json
import random
import struct

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from PIL import Image, PngImagePlugin

from tutelage.core import tree
from tutelage.core.errors import InputError
from tutelage.data import limits
from tutelage.data.formats import detect
from tutelage.data.formats.common import heads
from tutelage.data.formats.unity import images as unity_images
from tutelage.data.formats.unity import reader as unity_demo


def read(path, **options):
    return detect.Files(detect.find_files(path), options).read()


# Files are put together byte by byte, so that the reader's field numbers are checked too.


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def framed(content):
    return varint(len(content)) + content


def whole(field, number):
    return varint(field * 8) + varint(number)


def block(field, content):
    return varint(field * 8 + 2) + framed(content)


def ints(field, numbers):
    return block(field, b"".join(varint(int(number)) for number in numbers))


def floats(field, numbers):
    return block(field, np.array(numbers, "<f4").tobytes())


def png(pixels, **options):
    Image.fromarray(np.array(pixels, np.uint8)).save(saved := io.BytesIO(), "PNG", **options)
    return saved.getvalue()


def vector(values):
    return ints(1, np.shape(values)) + block(4, floats(1, values))


def camera(shape, *images, mapping=()):
    return ints(1, shape) + whole(2, 1) + block(3, b"".join(images)) + ints(5, mapping)


def outcome(reward=0.0, done=False, timed_out=False, forbidden=(), group=None):
    flags = whole(8, done) + whole(9, timed_out) + ints(11, forbidden)
    flags += b"" if group is None else varint(15 * 8 + 5) + struct.pack("<f", group)
    return varint(7 * 8 + 5) + struct.pack("<f", reward) + flags


def record(seen=0, choices=(0,), continuous=(), **fields):
    sensors = seen if isinstance(seen, list) else [vector([seen])]
    info = outcome(**fields) + b"".join(block(13, sensor) for sensor in sensors)
    return block(1, info) + block(2, floats(6, continuous) + ints(7, choices))


def behaviour(continuous=0, branches=(10,)):
    spec = whole(1, continuous) + whole(2, len(branches)) + ints(3, branches)
    return block(7, b"Agent?team=0") + block(9, spec)


def demo(records, acts=None, count=None, version=1):
    header = (
        whole(1, version) + block(2, b"Test") + whole(3, len(records) if count is None else count)
    )
    body = b"".join(map(framed, [acts or behaviour(), *records]))
    return framed(header).ljust(33, b"\0") + body + (header if count is None else b"")


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "play.demo").write_bytes(content)
        return read(tmp_path / "play.demo", **options)

    return load


@pytest.fixture
def see(load):
    """The first observation that one sensor gives."""
    return lambda sensor: load(demo([record([sensor])] * 2))[0].observations[0]


def pairs(episode):
    return list(zip(episode.observations[:-1, 0].tolist(), episode.actions.tolist(), strict=True))


PLAY = [record(0, [0]), record(1, [7], reward=0.5), record(2, [8], reward=2, done=True)]


# Real recordings

REAL = [
    "test.demo",
    "test_2018.demo",
    "Expert3DBall.demo",
    "ExpertBasic.demo",
    "ExpertBasic_2019-07.demo",
    "ExpertCrawlerDyn.demo",
    "ExpertGridWorld.demo",
    "ExpertPushBlock.demo",
    "ExpertPyramid.demo",
    "testdcvis.demo",
    "testdcvis_2019-07.demo",
    "testhybridvis.demo",
    "test_demo_dir",
]


@pytest.fixture
def expected(samples):
    entries = json.loads((samples / "expected.json").read_text(encoding="utf-8"))["files"]
    return {entry["file"]: entry for entry in entries}


def near(figure):
    return pytest.approx(figure, rel=1e-4, abs=1e-4)


def spread(values):
    return {"mean": np.mean(values), "min": np.min(values), "max": np.max(values)}


def test_unity_recordings_are_recognised_and_no_other_sample_is(samples, expected):
    files = detect.find_files(samples)
    claimed = [f for f in files if unity_demo.recognises(f, heads.of(f))]

    assert claimed == [file for file in files if file.suffix == ".demo"]
    listed = {name for name, entry in expected.items() if entry["format"] == "unity_demo"}
    assert listed == {f"unity_demo/{name}" for name in REAL}


@pytest.mark.parametrize("name", REAL)
def test_real_recordings_give_their_known_figures(samples, expected, name):
    facts = expected[f"unity_demo/{name}"]["facts"]
    dataset = read(detect.find_files(samples / "unity_demo" / name)[0])

    assert (dataset.format, dataset.action_units, dataset.warnings) == ("unity_demo", "env", ())
    assert (len(dataset), dataset.steps) == (facts["episodes"], facts["steps"])
    assert sum(e.terminated for e in dataset) == facts["done_records"] - facts["max_step_records"]
    assert all(e.terminated != e.truncated and e.has_final_observation for e in dataset)
    assert dataset.returns.sum() == near(facts["reward_sum"])
    assert spread(dataset.returns) == near(facts["return_all"])
    if finished := facts["finished_episodes"]:
        assert spread(dataset.returns[:finished]) == near(facts["return_finished"])
        assert spread([len(e) for e in dataset[:finished]]) == near(facts["length_finished"])

    actions = np.concatenate([np.column_stack(tree.leaves(e.actions)) for e in dataset])
    assert actions.shape[1] == facts["continuous_actions"] + len(facts["discrete_branches"])
    assert actions[0].tolist() == facts["first_action"]
    assert actions.sum(dtype=float) == near(facts["action_sum"])
    assert [actions.min(), actions.max()] == near([facts["action_min"], facts["action_max"]])
    assert tree.take(dataset[0].actions, 0) in dataset.action_space
    assert tree.take(dataset[0].observations, 0) in dataset.observation_space
    assert (dataset[0].action_masks is not None) == (facts["records_with_mask"] > 0)

    sensors = tree.leaves(tree.concatenate([e.observations for e in dataset]))
    for values, stated in zip(sensors, facts["observations"], strict=True):
        assert list(values.shape[1:]) == (stated["shape"] or [*stated["png_height_width"], 3])
        assert len(values) == facts["records"] - facts["lone_records"]
        assert values.dtype == (np.uint8 if stated["encoding"] == "png" else np.float32)
        if stated["encoding"] == "png":
            assert values[0].sum() == stated["first_png_byte_sum"]
        elif not facts["lone_records"]:
            assert values.sum(dtype=float) == near(stated["sum_all_records"])


def test_a_folder_joins_no_episodes_across_files(samples):
    dataset = read(samples / "unity_demo" / "test_demo_dir")

    assert [len(episode) for episode in dataset] == [24, 24, 24]
    assert dataset.returns.tolist() == near([2.4, 2.4, 2.4])


@pytest.mark.parametrize("name", ["test.demo", "Expert3DBall.demo"])
def test_each_action_explains_the_tilt_that_follows_it(samples, name):
    dataset = read(samples / "unity_demo" / name)
    tilts = np.concatenate([np.diff(e.observations[:-1, 0]) for e in dataset])
    pushes = np.concatenate([e.actions[:-1, 0] for e in dataset])

    assert np.corrcoef(tilts, pushes)[0, 1] > 0.99


def test_the_grid_world_expert_obeys_its_masks_only_when_rightly_aligned(samples):
    def broken(dataset):
        return sum((~e.action_masks[np.arange(len(e)), e.actions]).sum() for e in dataset)

    file = samples / "unity_demo" / "ExpertGridWorld.demo"
    assert read(file).observation_space == Box(0, 1, (64, 84, 3))
    assert broken(read(file)) == 0
    assert broken(read(file, alignment="same_record")) > 0


# Pairing records


def test_an_observation_is_paired_with_the_action_that_answered_it(load):
    (episode,) = load(demo(PLAY))

    assert pairs(episode) == [(0, 7), (1, 8)]
    assert episode.rewards.tolist() == [0.5, 2]
    assert episode.observations[-1].tolist() == [2]


def test_the_pairing_of_ml_agents_can_be_asked_for(load):
    (episode,) = load(demo(PLAY), alignment="same_record")
    assert (pairs(episode), episode.rewards.tolist()) == ([(0, 0), (1, 7)], [0.5, 2])


def test_an_empty_last_action_marks_actions_that_were_moved(load):
    moved = demo([record(0, [7]), record(1, [8]), record(2, [], done=True)])

    assert pairs(load(moved)[0]) == [(0, 7), (1, 8)]
    with pytest.raises(InputError, match=r"record 2 .* has no action.*'same_record'"):
        load(moved, alignment="next_record")


def test_a_mistyped_alignment_gets_the_near_name(load):
    with pytest.raises(InputError, match="Did you mean 'next_record'"):
        load(demo(PLAY), alignment="next-record")


def test_episodes_end_at_done_records_and_lone_records_are_dropped(load):
    timed_out = [record(3, [9], reward=100), record(4, [1], done=True, timed_out=True)]
    dataset = load(demo([*PLAY, record(9, done=True), *timed_out, record(5), record(6, [2])]))

    assert [pairs(e) for e in dataset] == [[(0, 7), (1, 8)], [(3, 1)], [(5, 2)]]
    assert [(e.terminated, e.truncated) for e in dataset] == [(1, 0), (0, 1), (0, 1)]
    assert dataset.returns.tolist() == [2.5, 0, 0]


def test_a_recording_without_a_step_is_refused_alone_and_noted_among_others(load, tmp_path):
    with pytest.raises(InputError, match="holds no steps"):
        load(demo([record()]))
    (tmp_path / "other.demo").write_bytes(demo(PLAY))
    assert read(tmp_path).warnings == (f"{tmp_path / 'play.demo'} holds no steps.",)


def test_the_reward_of_the_group_is_added(load):
    dataset = load(demo([record(0), record(1, reward=0.5, group=2), record(2, group=-1)]))
    assert dataset[0].rewards.tolist() == [2.5, -1]
    assert "group was added" in dataset.warnings[0]


# Actions and masks


def test_actions_beyond_one_are_not_given_bounds_that_would_clip_them(load):
    dataset = load(demo([record(0, [], [-2.5])] * 2, behaviour(1, [])))
    assert (dataset.action_space, dataset[0].actions[0]) == (Box(-np.inf, np.inf, (1,)), -2.5)
    assert "reach 2.5" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("names", "columns"), [([b"x", b"z"], {"actions": ("x", "z")}), ([b"", b"z"], {}), ([b"x"], {})]
)
def test_descriptions_name_the_actions(load, names, columns):
    acts = behaviour(2, []) + b"".join(block(5, name) for name in names)
    assert load(demo([record(0, [], [0, 1])] * 2, acts)).columns == columns


@pytest.mark.parametrize(
    ("continuous", "branches", "space", "action"),
    [
        ([0.5, -1], [], Box(-1, 1, (2,)), [0.5, -1]),
        ([], [3], Discrete(3), 2),
        ([], [3, 2], MultiDiscrete([3, 2]), [2, 1]),
        (
            [0.5],
            [3],
            Dict(continuous=Box(-1, 1, (1,)), discrete=Discrete(3)),
            {"continuous": [0.5], "discrete": 2},
        ),
        (
            [0.5],
            [3, 2],
            Dict(continuous=Box(-1, 1, (1,)), discrete=MultiDiscrete([3, 2])),
            {"continuous": [0.5], "discrete": [2, 1]},
        ),
    ],
)
def test_actions_take_the_form_of_their_space(load, continuous, branches, space, action):
    records = [record(0, [count - 1 for count in branches], continuous)] * 2
    dataset = load(demo(records, behaviour(len(continuous), branches)))

    assert dataset.action_space == space
    assert tree.apply(lambda leaf: leaf[0].tolist(), dataset[0].actions) == action
    assert tree.take(dataset[0].actions, 0) in space


def test_masks_say_what_is_allowed_at_their_own_observation(load):
    forbidden = [[1, 0, 0, 0, 1], [], [1], [0, 1, 1, 0, 0]]
    records = [record(0, [1, 0], forbidden=mask) for mask in forbidden]
    (episode,) = load(demo(records, behaviour(branches=[3, 2])))

    assert episode.action_masks.tolist() == [[0, 1, 1, 1, 0], [1] * 5, [1] * 5, [1, 0, 0, 1, 1]]
    assert load(demo(PLAY))[0].action_masks is None


def test_files_of_different_behaviours_are_not_mixed(load, tmp_path):
    load(demo(PLAY))
    (tmp_path / "wider.demo").write_bytes(demo(PLAY, behaviour(branches=[12])))
    with pytest.raises(InputError, match=r"wider\.demo .*Discrete\(12\).*play\.demo .*\(10\)"):
        read(tmp_path)


# Sensors


def test_several_sensors_make_a_tuple_in_the_order_of_the_file(load):
    grey, bright = np.full((16, 16, 1), 0.5), np.full((16, 16, 1), 2.0)
    dataset = load(demo([record([vector([3, 4]), vector([]), vector(grey), vector(bright)])] * 2))

    free = [Box(-np.inf, np.inf, shape) for shape in [(2,), (0,), (16, 16, 1)]]
    assert dataset.observation_space == Tuple([*free[:2], Box(0, 1, (16, 16, 1)), free[2]])
    assert dataset[0].observations[0].tolist() == [[3, 4], [3, 4]]
    assert dataset[0].observations[1].shape == (2, 0)


@pytest.mark.parametrize(("shape", "lit"), [((36, 48, 3), [5, 40, 1]), ((3, 36, 48), [1, 5, 40])])
def test_a_lit_pixel_keeps_its_place_in_the_stated_shape(load, shape, lit):
    pixels = np.zeros((36, 48, 3))
    pixels[5, 40, 1] = 255
    dataset = load(demo([record([camera(shape, png(pixels))])] * 2))
    image = dataset[0].observations[0]

    assert dataset.observation_space == Box(0, 255, shape, np.uint8)
    assert (image.dtype, np.argwhere(image).tolist(), image.max()) == (np.uint8, [lit], 255)


def test_channels_that_nothing_places_are_guessed_aloud_and_can_be_stated(load):
    content = demo([record([vector(np.zeros((9, 4, 5)))])] * 2)
    assert load(content).observation_space.shape == (9, 4, 5)
    assert load(content).warnings[0].endswith("--set data.options.channels=first.")
    stated = load(content, channels="first")
    assert (stated.observation_space.shape, stated.warnings) == ((9, 1, 4, 5), ())


FIRST, SECOND = png([[[10, 20, 62]] * 2]), png([[[70, 80, 90]] * 2])


@pytest.mark.parametrize(
    ("mapping", "pixel"),
    [
        ([], [10, 20, 62, 70, 80, 90]),
        ([], [10, 20, 62, 70]),
        ([], [31]),
        ([0, 0, 0, 1, 1, 1], [31, 80]),
        ([0, 1, -1, 2, 3, -1], [10, 20, 70, 80]),
    ],
)
def test_stacked_pngs_follow_their_channel_mapping(see, mapping, pixel):
    image = see(camera((1, 2, len(pixel)), FIRST, SECOND, mapping=mapping))
    assert image.reshape(1, 2, -1).tolist() == [[pixel, pixel]]


def test_the_letters_of_the_end_marker_do_not_end_a_png(see):
    (notes := PngImagePlugin.PngInfo()).add_text("Comment", "IEND")
    noted = png([[[1, 2, 3]] * 2], pnginfo=notes)

    assert noted.count(b"IEND") == 2
    assert see(camera((1, 2, 6), noted, SECOND)).ravel()[:6].tolist() == [1, 2, 3, 70, 80, 90]


def test_a_bare_record_gives_its_cameras_and_then_its_vector(load):
    acts = ints(3, [4]) + block(4, whole(1, 2) + whole(2, 1) + whole(3, True)) + block(7, b"Old")
    bare = [floats(1, [n, 9]) + block(2, FIRST) + floats(4, [n]) + outcome(n) for n in range(3)]
    (episode,) = load(demo(bare, acts))

    assert episode.observations[0][0].tolist() == [[[31], [31]]]
    assert episode.observations[1].tolist() == [[0, 9], [1, 9], [2, 9]]
    assert (episode.actions.tolist(), episode.rewards.tolist()) == ([1, 2], [1, 2])


@pytest.mark.parametrize(
    ("sensor", "message"),
    [
        (camera((5, 5, 3), FIRST), "a PNG of 1 × 2 does not fit the shape"),
        (camera((1, 2, 4), FIRST), "3 of its 4 channels"),
        (camera((1, 2, 2), FIRST, mapping=[0, 0, 5]), "channel mapping"),
        (camera((1, 2, 3), FIRST[:-20]), "cannot be decoded"),
        (camera((1, 2, 3)), "cannot be decoded"),
        (camera((40_000, 40_000, 3), FIRST), "more than 67,108,864 values"),
        (ints(1, [3]) + block(4, floats(1, [1])), r"shape \[3\] has 1 values"),
        (ints(1, [3]) + whole(2, 7), "unknown compression 7"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_sensor_is_refused(see, sensor, message):
    with pytest.raises(InputError, match=rf"play\.demo, record 0 \(byte 57\).*{message}"):
        see(sensor)


def test_unpacking_stops_at_each_limit(load, monkeypatch):
    content = demo([record([camera((1, 2, 3), FIRST, SECOND)])] * 9)

    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 50)
    with pytest.raises(InputError, match=r"record 3 .* unpacks to more than 50 bytes"):
        load(content)
    monkeypatch.setattr(unity_images, "MAX_SIZE", 10)
    with pytest.raises(InputError, match="PNGs hold more than 10 values"):
        load(content)
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 100)
    with pytest.raises(InputError, match=r"record 0 .* the limit is 100"):
        load(content)


# Damage. The records of PLAY start at bytes 57, 91 and 125.


@pytest.mark.parametrize(
    ("kept", "place"),
    [
        (20, r"behaviour \(byte 33\)"),
        (40, r"behaviour \(byte 33\)"),
        (100, r"record 1 \(byte 91\)"),
        (125, r"record 2 \(byte 125\)"),
    ],
)
def test_a_cut_file_is_refused_with_the_place(load, kept, place):
    with pytest.raises(InputError, match=rf"play\.demo, {place} is damaged: the file ends"):
        load(demo(PLAY)[:kept])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (record(np.nan), "sensor 0 has nan in column 0"),
        (record([vector([0]), vector([1, -np.inf])]), "sensor 1 has -inf in column 1"),
        (record(reward=np.inf), "its reward is inf"),
        (record(0, [], [np.nan]), "its action has nan in column 0"),
        (record(0, [10]), "picks 10, but a branch of size 10 has the choices 0 to 9"),
        (record(0, [1, 2]), "its action has 2 values"),
        (record([vector([1, 2])]), r"sensors \[2\], but the first record has \[1\]"),
        (b"", "no observation"),
        (b"\xff\xff", "not a well-formed message"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_record_is_refused_with_the_place(load, second, message):
    with pytest.raises(InputError, match=rf"play\.demo, record 1 \(byte 91\).*{message}"):
        load(demo([PLAY[0], second, PLAY[2]]))


def test_a_behaviour_without_actions_is_refused(load):
    with pytest.raises(InputError, match="0 continuous actions and the discrete branches"):
        load(demo(PLAY, behaviour(branches=[])))


def test_a_newer_version_is_refused(load):
    with pytest.raises(InputError, match="version 2 of the"):
        load(demo(PLAY, version=2))


def test_an_interrupted_recording_gives_its_whole_records_and_a_warning(load):
    unclosed = demo(PLAY, count=0)
    for ending in (b"", whole(1, 1) + block(2, b"Test")):
        dataset = load(unclosed + ending)
        assert pairs(dataset[0]) == [(0, 7), (1, 8)]
        assert dataset.warnings[0].endswith("interrupted. Its 3 whole records were read.")

    dataset = load(unclosed[:-5])
    assert (pairs(dataset[0]), dataset[0].truncated) == ([(0, 7)], True)
    assert "record 2 (byte 125)" in dataset.warnings[0]


def test_records_beyond_the_count_are_left_out_only_when_asked(load):
    with pytest.raises(InputError, match=r"byte 125.*goes on after the 2 records.*partial=true"):
        load(demo(PLAY, count=2))
    assert load(demo(PLAY, count=2), partial=True).steps == 1


@pytest.mark.parametrize("choice", [10, -1])
def test_a_choice_outside_its_branch_is_no_damage_and_costs_only_its_step(load, choice):
    content = demo([record(0), record(1, [7]), record(2, [choice]), record(3, [8], done=True)])
    with pytest.raises(InputError, match=r"branch size.*partial=true") as refusal:
        load(content)
    assert "damaged" not in str(refusal.value)
    dataset = load(content, partial=True)
    assert [(pairs(e), e.terminated) for e in dataset] == [([(0, 7)], False), ([(2, 8)], True)]
    assert "Left out 1 such step" in dataset.warnings[0]


def test_damage_to_any_byte_reads_or_is_refused(load):
    content = demo([record([vector([n]), camera((1, 2, 3), FIRST)]) for n in range(2)])
    refused = 0
    for place in range(len(content)):
        damaged = bytearray(content)
        damaged[place] ^= 0x88
        try:
            assert load(damaged).steps == 1
        except InputError:
            refused += 1
    assert refused > len(content) / 2


# Recognition


def test_content_tells_the_format_whatever_the_path(tmp_path):
    folder = tmp_path / ("x" * 120) / "my runs é [1]"
    folder.mkdir(parents=True)
    (folder / "play.bytes").write_bytes(demo(PLAY))
    (folder / "play.bytes.meta").write_text("guid: 1")

    for path in (folder, folder / "play.bytes", folder / "*.bytes"):
        assert (pairs(read(path)[0]), read(path).warnings) == ([(0, 7), (1, 8)], ())


def test_other_content_is_not_taken_for_a_recording(tmp_path):
    noise = random.Random(0)
    others = [b"", b"\n", bytes(100), b"\n\n# Notes\n" * 9, b" " * 99, b"\tx,y\n1,2\n", FIRST]
    others += [bytes([n % 33]) + noise.randbytes(n % 200) for n in range(20_000)]

    assert [head for head in others if unity_demo.recognises(tmp_path / "a.demo", head)] == []


def test_a_cut_file_is_read_up_to_the_damage_when_asked(load):
    cut = demo([*PLAY, *PLAY], count=6)[:-5]
    with pytest.raises(InputError, match=r"record 5 .*--set data.options.partial=true"):
        load(cut)
    dataset = load(cut, partial=True)
    assert [pairs(episode) for episode in dataset] == [[(0, 7), (1, 8)], [(0, 7)]]
    assert dataset[1].truncated
    assert dataset.warnings[0].endswith("Left out 1 of its 6 records.")
