"""The names in `tutelage.__all__`, with their signatures and docstrings."""

import dataclasses
import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import tutelage
from tutelage import learning, testing
from tutelage.nets.batch_policy import BatchPolicy

from .fields import meaning, settings_of, side_by_side
from .from_docstrings import docstring
from .tables import names, shown

TOPICS = {
    "Training": ("quickstart", "train", "repeat", "resume", "Run", "sweep", "trainable", "model"),
    "Recordings": (
        "record", "read", "inspect", "convert", "Dataset", "Episode", "Context", "FileSource",
    ),
    "Judging": ("evaluate", "Evaluation", "compare", "rank", "report"),
    "Using a policy": ("load", "Policy", "export"),
    "Parts of your own": ("register", "load_loss", "Learner", "learning", "testing"),
    "Errors": ("TutelageError", "InputError", "RunError"),
}  # fmt: skip

BUILT_BY_USERS = ("Dataset", "Episode", "Context", "FileSource")
"""The classes whose constructors are public."""

PRIVATE = {
    "BatchPolicy": ("choose", "values", "checked", "encoded"),
    "Context": ("with_resizing",),
    "Evaluation": ("of", "success_text"),
    "FileSource": ("files",),
}
"""Members that have no underscore only because other modules of ours call them."""

BASES = ("Learner", "Offline", "OffPolicy", "OnPolicy")


def page() -> Iterator[str]:
    yield "# Python"
    yield (
        "The names on this page, all directly under `tutelage`, are the public interface. Its\n"
        "other modules are private, and may change in any release."
    )
    yield docstring("api/__init__.py")
    for topic, listed in TOPICS.items():
        yield f"## {topic}"
        for name in listed:
            yield f"### `{name}`"
            yield from _described(name, getattr(tutelage, name))


def _described(name: str, thing: Any) -> Iterator[str]:
    if inspect.isfunction(thing) or name in BUILT_BY_USERS:
        yield _call(f"tutelage.{name}", thing)
    yield inspect.cleandoc(thing.__doc__)
    if inspect.isclass(thing) and (members := "\n".join(_members(thing))):
        yield members
    if thing is tutelage.Policy:
        yield "### `Policy.batch`"
        yield from _described("Policy.batch", BatchPolicy)
    elif thing is learning:
        yield from _bases()
    elif thing is testing:
        yield _call("tutelage.testing.check_learner", testing.check_learner)
        yield inspect.cleandoc(testing.check_learner.__doc__)


def _bases() -> Iterator[str]:
    bases = {name: getattr(learning, name) for name in BASES}
    yield (
        f"[The guide for researchers](../guides/research.md) describes its names: "
        f"{names(learning.__all__)}."
    )
    yield "A learner inherits these settings and defaults from its base class:"
    yield side_by_side({name: settings_of(base) for name, base in bases.items()})
    online = {name: base.spec.envs for name, base in bases.items() if base.spec.is_online}
    counts = " and ".join(f"{shown(envs)} for `{name}`" for name, envs in online.items())
    yield f"Unless its `Spec` names another number, the default `envs` is {counts}."


def _members(cls: type) -> Iterator[str]:
    """The items of a list. Those that need no docstring share the first."""
    found = {}
    if dataclasses.is_dataclass(cls):
        found = {field.name: meaning(cls, field.name) for field in dataclasses.fields(cls)}
    for name, member in vars(cls).items():
        if name in PRIVATE.get(cls.__name__, ()):
            continue
        if isinstance(member, property | functools.cached_property):
            found[name] = member.__doc__
        elif inspect.isfunction(member) or isinstance(member, classmethod):
            found[f"{name}({_parameters(getattr(cls, name))})"] = member.__doc__
    public = {name: text for name, text in found.items() if not name.startswith("_")}
    if evident := [name for name, text in public.items() if not text]:
        yield f"- {names(evident)}"
    yield from (f"- `{name}`: {' '.join(text.split())}" for name, text in public.items() if text)


def _call(name: str, function: Callable[..., Any]) -> str:
    """As `text`, since the tests would run a block of Python, and ruff would reformat it."""
    text = f"{name}({_parameters(function)})"
    if inspect.isfunction(function):
        text += f" -> {_type(inspect.signature(function).return_annotation)}".replace(" ", "\xa0")
    lines = textwrap.wrap(text, 96, subsequent_indent="    ", break_on_hyphens=False)
    return "\n".join(["```text", *lines, "```"]).replace("\xa0", " ")


def _parameters(function: Callable[..., Any]) -> str:
    """Without their annotations, most of which are `Any`."""
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return str(inspect.Signature(bare))[1:-1].replace("<factory>", "{}").replace("'", '"')


def _type(annotation: Any) -> str:
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.sub(r"(\w+\.)+", "", text).replace("Owned", "tuple")
