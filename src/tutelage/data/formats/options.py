"""What each option of a reader means. Its default stands in the signature of its `read`."""

OF_ALL_FILES = {"format": None, "by_name": True, "image_size": None, "partial": False}
"""The options that files of any format take, with their defaults."""

MEANINGS = {
    "format": "The name of the format in which the files are read. None tells it from each file's "
    "content.",
    "by_name": "Whether named columns are matched by name between recordings. False matches them "
    "by their order.",
    "image_size": "The [HEIGHT, WIDTH] to which every camera is resized. Left out, `train` "
    "[shrinks large cameras](#resizing), and other commands keep their size. An explicit `null` "
    "keeps it in `train` too.",
    "partial": "Whether the undamaged part of damaged data is read, with a warning. False refuses "
    "the data.",
    "observations": "The columns or arrays that hold the observations. None takes those with the "
    "usual names, or all that the format has. In any format but tables, [a mapping]"
    "(#renaming-and-slicing-observations) renames and slices them.",
    "actions": "The columns or arrays that hold the actions. None looks for the usual names, and "
    "`[]` reads states alone.",
    "next_observations": "The columns or arrays that hold the observation after each step. None "
    "looks for the usual names.",
    "reward": "The column or array that holds the reward of each step. None looks for the usual "
    "names.",
    "episode": "The column or array that holds each step's episode id. A table may have several. "
    "None looks for the usual names.",
    "step": "The column or array that holds each step's number or time. None looks for the usual "
    "names, and `[]` keeps the file's order.",
    "terminated": "The column or array that flags the steps at which the task ended. None looks "
    "for the usual names.",
    "truncated": "The column or array that flags the steps at which a time limit cut the episode. "
    "None looks for the usual names.",
    "done": "The column or array that flags an episode's end of either kind. Without another flag "
    "it is read as termination. None looks for the usual names.",
    "by_episode": "Whether the arrays have the shape (episodes, steps, ...) instead of one step a "
    "row. None tells that from the rewards or flags, and refuses a file that leaves it in doubt.",
    "step_limit": "The number of steps after which an episode is truncated, for files that have no "
    "`timeouts`. None adds no such limit.",
    "cameras": "The names of the cameras to read, such as `[top, wrist]`. None reads all, and `[]` "
    "none.",
    "split": "The name of a list of episodes under `mask`, such as `train`, of which only those "
    "are read. None reads all episodes.",
    "late_rewards": "Whether a file without a version stores each reward one row after its action, "
    "as d3rlpy did before 1.0. None refuses a file that looks so.",
    "policy": "The id of the policy whose steps are read. A log of several policies needs it.",
    "alignment": "Which record holds the action that was chosen for an observation: `next_record`, "
    "as Unity records it, or `same_record`, as in converted files. `auto` decides for each file.",
    "channels": "Whether an uncompressed sensor has its channels `first` or `last`, where the file "
    "does not say. `auto` decides by its shape.",
    "labels": "The names of the discrete actions, in the order in which the environment numbers "
    "them. None numbers text actions in sorted order.",
    "decimal": "The decimal mark, `.` or `,`. None tells it from the numbers, and refuses a table "
    "in which only numbers such as `1,234` show a mark.",
    "encoding": "The text encoding, such as `cp1250`. None recognises or guesses it.",
    "sheet": "The name of the workbook's sheet to read. None takes the one sheet that holds steps.",
    "max_gap": "The longest interval between two rows that does not cut the episode: in seconds "
    "for dates and times, and otherwise in the column's own units. The word `none` never cuts. "
    "Left out, it [follows the usual interval](#episodes).",
    "interleaved": "Whether an episode id that comes back after other episodes continues its "
    "episode, instead of starting another. None tells that from the rows.",
    "reward_formula": "A [formula](#formulas) over the columns that gives each step's reward, in "
    "place of a column of rewards.",
    "where": "A [formula](#formulas) that says which rows to keep. The log is cut at the others.",
    "missing": "What is done with [a bad cell](#bad-cells): `refuse` names the first one, `hold` "
    "repeats the last good value, and `split` leaves the row out and cuts the log there. None "
    "refuses, but splits if `partial` is set beside another of a historian's options.",
    "period": "The time between steps, to which [the samples are resampled](#resampling): in "
    "seconds, or as in `10s`, `5min` or `1h`. For times that are plain numbers, it is in their "
    "units. None keeps the rows as they are.",
    "tag": "The column that names each sample's tag, in a table with one sample a row. None looks "
    "for usual names such as `tag`, `point` and `signal`.",
    "value": "The column that holds each sample's value, in a table with one sample a row. None "
    "looks for `value`, `val` and `reading`.",
    "like": "The folder, or a copy of one shard, of the Tutelage dataset from which a Ray Dataset "
    "came. It is needed after `materialize()`, and where Ray's files are not on this machine.",
}
