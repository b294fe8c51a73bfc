"""Every public name of the released Python package is still there, and takes the same calls."""

import importlib
import inspect
import os
import sys
from inspect import Parameter
from pathlib import Path
from unittest import mock

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def public_names(folder):
    with mock.patch.dict(sys.modules), mock.patch.object(sys, "path", [str(folder), *sys.path]):
        package = importlib.import_module("ktrial")
    assert Path(package.__file__).is_relative_to(folder)
    names = {}
    for name in package.__all__:
        names[name] = value = getattr(package, name)
        members = dict.fromkeys(getattr(value, "__annotations__", {}))
        members |= dict(inspect.getmembers(value))
        for member, part in members.items():
            if not member.startswith("_") or inspect.isfunction(part):
                names[f"{name}.{member}"] = part
    return {name: it for name, it in names.items() if "._" not in name or name.endswith("__")}


def takes_the_same_calls(old, new):
    old, new = (inspect.signature(function).parameters for function in (old, new))
    for position, (name, was) in enumerate(old.items()):
        if was.kind in VARIADIC:
            kept = any(it.kind == was.kind for it in new.values())
        else:
            kept = name in new and (was.default is was.empty or was.default == new[name].default)
        if kept and was.kind in POSITIONAL:
            kept = new[name].kind == was.kind and list(new).index(name) == position
        if not kept:
            return False
    added = [it for name, it in new.items() if name not in old]
    return all(it.default is not it.empty or it.kind in VARIADIC for it in added)


def test_the_released_names_are_kept():
    released = public_names(Path(os.environ["RELEASED_SOURCE"], "python"))
    today = public_names(Path(__file__).parents[2] / "bindings/python")
    assert {"Cluster.__init__", "Cluster.verdict", "Record.offset"} <= released.keys()

    gone = [name for name in released if name not in today]
    changed = [
        name
        for name, was in released.items()
        if inspect.isfunction(was) and not takes_the_same_calls(was, today.get(name, was))
    ]

    assert {"gone": gone, "changed": changed} == {"gone": [], "changed": []}
