import gzip
import json
import math
import zipfile

import numpy as np
import pytest

from tutelage.core.errors import InputError
from tutelage.data import limits
from tutelage.data.formats import detect
from tutelage.data.formats.rllib import json_reader as rllib_json

REAL_FILES = [
    "rllib_json/cartpole_small.json",
    "rllib_json/cartpole_large.json",
    "rllib_json/cartpole_large_2020-07.json",
    "rllib_json/cartpole_2019-01.json",
    "rllib_json/cartpole_rows.json",
    "rllib_json/pendulum_small.json",
    "rllib_json/pendulum_large.json",
    "rllib_json/pendulum_medium_sac_50eps.zip",
    "rllib_json/enormous.zip",
]


def read(path, **options):
    return detect.Files(detect.find_files(path), options).read()


def batch(*seen, without=(), **columns):
    """Steps from each of the given observations to the next whole number."""
    usual = {
        "type": "SampleBatch",
        "obs": [[float(x)] for x in seen],
        "new_obs": [[x + 1.0] for x in seen],
        "actions": [0] * len(seen),
        "rewards": [1.0] * len(seen),
        "dones": [False] * len(seen),
        "eps_id": [7] * len(seen),
    }
    return {name: values for name, values in (usual | columns).items() if name not in without}


def policies(**batches):
    columns = {name: {k: v for k, v in b.items() if k != "type"} for name, b in batches.items()}
    return {"type": "MultiAgentBatch", "count": 2, "policy_batches": columns}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def paths(dataset):
    return [episode.observations.ravel().tolist() for episode in dataset]


def ends(dataset):
    return [(episode.terminated, episode.truncated) for episode in dataset]


@pytest.fixture
def write(tmp_path):
    def write(*records, name="steps.json", content=None):
        content = lines(*records) if content is None else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def write_zip(tmp_path):
    def write_zip(members, method=zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(tmp_path / "steps.zip", "w", method) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return tmp_path / "steps.zip"

    return write_zip


class TestRealFiles:
    @staticmethod
    def facts(samples, name):
        entries = json.loads((samples / "expected.json").read_text())["files"]
        return next(entry["facts"] for entry in entries if entry["file"] == name)

    @staticmethod
    def spread(values):
        values = list(values)
        figures = values and {"mean": np.mean(values), "min": min(values), "max": max(values)}
        return pytest.approx(figures, rel=1e-4, abs=1e-4) if values else None

    def check_values(self, dataset, facts):
        observations = np.concatenate([episode.observations[:-1] for episode in dataset])
        actions = np.concatenate([episode.actions for episode in dataset])
        assert (dataset.format, dataset.warnings) == ("rllib_json", ())
        assert len(dataset) == facts["episodes"]
        assert observations.shape == (facts["steps"], *facts["obs_shape"])
        assert actions.shape == (facts["steps"], *facts["action_shape"])
        assert {str(e.observations.dtype) for e in dataset} == {facts["obs_dtype"]}
        assert {str(e.actions.dtype) for e in dataset} == {facts["action_dtype"]}
        assert observations[0].tolist() == facts["first_obs"]
        assert facts["return_all"] == self.spread(dataset.returns)
        figures = {
            "action_min": actions.min(),
            "action_max": actions.max(),
            "action_sum": actions.sum(),
            "reward_sum": dataset.returns.sum(),
        }
        assert figures == pytest.approx({key: facts[key] for key in figures}, rel=1e-4, abs=1e-4)
        return observations, actions

    @pytest.mark.parametrize("name", REAL_FILES)
    def test_each_matches_its_known_figures(self, samples, name):
        dataset, facts = read(samples / name), self.facts(samples, name)
        observations, actions = self.check_values(dataset, facts)
        finished = [episode for episode in dataset if episode.terminated]
        assert observations.sum(dtype=float) == pytest.approx(facts["obs_sum"], rel=1e-4)
        assert actions[0].tolist() == facts["first_action"]
        assert len(finished) == facts["finished_episodes"]
        assert all(episode.terminated != episode.truncated for episode in dataset)
        assert facts["length_all"] == self.spread(map(len, dataset))
        assert facts["length_finished"] == self.spread(map(len, finished))
        assert facts["return_finished"] == self.spread(e.rewards.sum() for e in finished)
        has_probabilities = bool({"action_prob", "action_logp"} & {*facts["columns"]})
        assert (dataset[0].log_probs is not None) == has_probabilities

    def test_multi_agent_batches_match_their_known_figures(self, samples):
        name = "generated/rllib/cartpole_multiagent.json"
        dataset, facts = read(samples / name), self.facts(samples, name)
        self.check_values(dataset, facts)
        assert [len(episode) for episode in dataset] == facts["episode_lengths"]
        assert np.sum(ends(dataset), axis=0).tolist() == [facts["terminated"], facts["truncated"]]

    def test_a_glob_joins_files_of_different_layouts(self, samples):
        dataset = read(samples / "rllib_json" / "cartpole_*.json")
        assert (len(dataset), dataset.steps, dataset.warnings) == (77, 9176, ())

    def test_recordings_of_two_tasks_are_refused(self, samples):
        with pytest.raises(InputError, match=r"pendulum_small.* has the shape .*cartpole_small"):
            read(samples / "rllib_json" / "*_small.json")


class TestEpisodes:
    @pytest.mark.parametrize("without", [(), ("eps_id",), ("eps_id", "new_obs")])
    def test_they_are_not_joined_across_a_timeout(self, write, without):
        flags = {"truncateds": [0, 0, 1, 0, 0], "terminateds": [0, 0, 0, 0, 1]}
        dataset = read(write(batch(0, 1, 2, 10, 11, **flags, without=("dones", *without))))
        assert [e.observations[: len(e), 0].tolist() for e in dataset] == [[0, 1, 2], [10, 11]]
        assert ends(dataset) == [(False, True), (True, False)]
        assert (dataset.steps, dataset.warnings) == (5, ())

    def test_the_two_flags_win_over_dones(self, write):
        record = batch(0, 5, dones=[1.0, 1.0], terminateds=[False, True], truncateds=[True, False])
        assert ends(read(write(record))) == [(False, True), (True, False)]

    @pytest.mark.parametrize(
        ("a", "b"), [(2**60, 2**60 + 1), (2**70, 2**70 + 1), ("a1", "b2"), (2.0, 1.0), (-1, 2**63)]
    )
    def test_interleaved_ids_are_told_apart(self, write, a, b):
        dataset = read(write(batch(0, 10, 1, eps_id=[a, b, a]), batch(11, 2, eps_id=[b, a])))
        assert paths(dataset) == [[0, 1, 2, 3], [10, 11, 12]]
        assert (ends(dataset), dataset.warnings) == ([(False, True)] * 2, ())

    def test_a_reused_id_starts_a_new_episode_in_file_order(self, write):
        dataset = read(write(batch(0, 10, 20, eps_id=[1, 2, 1], dones=[1, 1, 1])))
        assert paths(dataset) == [[0, 1], [10, 11], [20, 21]]

    def test_without_ids_a_jump_ends_one(self, write):
        dataset = read(write(batch(0, 1, without=["eps_id"]), batch(2, 10, without=["eps_id"])))
        assert (paths(dataset), dataset.warnings) == ([[0, 1, 2, 3], [10, 11]], ())

    def test_a_jump_within_an_id_is_cut_and_reported(self, write):
        dataset = read(write(batch(0), batch(1, 2), batch(10)))
        assert paths(dataset) == [[0, 1, 2, 3], [10, 11]]
        assert "line 2, step 1: new_obs is not the following obs" in dataset.warnings[0]

    def test_without_new_obs_the_step_numbers_show_the_ends(self, write):
        record = batch(0, 1, 10, t=[0, 1, 0], without=["new_obs", "eps_id"])
        assert paths(read(write(record))) == [[0, 1], [10]]

    def test_observations_and_actions_alone_make_one_episode_a_file(self, write, tmp_path):
        for name in ("a.json", "b.json"):
            write({"obs": [0.5], "actions": [0.25]}, {"obs": [1.5], "actions": [1]}, name=name)
        dataset = read(tmp_path)
        assert (paths(dataset), dataset.returns) == ([[0.5, 1.5]] * 2, None)
        assert dataset[0].observations.dtype == np.float64
        assert "each file is taken for one episode" in dataset.warnings[0]

    def test_a_column_that_goes_missing_is_reported(self, write):
        dataset = read(write(batch(0), batch(1, without=["rewards"])))
        assert paths(dataset) == [[0, 1], [1, 2]]
        assert "line 2 (rewards)" in dataset.warnings[0]

    def test_many_short_lines_keep_their_order_and_places(self, write):
        records = [batch(step) for step in range(600)]
        assert paths(read(write(batch(), *records))) == [list(range(601))]
        with pytest.raises(InputError, match=r"line 601: obs\[0\] is null"):
            read(write(*records, batch(600, obs=[[None]])))


class TestPolicies:
    def test_agents_that_share_a_policy_have_their_own_episodes(self, write):
        record = policies(shared=batch(0, 10, 1, 11, agent_index=[0, 1, 0, 1]))
        assert paths(read(write(record))) == [[0, 1, 2], [10, 11, 12]]

    def test_one_of_several_must_be_picked(self, write):
        file = write(policies(cat=batch(0), mouse=batch(10)), policies(dog=batch(5), cat=batch(1)))
        assert paths(read(file, policy="cat")) == [[0, 1, 2]]
        with pytest.raises(InputError, match=r"several policies: cat, dog, mouse.*`policy`"):
            read(file)
        with pytest.raises(InputError, match=r"no policy 'owl'. Choose from: cat, dog, mouse"):
            read(file, policy="owl")


class TestValues:
    @pytest.mark.parametrize("without", [(), ("dones",)])
    def test_whole_numbers_among_continuous_actions_are_floats(self, write, without):
        whole = batch(*range(300), actions=[[1]] * 300)
        dataset = read(write(whole, batch(0, actions=[[0.5]], eps_id=[8], without=without)))
        assert [episode.actions.dtype for episode in dataset] == [np.float64] * 2

    def test_single_whole_numbers_are_choices_however_they_are_written(self, write):
        assert read(write(batch(0, 1, actions=[0.0, 1.0]))).action_space.n == 2

    @pytest.mark.parametrize("rewards", [[1, 2, 3], [[1], [2], [3]]])
    def test_rewards_may_be_a_row_or_a_column(self, write, rewards):
        assert read(write(batch(0, 1, 2, rewards=rewards)))[0].rewards.tolist() == [1, 2, 3]

    def test_log_probabilities_come_from_either_column(self, write):
        both = batch(0, action_prob=[0.1], action_logp=[-2.0])
        assert read(write(both))[0].log_probs.tolist() == [-2.0]
        assert read(write(batch(0, action_prob=[0.5])))[0].log_probs == pytest.approx([-0.693147])

    def test_a_probability_of_zero_costs_only_a_warning(self, write):
        dataset = read(write(batch(0, 1, action_prob=[0.5, 0.0])))
        assert dataset[0].log_probs is None
        assert "line 1, step 1: action_prob" in dataset.warnings[0]

    def test_unused_columns_may_hold_anything(self, write):
        record = batch(0, 1, action_dist_inputs=[-math.inf], infos=[{"a": math.nan}, None])
        assert paths(read(write(record))) == [[0, 1, 2]]

    @pytest.mark.parametrize(
        "obs",
        [
            [{"arm": [0.5, 1], "grip": {"open": 1}}, {"grip": {"open": 0}, "arm": [2, 3]}],
            {"arm": [[0.5, 1], [2, 3]], "grip": {"open": [1, 0]}},
        ],
        ids=["an object a step", "a column a key"],
    )
    def test_objects_become_dicts(self, write, obs):
        (episode,) = read(write(batch(0, 1, obs=obs, without=["new_obs"])))
        assert episode.observations["arm"].tolist() == [[0.5, 1], [2, 3]]
        assert episode.observations["grip"]["open"].tolist() == [1, 0]

    def test_parts_of_different_shapes_become_tuples(self, write):
        (episode,) = read(write(batch(0, 1, actions=[[2, [0.5, 1.5]], [0, [2.5, 3.5]]])))
        assert [part.tolist() for part in episode.actions] == [[2, 0], [[0.5, 1.5], [2.5, 3.5]]]


RECORDS = [batch(0, 1, infos=[{"note": "é"}, {}]), batch(2, dones=[True])]
CLEAN = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
SAVED = {
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n  \n\n"),
    "no line ends": CLEAN.replace("\n", ""),
    "joined files": "\ufeff" + CLEAN.replace("\n", "\n\ufeff"),
    "indented": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
}


class TestFiles:
    @pytest.mark.parametrize("how", SAVED)
    def test_however_one_is_saved_it_reads_the_same(self, write, how):
        dataset = read(write(content=SAVED[how], name="steps"))
        assert paths(dataset) == [[0, 1, 2, 3]]
        assert (ends(dataset), dataset.warnings) == ([(True, False)], ())

    @pytest.mark.parametrize("pattern", ["", "*.json"])
    def test_an_episode_goes_on_in_the_next_file(self, tmp_path, pattern):
        folder = tmp_path / "my runs é [1]"
        folder.mkdir()
        (folder / "output_9.json").write_text(lines(batch(0, 1)))
        (folder / "output_10.json").write_text(lines(batch(2)))
        (folder / "metadata.json").write_text(json.dumps({"actions": 2, "env": {"obs": 4}}))
        dataset = read(folder / pattern)
        assert paths(dataset) == [[0, 1, 2, 3]]
        assert dataset.warnings == ("Left out 1 file(s) of no known format: metadata.json.",)

    def test_a_zip_is_read_member_by_member(self, write_zip, tmp_path):
        members = {
            "__MACOSX/run/._9.json": "\0\5",
            "run/": "",
            "run/10.json": lines(batch(2)),
            "run/9.json": lines(batch(0, 1)),
            "run/params.json": '{"gamma": 0.99}',
        }
        dataset = read(write_zip(members))
        assert paths(dataset) == [[0, 1, 2, 3]]
        assert ["member run/params.json" in warning for warning in dataset.warnings] == [True]
        assert [file.name for file in tmp_path.iterdir()] == ["steps.zip"]

    @pytest.mark.parametrize("content", ['{"gamma": 0.99}', "[1, 2]", '{"gamma": ', 'Of "obs".'])
    def test_other_text_is_not_recognised(self, write, content):
        with pytest.raises(InputError, match="no format that Tutelage reads"):
            read(write(content=content, name="notes.txt"))

    def test_the_telling_keys_may_come_late_in_a_long_line(self, write):
        assert read(write({"infos": ["x" * 300_000]} | batch(0))).steps == 1


class TestOthersFiles:
    @pytest.mark.parametrize(
        "step",
        [
            {"episode": 0, "obs_0": 0.5, "action": 1, "reward": 1},
            {"episode": 0, "obs": [0.5], "actions": 1, "rewards": 1},
            {"eps_id": 0, "obs": [0.5], "action": 1, "type": "demo"},
        ],
    )
    @pytest.mark.parametrize("kept", [None, -5])
    def test_a_persons_own_table_is_not_claimed(self, write, step, kept):
        file = write(content=lines(step)[:kept] + lines(step))
        assert not rllib_json.recognises(file, file.read_bytes())


class TestPartial:
    @pytest.mark.parametrize(
        "damage", ['{"type": "SampleBatch", "obs": [[2', lines(batch(2, obs="BCJNAAAA")).strip()]
    )
    def test_a_file_is_read_up_to_the_damage(self, write, damage):
        file = write(content=lines(batch(0), batch(1)) + damage + "\n" + lines(batch(3), batch(4)))
        with pytest.raises(InputError, match=r"line 3.*--set data.options.partial=true"):
            read(file)
        dataset = read(file, partial=True)
        assert (paths(dataset), ends(dataset)) == ([[0, 1, 2]], [(False, True)])
        assert dataset.warnings[0].endswith("Left out the 3 line(s) from line 3 on.")

    def test_no_episode_goes_on_across_the_damage(self, write, tmp_path):
        write(content=lines(batch(0, 1, without=["new_obs"])) + '{"ty', name="1.json")
        write(batch(3, 4, without=["new_obs"]), name="2.json")
        assert paths(read(tmp_path, partial=True)) == [[0, 1], [3, 4]]

    def test_a_cut_gzip_file_gives_its_first_lines(self, write):
        packed = gzip.compress(lines(*map(batch, range(3000))).encode())
        dataset = read(write(content=packed[: len(packed) // 2], name="a.json.gz"), partial=True)
        assert 1000 < dataset.steps < 2000
        assert f"Left out all from line {dataset.steps + 1} on" in dataset.warnings[0]

    def test_a_wrong_value_is_refused_all_the_same(self, write):
        with pytest.raises(InputError, match=r"line 1: obs\[0\] is null"):
            read(write(batch(0, obs=[[None]]), *map(batch, range(300))), partial=True)

    def test_damage_at_the_start_leaves_nothing(self, write):
        with pytest.raises(InputError, match=r"line 1 is cut off.*No steps remain"):
            read(write(content=CLEAN[:40]), partial=True)


class TestErrors:
    @pytest.mark.parametrize(
        ("text", "shown"),
        [("NaN", "nan"), ("-Infinity", "-inf"), ("1e39", r"1e\+39"), ("1e999", "inf")],
    )
    def test_numbers_that_are_not_finite_are_located(self, write, text, shown):
        good = lines({"obs": [0.5, 0.5], "actions": 1})
        file = write(content=good * 6 + f'{{"obs": [0.5, {text}], "actions": 1}}\n' + good)
        with pytest.raises(InputError, match=f"steps.json, line 7: obs, column 1 is {shown},"):
            read(file)

    @pytest.mark.parametrize(
        ("columns", "message"),
        [
            ({"rewards": [1, math.nan]}, ", step 1: rewards is nan"),
            ({"actions": [0, math.inf]}, ", step 1: actions is inf"),
            ({"new_obs": [[math.nan], [3]]}, ", step 0: new_obs, column 0 is nan"),
            ({"rewards": [1, None]}, ", step 1: rewards is null"),
            ({"obs": [[1], ["2"]]}, r', step 1: obs\[0\] is "2"'),
            ({"actions": [0, 10**39]}, ", step 1: actions is 10{39}"),
            ({"obs": [[1], [2, 3]]}, r", step 1: obs has the shape \[2\], but \[1\] in .*line 1"),
            ({"dones": [0, 2]}, ", step 1: dones is 2"),
            ({"eps_id": [7, 1e18]}, r", step 1: eps_id is 1e\+18"),
            ({"eps_id": [7, None]}, ", step 1: eps_id is null"),
            ({"rewards": [1]}, ": the columns differ in length .*new_obs has 2, rewards has 1"),
            ({"rewards": 1}, ": rewards is not a list"),
            ({"obs": {}}, ": obs is not a list"),
            ({"without": ["actions"]}, " has no actions"),
            ({"type": "Batch"}, ": the type is 'Batch'"),
            ({"type": "MultiAgentBatch"}, ": a MultiAgentBatch needs policy_batches"),
        ],
    )
    def test_bad_columns_are_located(self, write, columns, message):
        with pytest.raises(InputError, match=f"steps.json, line 2{message}"):
            read(write(batch(0), batch(1, 2, **columns)))

    @pytest.mark.parametrize("without", [["type"], ["type", "eps_id"]])
    def test_a_batch_without_its_type_is_not_taken_for_one_step(self, write, without):
        with pytest.raises(InputError, match=r'line 1: .*needs "type": "SampleBatch"'):
            read(write(batch(0, 1, without=without)))

    def test_a_last_line_is_cut_off_wherever_it_stops(self, write):
        last = json.dumps(batch(1, rewards=[-1.5e-7]))
        for length in range(1, len(last)):
            with pytest.raises(InputError, match=r"steps.json, line 2 is cut off"):
                read(write(content=lines(batch(0)) + last[:length]))

    @pytest.mark.parametrize(
        ("content", "message"),
        [
            (CLEAN[:40], "line 1 is cut off"),
            (CLEAN[:40] + "\n" + CLEAN, "line 1: the record that starts here is not valid JSON"),
            (str(batch(0)), "line 1: .*not valid JSON .*double quotes at line 1, character 2"),
            ("Saving...\n" + CLEAN, "line 1: 'Saving...' is not the start of a JSON object"),
            (json.dumps(RECORDS)[:-1], "line 1 is cut off"),
            (CLEAN + '{"obs": ' + "[" * 100_000, "line 3 cannot be read"),
            (CLEAN + json.dumps(batch(3, dones=[3]), indent=0), "line 3: dones is 3"),
            (lines(batch()), "holds no steps"),
            (gzip.compress(CLEAN.encode())[:-12], "is damaged or cut off"),
        ],
        ids=range(9),
    )
    def test_damaged_text_is_located(self, write, content, message):
        with pytest.raises(InputError, match=f"steps.json.*{message}"):
            read(write(content=content))

    def test_a_damaged_zip_is_named(self, write_zip):
        file = write_zip({"a.json": CLEAN}, zipfile.ZIP_STORED)
        whole = file.read_bytes()
        for content, message in [
            (whole[:100], "steps.zip is damaged or cut off"),
            (whole.replace(b"[2.0]", b"[2.5]"), "steps.zip, member a.json is damaged .*CRC"),
        ]:
            file.write_bytes(content)
            with pytest.raises(InputError, match=message):
                read(file)

    def test_a_zip_that_cannot_be_unpacked_within_bounds_is_refused(self, write_zip):
        with pytest.raises(InputError, match="another method than deflate"):
            read(write_zip({"a.json": CLEAN}, zipfile.ZIP_BZIP2))

    def test_archives_have_a_limit(self, write, write_zip, monkeypatch):
        monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
        gzipped = write(content=gzip.compress(CLEAN.encode() * 10), name="steps.json.gz")
        for file in gzipped, write_zip({"a.json": CLEAN * 2, "b.json": CLEAN * 2}):
            with pytest.raises(InputError, match="unpacks to more than the limit of 1,000 bytes"):
                read(file)

    @pytest.mark.parametrize("indent", [None, 1])
    def test_records_have_a_limit(self, write, monkeypatch, indent):
        monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1000)
        with pytest.raises(InputError, match=r"line 3: .* longer than the limit of 1,000 bytes"):
            read(write(content=CLEAN + json.dumps(batch(*range(100)), indent=indent)))
