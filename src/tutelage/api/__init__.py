"""The functions that Python users call, and the command line with them. They import JAX only when
they come to need it.

A function that is named like a command has keywords that mean what [its flags](commands.md) do.
`settings` is a mapping that stands for `--set`, as in `{"learner.batch_size": 64}`, and `quiet`
leaves out progress and notes. Where a function returns a dict, that has the keys of the command's
`--json`.
"""
