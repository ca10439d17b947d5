"""A person's own table: its names, its rows, and what is wrong with them."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces

import tutelage
from tutelage import InputError
from tutelage.data.formats.tables import reader as table

CLEAN = """episode,step,obs_0,obs_1,action,reward,terminated,truncated
0,0,0.5,1.5,0,1,0,0
0,1,1.5,-2.25,1,0.5,0,0
0,2,2.5,1234.5,1,1,0,1
1,0,10.5,0.125,1,2,0,0
1,1,11.5,3,0,1,1,0
"""
SEEN = [[[0.5, 1.5], [1.5, -2.25], [2.5, 1234.5]], [[10.5, 0.125], [11.5, 3]]]


@pytest.fixture
def read(here):
    def call(text, name="steps.csv", **options):
        (here / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tutelage.read(name, **options)

    return call


def seen(dataset):
    return [episode.observations.tolist() for episode in dataset]


def taken(dataset):
    return [episode.actions.tolist() for episode in dataset]


def assert_clean(dataset):
    assert seen(dataset) == SEEN
    assert taken(dataset) == [[0, 1, 1], [1, 0]]
    assert [e.rewards.tolist() for e in dataset] == [[1, 0.5, 1], [2, 1]]
    assert [(e.terminated, e.truncated) for e in dataset] == [(False, True), (True, False)]
    assert (dataset.format, dataset.warnings) == ("table", ())
    assert dataset.action_space == spaces.Discrete(2)


def frame():
    header, *rows = (line.split(",") for line in CLEAN.splitlines())
    return pd.DataFrame([[json.loads(cell) for cell in row] for row in rows], columns=header)


def headed(header):
    return header + CLEAN[CLEAN.index("\n") :]


def flagged(no, yes):
    words = {0: no, 1: yes}
    columns = {flag: frame()[flag].map(words) for flag in ("terminated", "truncated")}
    return frame().assign(**columns).to_csv(index=False)


def gzipped(text):
    import gzip

    return gzip.compress(text.encode())


GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": "# " + CLEAN.replace(",", "  "),
    "decimal commas": GERMAN,
    "thousands": GERMAN.replace("1234", "1.234"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "a mark for each column": GERMAN.replace(";1;0,5;", ";1;0.5;"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "spaced thousands": GERMAN.replace("1234", "1\u00a0234"),
    "sep line": "sep=;\n" + GERMAN,
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "windows": CLEAN.replace("\n", "\r\n") + "\x1a",
    "old mac": CLEAN.replace("\n", "\r"),
    "titles": 'My "run, état 2\nseed,3\n\n' + CLEAN,
    "legacy title": ("Données\n" + CLEAN).encode("cp1252"),
    "empty rows": CLEAN.replace("\n1,0", "\n\n,,,,,,,\n  \n# break\n1,0") + ",,,,,,,\n",
    "padded": CLEAN.replace(",", " , "),
    "trailing commas": CLEAN.replace("\n", ",\n").replace("truncated,", "truncated"),
    "joined files": CLEAN.replace("\n1,0", "\n\ufeff" + CLEAN.split("\n")[0] + "\n1,0"),
    "cased": headed("Episode ID,Time (s),Obs 0,OBS_1,Action,Reward,isTerminal,TimeOut"),
    "brackets": headed("ep,t,state[0],state[1],act,rew,terminals,timeouts"),
    "dots": headed("traj_id,frame,observation.0,observation.1,actions,rewards,done,truncated"),
    "named parts": headed("episode,step,obs_x,obs_angle,action,reward,terminated,truncated"),
    "capital flags": flagged("FALSE", "TRUE"),
    "yes": flagged("no", "Yes"),
    "only the ends marked": flagged("", "x"),
    "gzip": gzipped(CLEAN),
    "index": frame().to_csv(),
    "float actions": frame().astype(float).to_csv(index=False),
    "shuffled": frame().iloc[[4, 2, 0, 3, 1], ::-1].to_csv(index=False),
    "no episodes": frame().drop(columns="episode").to_csv(index=False),
    "flags alone": frame().drop(columns=["episode", "step"]).to_csv(index=False),
    "notes": frame().assign(remark="fine,\nreally").to_csv(index=False),
    "json lines": frame().to_json(orient="records", lines=True),
    "json array": frame().to_json(orient="records", indent=2),
}


@pytest.mark.parametrize("name", ["steps.csv", "steps.txt"])
@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_really_saved_reads_like_a_clean_one(read, form, name):
    assert_clean(read(SAVED[form], name))


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.csv.zip", "a.jsonl.gz"])
def test_what_pandas_writes(here, name):
    path = here / "my runs é [1]" / name
    path.parent.mkdir()
    if name == "a.parquet":
        frame().set_index(["episode", "step"]).to_parquet(path)
    elif name == "a.xlsx":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"About": ["my robot"]}).to_excel(book, sheet_name="Notes")
            frame().to_excel(book, sheet_name="Steps", startrow=3, startcol=2)
    elif name == "a.csv.zip":
        frame().to_csv(path)
    else:
        frame().to_json(path, orient="records", lines=True)
    assert_clean(tutelage.read(path))


def test_frames():
    arrow = pa.Table.from_pandas(frame())
    for value in (frame(), frame().set_index(["episode", "step"]), arrow, arrow.to_batches()[0]):
        assert table.is_frame(value)
        assert_clean(table.from_frame(value))
    assert_clean(table.from_frame(frame().convert_dtypes().astype({"episode": "category"})))
    assert_clean(table.from_frame(frame().astype(object)))
    assert not any(map(table.is_frame, ["a.csv", {}, np.zeros(3), frame()["step"]]))
    with pytest.raises(InputError, match="Did you mean 'reward'"):
        table.from_frame(frame(), rewards="r")
    with pytest.raises(InputError, match="row 3, column 'obs_1': the cell is empty"):
        table.from_frame(frame().replace(0.125, np.nan))


def test_recognising_needs_neither_pyarrow_nor_pandas():
    code = f"import sys, {table.__name__}; "
    code += "print({'pyarrow', 'pandas'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("cell", [list, tuple, np.array, lambda row: list(np.array(row))])
def test_lists_in_cells(read, here, cell):
    cells = [cell(row) for episode in SEEN for row in episode]
    listed = frame().drop(columns=["obs_0", "obs_1"]).assign(obs=cells)
    assert_clean(table.from_frame(listed))
    assert_clean(read(listed.to_csv()))
    assert_clean(read(listed.to_json(orient="records", lines=True), "a.jsonl"))
    listed.to_parquet("a.parquet")
    assert_clean(tutelage.read("a.parquet"))


def test_matrices_and_dicts_keep_their_shape(read):
    assert seen(read('obs,action\n"[[1 2]\n [3 4]]",0\n')) == [[[[1, 2], [3, 4]]]]
    assert seen(read("obs_1_1,obs_0_0,obs_0_1,obs_1_0,action\n4,1,2,3,0")) == [[[[1, 2], [3, 4]]]]
    rows = [{"state": {"at": [1.5, 2], "lit": 1}, "action": 0}] * 2
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    for data in (read("\n".join(map(json.dumps, rows)), "a.jsonl"), tutelage.read("a.parquet")):
        assert data[0].observations["at"].tolist() == [[1.5, 2]] * 2
    images = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    tensors = pa.table({"obs": pa.FixedShapeTensorArray.from_numpy_ndarray(images), "act": [0, 1]})
    pq.write_table(tensors, "a.parquet")
    cells = pd.DataFrame({"obs": list(images), "act": [0, 1]})
    for data in (table.from_frame(tensors), table.from_frame(cells), tutelage.read("a.parquet")):
        np.testing.assert_array_equal(data[0].observations, images, strict=True)


def test_numbered_columns_go_by_number_and_named_ones_by_place(read):
    order = sorted(range(12), key=str)
    text = ",".join(f"obs_{n}" for n in order) + ",action\n" + ",".join(map(str, order)) + ",0"
    assert seen(read(text)) == seen(read(text, observations="obs_*")) == [[list(range(12))]]
    assert seen(read("obs_x1,obs_y1,obs_x2,obs_y2,action\n1,2,3,4,0")) == [[[1, 2, 3, 4]]]
    for pattern in ("p[*]", ["p[0]", "P[1]"], "p[0],p[1]"):
        assert seen(read("p[1],p[0],action\n2,1,0", observations=pattern)) == [[[1, 2]]]


def test_the_offered_options_can_be_pasted(here, cli):
    (here / "a.csv").write_text(headed("episode,step,pos x,v,motor,reward,terminated,truncated"))
    refusal = cli("inspect", "a.csv", "--json")
    message = refusal.json["error"]
    assert refusal.status == 2 and "'pos x', 'v', 'motor'" in message
    pasted = cli("inspect", "a.csv", "--json", *shlex.split(message.splitlines()[1]))
    assert (pasted.json["episodes"], pasted.json["steps"]) == (2, 5)


def test_actions_are_choices_only_where_they_are_lone_whole_numbers(read):
    assert taken(read("obs,action\n1,0.5\n2,1")) == [[[0.5], [1]]]
    assert read("obs,action_0\n1,25.0\n2,25.0")[0].actions.dtype == np.float64
    assert taken(read("obs,action\n1,TRUE\n2,false")) == [[1, 0]]


def test_text_actions_are_numbered_over_all_files(read, here):
    read("obs,action\n1,right\n2, up ", "a.csv")
    read("action,obs\nNone,3\nright,4", "b.csv")
    data = tutelage.read(here)
    assert (data.action_labels, taken(data)) == (("None", "right", "up"), [[1, 2], [0, 1]])
    assert data.warnings == ()
    data = tutelage.read(here, labels=["up", "down", "Right", "none"])
    assert (data.action_space, taken(data)) == (spaces.Discrete(4), [[2, 0], [3, 2]])
    with pytest.raises(InputError, match=r"a.csv, line 3, column 'action': 'up' is not among"):
        tutelage.read(here, labels=["right"])


def test_files_that_are_read_one_at_a_time_agree_with_the_first(read, here):
    read("obs_x,obs_y,action\n1,2,left\n1,2,right", "a.csv")
    read("obs_y,obs_x,action\n4,3,right", "b.csv")
    read("obs_x,obs_y,action\n5,6,up", "c.csv")
    _, second, third = (piece.read for piece in table.pieces(sorted(here.iterdir())))
    assert (seen(second()), taken(second()), second().warnings) == ([[[3, 4]]], [[1]], ())
    with pytest.raises(InputError, match="'up' is not among the labels"):
        third()


def test_an_accent_is_the_same_in_one_character_or_two(read):
    assert read("obs,action\n1,\u00e9\n2,e\u0301").action_labels == ("\u00e9",)


def test_a_folder_has_a_file_for_each_episode_and_other_things(read, here):
    read("obs_x,obs_y,action\n1,2,1", "run9.csv")
    read("obs_y,obs_x,action\n4.5,3,0.5", "run10.csv")
    (here / "README.md").write_text("episode,obs,action\n1,2,3\n")
    (here / "LICENSE").write_text("State, action, or reward\nis given, 1, 2\n")
    (here / "notes.txt").write_text("The state and action of each step,\nfrom 3 runs, by us.\n")
    (here / "info.json").write_text('{"action": "force", "state": "x"}')
    (here / "summary.csv").write_text("run,score\n9,1\n")
    data = tutelage.read(here)
    assert (seen(data), taken(data)) == ([[[1, 2]], [[3, 4.5]]], [[[1.0]], [[0.5]]])
    assert "summary.csv" in data.warnings[0] and "4 file(s)" in data.warnings[1]


@pytest.mark.parametrize(
    "times",
    [
        ["2025-01-31 23:59:59.5", "2025-02-01 00:00:00", "2025-02-01T00:00:01"],
        ["2025-01-01T12:00:00+02:00", "2025-01-01T11:00:00Z", "2025-01-01 11:00:01 UTC"],
        ["9:59:59.5", "10:00:00", "10:00:00.25"],
        ["9.5", "10", "100"],
        ["31.01.2024 9:59", "31.01.2024 10:00", "01.02.2024 8:00"],
        ["1/2/2024 11:59:59 AM", "1/2/2024 12:00:00 PM", "1/2/2024 1:00:00 PM"],
    ],
)
def test_interleaved_episodes_are_sorted_by_time(read, times):
    rows = [f"{run},{times[n]},{n + k},0" for n in (2, 0, 1) for run, k in (("r10", 5), ("r9", 0))]
    data = read("\n".join(["episode,timestamp,obs,action", *rows]))
    assert (seen(data), data.warnings) == ([[0, 1, 2], [5, 6, 7]], ())


@pytest.mark.parametrize(
    "text",
    [
        "episode,obs,action,reward,done\n0,1,0,1,0\n0,2,1,2,1\n0,3,,,\n1,7,1,3,0\n1,8,,,0",
        "obs,action,reward,done\n1,0,1,0\n2,1,2,0\n3,NA,0,1\n7,1,3,0\n8,,,",
        "obs,action,reward,next_obs,done\n1,0,1,2,0\n2,1,2,3,1\n7,1,3,8,0",
        "episode,obs,action,reward,final_obs,done\n0,1,0,1,,0\n0,2,1,2,3,1\n1,7,1,3,8,0",
        "step,obs,action,reward,done\n0,1,0,1,0\n1,2,1,2,1\n2,3,,,1\n0,7,1,3,0\n1,8,,,0",
    ],
)
def test_final_observations(read, text):
    data = read(text)
    assert (seen(data), taken(data), data.warnings) == ([[1, 2, 3], [7, 8]], [[0, 1], [1]], ())
    assert (data.returns.tolist(), data[0].terminated, data[1].truncated) == ([3, 3], True, True)


def test_states_alone_and_ids_in_two_columns(read):
    data = read("run,episode,obs,x\na,0,1,0\na,0,2,0\nb,0,3,0\nb,0,4,0", **STATES)
    assert (seen(data), data[0].actions, data.steps) == ([[1, 2], [3, 4]], None, 2)


STATES = {"episode": ["run", "episode"], "actions": []}


@pytest.mark.parametrize("cell", ["nan", "inf", "-inf", "1e39", "abc", "", "#DIV/0!", "x"])
@pytest.mark.parametrize("column", ["obs_1", "action_0", "reward"])
@pytest.mark.parametrize("blank", ["", " "])
def test_a_bad_cell_is_named_by_its_line_and_column(read, cell, column, blank):
    cells = {"obs_0": "1", "obs_1": "2", "action_0": "0.5", "reward": "1"} | {column: cell}
    text = (
        f'Title\nobs_0,obs_1,action_0,reward,done,note\n1,2,0.5,1,0,"two\nlines"\n{blank}\n'
        f"1,2,0.5,2,0,\n{','.join(cells.values())},0,\n1,2,0.5,1,1,\n"
    )
    with pytest.raises(InputError, match=f"steps.csv, line 7, column '{column}'.*partial=true"):
        read(text)
    data = read(text, partial=True)
    assert data.steps == 2
    assert "line 7" in data.warnings[0] and "left out 2 row(s)" in data.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN[:-8], "line 6 has 5 cell"),
        (CLEAN.replace("11.5", "11,5"), "line 6 has 9 cell"),
        (CLEAN.replace("1,1,0\n", '1,1,"0\n'), "line 6 is damaged"),
        (SAVED["json lines"][:-20], "line 5 is cut off"),
    ],
)
def test_a_damaged_file_is_refused_or_read_up_to_the_damage(read, text, message):
    with pytest.raises(InputError, match=f"{message}.*partial=true"):
        read(text)
    data = read(text, partial=True)
    assert seen(data) == [SEEN[0], SEEN[1][:1]] and "left out 1 row" in data.warnings[0]


def test_a_cut_gzip_file_gives_its_whole_rows(read):
    cut = gzipped("obs,action,done\n" + "".join(f"{n}.5,1,0\n" for n in range(500)))[:-300]
    with pytest.raises(InputError, match=r"cut off.*partial"):
        read(cut)
    data = read(cut, partial=True)
    assert 100 < data.steps < 500 and "left out the rest" in data.warnings[0]
    assert data[0].observations.ravel().tolist() == [n + 0.5 for n in range(data.steps)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n4,5,6", "no header"),
        ("obs,action\n", "no steps"),
        ("obs_0,motor\n1,2", "usual name for the actions"),
        ("obs_0,Obs 0,action\n1,2,0", "columns 1 and 2 are both named"),
        ("obs,action,reward,reward\n1,0,1,2", "columns 3 and 4 are both named"),
        ("obs,action,action_0\n1,0,1", "has both 'action' and 'action_0'"),
        (
            "episode,step,obs,action\n0,0,1,0\n0,1,2,0\n0,0,3,0",
            "line 4 has the same 'step' as line 2",
        ),
        ("step,obs,action\n0,1,0\n0,2,0", "line 3 has the same 'step'"),
        ("step,obs,action\n0,1,0\n2,1,0\n1,1,0", "line 4: 'step' goes back"),
        ("episode,obs,action\n0,1,0\n,2,0", "line 3, column 'episode': the cell is empty"),
        ("time,obs,action\n01/02/2024,1,0\n02/01/2024,1,0", r"'time'.*month first.*step=\[\]"),
        ("obs,action\n1,left\n2,left.", "in another spelling"),
        ("obs,action\n(0.3),0", "is not a number"),
        ('// log\n{"state": 1, "action": 0}', "line 1.*not the start of a JSON object"),
        ("obs,action,done\n1,0,maybe", "'maybe' is not a flag"),
        ("obs,action,done\n1,0,2", "2 is not a flag"),
        ("obs;action\n1,234;0", "line 2, column 'obs': the mark.*decimal"),
        ("obs_0;obs_1;action\n0,5;0.5;-1.200", "column 'action': the mark"),
        ("obs;action\n1,5;0\n2,5;0\n0.5;0", "line 4, column 'obs': '0.5' has a point"),
        ("obs,action\n1,left\n2,Left", "line 3.*in another spelling"),
        ("obs,action\n1,left\n2,left\n3,1", "line 4.*is not a name"),
        ("obs,action\n1,12%\n2,5%", "'12%' is not a number"),
        (b"\xef\xbb\xbfobs,action\n1,zur\xfcck", "encoding=cp1252"),
        ("episode,obs,action\n0,1,\n0,2,1", "line 2.*move the actions up"),
        ("obs,action,reward\n1,0,0\n2,,1", "line 3.*has a reward"),
        ('obs,action\n"[1, 2]",0\n"[1]",0', "line 3.*not a list of 2"),
        ("obs,action\n[1 ... 2],0", "tolist"),
        ("obs_0,obs_1,action,next_obs_0\n1,2,0,1", "next observations of the shape"),
        ('{"state": [1], "action": 0}\n\n{"state": [1, 2], "action": 0}', "line 3: state has"),
        ('{"state": [[1], [2]], "action": [0, 1], "reward": [1, 1]}', "its own row"),
        ('{"state": %s1%s, "action": 0}' % ("[" * 40, "]" * 40), "nested too deeply"),  # noqa: UP031
    ],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    assert seen(read("obs_0;action\n1,234;0", decimal=",")) == [[[1.234]]]
    assert seen(read("obs_0;action\n1,234;0", decimal=".")) == [[[1234]]]
    data = read("obs,action\n1,zurück".encode("cp1252"), encoding="cp1252")
    assert data.action_labels == ("zurück",)


@pytest.mark.parametrize(
    "options",
    [
        *({"observations": 1.5}, {"observations": "nope"}, {"reward": "obs_*"}, {"decimal": ";"}),
        *({"labels": ["a", "a"]}, {"labels": ["a"]}, {"partial": "no"}, {"encoding": "hex"}),
        *({"max_gap": 0}, {"max_gap": "far"}, {"interleaved": "often"}),
        {"observations": "*", "actions": "action"},
    ],
)
def test_wrong_options_are_refused(read, options):
    with pytest.raises(InputError, match=f"{next(iter(options))}"):
        read(CLEAN, **options)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("obs,action\n1,0", "taken for one episode"),
        ("obs,action,done,rewrd\n1,0,1,5", "left out the column(s) 'rewrd'"),
        ("obs_0,obs_2,action,done\n1,2,0,1", "no number 1"),
        ("episode,obs,action\n0,1,0\n1,1,0\n0,2,0", "interleaved"),
        ("episode,obs,action,done\n0,1,0,1\n0,2,0,1", "line 2: a flag ends the episode"),
        ("episode,obs,action,next_obs\n0,1,0,2\n0,5,0,6", "line 2: the next observation"),
        ("step,obs,action\n0,1,0\n1,1,0\n4,1,0", "line 4: a gap in the steps"),
        ("episode,obs,action,reward\n0,1,0,1\n1,1,0,", "line 3: this episode has no rewards"),
    ],
)
def test_what_may_hide_a_mistake_gives_a_warning(read, text, warning):
    (given,) = read(text).warnings
    assert warning in given


def test_a_workbook_names_its_sheets_and_rows(here):
    with pd.ExcelWriter("a.xlsx") as book:
        frame().to_excel(book, sheet_name="Monday")
        frame().astype(object).replace(10.5, "oops").to_excel(book, sheet_name="2", startrow=2)
    with pytest.raises(InputError, match=r"data.options.sheet=Monday"):
        tutelage.read("a.xlsx")
    assert_clean(tutelage.read("a.xlsx", sheet="Monday"))
    with pytest.raises(InputError, match="sheet '2', row 7, column 'obs_0': 'oops'"):
        tutelage.read("a.xlsx", sheet=2)
    (here / "a.xlsx").write_bytes((here / "a.xlsx").read_bytes()[:-200])
    with pytest.raises(InputError, match="damaged or cut off"):
        tutelage.read("a.xlsx")


def test_limits(read, monkeypatch):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["obs", "action"])
    book.active.append([1, 0])
    book.active["XFD1048576"].number_format = "0.0"
    book.save("far.xlsx")
    assert tutelage.read("far.xlsx").steps == 1
    book.active["XFD1048576"] = 1
    book.save("far.xlsx")
    with pytest.raises(InputError, match=r"spans .* cells, more than the limit"):
        tutelage.read("far.xlsx")
    with pytest.raises(InputError, match="limit of 32,768 columns"):
        read("obs,action" + "," * 2**15 + "\n1,0")
    with pytest.raises(InputError, match="line 2 is longer than the limit"):
        read("obs,action\n" + "1" * (2**24 + 1))
    monkeypatch.setattr("tutelage.data.limits.MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read(gzipped(CLEAN))
