"""Every public item of the released crates is still there, and can be used as it was.

The same rustdoc describes both versions as JSON. Each description is boiled down to promises: a
name, and what a program that uses it may rely on. Today's crates may promise more, and not less.
A future's `Send` is not in the JSON, and is left to the released programs.
"""

import json
import os
from functools import cache
from pathlib import Path

import pytest

AUTO_TRAITS = {"Send", "Sync", "Unpin", "UnwindSafe", "RefUnwindSafe"}


@cache
def load(folder, name):
    return Crate(folder, json.loads(Path(folder, f"{name}.json").read_text()))


def shape(part):
    """A part of a signature, without what changes when code only moves."""
    if isinstance(part, list):
        return [shape(each) for each in part]
    if not isinstance(part, dict):
        return part
    if "path" in part and "id" in part:
        name = part["path"].split("::")[-1]
        return [name, shape(part["args"])] if part["args"] else name
    return {key: shape(value) for key, value in part.items() if key != "id"}


def spell(part):
    """The names in a shape, in order, to tell one implementation of a trait from another."""
    if isinstance(part, dict | list):
        parts = part.values() if isinstance(part, dict) else part
        return " ".join(filter(None, map(spell, parts)))
    return part if isinstance(part, str) else ""


def is_exhaustive(item):
    return "non_exhaustive" not in str(item["attrs"])


class Crate:
    def __init__(self, folder, description):
        self.folder = folder
        self.items = {int(id): item for id, item in description["index"].items()}
        self.paths = {int(id): entry["path"] for id, entry in description["paths"].items()}
        self.root = description["root"]

    def members(self, ids, parent):
        for id in ids:
            item = self.items[id]
            if (use := item["inner"].get("use")) is None:
                yield from self.promises(id, f"{parent}::{item['name']}")
            else:
                path = parent if use["is_glob"] else f"{parent}::{use['name']}"
                yield from self.reexport(use["id"], path)

    def reexport(self, id, path):
        if id in self.items:
            yield from self.promises(id, path)
        elif (origin := self.paths[id])[0].startswith("ktrial"):
            crate = load(self.folder, origin[0])
            [id] = [id for id, found in crate.paths.items() if found == origin]
            yield from crate.promises(id, path)
        else:
            yield path, origin

    def promises(self, id, path):
        item = self.items[id]
        [(kind, inner)] = item["inner"].items()
        match kind:
            case "module":
                yield from self.members(inner["items"], path)
            case "function":
                yield from self.function(inner, path)
            case "struct":
                yield f"struct {path}", shape(inner["generics"])
                yield from self.fields(item, inner["kind"], path)
                yield from self.implementations(inner["impls"], path)
            case "variant":
                yield f"variant {path}", None
                yield from self.fields(item, inner["kind"], path)
            case "enum":
                yield f"enum {path}", shape(inner["generics"])
                yield from self.members(inner["variants"], path)
                yield from self.implementations(inner["impls"], path)
                if is_exhaustive(item):
                    yield f"a match on all of {path}", self.names(inner["variants"])
            case "trait":
                yield from self.trait(inner, path)
            case "constant" | "assoc_const":
                yield f"const {path}", shape(inner["type"])
            case _:
                yield f"{kind} {path}", shape(inner)

    def function(self, function, path):
        signature, header = function["sig"], function["header"]
        inputs = [type for _name, type in signature["inputs"]]
        parts = [function["generics"], inputs, signature["output"], header["is_async"]]
        yield f"fn {path}", shape(parts)
        if header["is_const"]:
            yield f"const fn {path}", None

    def fields(self, item, kind, path):
        match kind:
            case str():
                public, has_private = [], False
            case {"tuple": fields}:
                public, has_private = [id for id in fields if id is not None], None in fields
            case {"plain": named} | {"struct": named}:
                public, has_private = named["fields"], named["has_stripped_fields"]
        yield from self.members(public, path)
        if is_exhaustive(item) and not has_private:
            yield f"a literal of {path}", self.names(public)

    def trait(self, trait, path):
        yield f"trait {path}", shape([trait["generics"], trait["bounds"]])
        yield from self.members(trait["items"], path)
        yield from self.implementations(trait["implementations"], path)
        inners = {id: self.items[id]["inner"] for id in trait["items"]}
        required = [id for id, it in inners.items() if not it.get("function", {}).get("has_body")]
        yield f"an implementation of {path}", self.names(required)
        if trait["is_dyn_compatible"]:
            yield f"dyn {path}", None

    def implementations(self, ids, path):
        for block in (self.items[id]["inner"]["impl"] for id in ids):
            if block["trait"] is None:
                yield from self.members(block["items"], path)
                continue
            trait = spell(shape(block["trait"]))
            is_unstable = block["is_synthetic"] and trait not in AUTO_TRAITS
            if not (block["blanket_impl"] or block["is_negative"] or is_unstable):
                yield f"impl {trait} for {spell(shape(block['for']))}", None

    def names(self, ids):
        return sorted(self.items[id]["name"] for id in ids)


def promises(folder, name):
    crate = load(folder, name)
    return dict(crate.promises(crate.root, name))


@pytest.mark.parametrize(
    ("crate", "landmark"),
    [
        ("ktrial", "fn ktrial::Cluster::verdict"),
        ("ktrial_client", "fn ktrial_client::Client::new"),
        ("ktrial_pipeline", "an implementation of ktrial_pipeline::Stage"),
    ],
)
def test_the_released_api_is_kept(crate, landmark):
    released = promises(os.environ["RELEASED_RUSTDOC"], crate)
    today = promises(os.environ["TODAYS_RUSTDOC"], crate)
    assert landmark in released, "rustdoc's JSON has changed its form"

    broken = [f"gone: {name}" for name in released if name not in today]
    broken += [
        f"changed: {name}\n  was {spell(was)}\n  is  {spell(today[name])}"
        for name, was in released.items()
        if today.get(name, was) != was
    ]

    assert not broken, "\n".join(broken)
