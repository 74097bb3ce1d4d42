"""The strings that the JSON records of a `.pt2` file may hold, by the field that holds them.

The fields are those of `torch/_export/serde/schema.py`. A string in any other field is refused,
so what a later torch adds to the format stays closed until it is listed here.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

from torch import fx, nn

from leafpool_search.errors import quoted
from leafpool_server.models.base import ModelError
from leafpool_server.models.pt2.expressions import plain_expression
from leafpool_server.models.pt2.operators import is_allowed_operator

# Torch needs none of these to run a program. It would execute the guards, and look up the names in
# the metadata.
DROPPED = {"guards_code": [], "metadata": {}, "treespec_namedtuple_fields": {}, "torch_version": ""}
CONTAINERS = {None, "builtins.tuple", "builtins.list", "builtins.dict", "collections.OrderedDict"}
MODULE_ATTRIBUTES = set(dir(nn.Module()))
GRAPH_ATTRIBUTES = set(dir(fx.GraphModule(nn.Module(), fx.Graph())))


def checked_program(program: Any) -> Any:
    """Return the graph's record without what is not needed, or refuse it."""
    module = program["graph_module"]
    del module["module_call_graph"][1:]  # The others describe submodules.
    program = checked(program)
    paths = set(_attribute_paths(program))
    for path in paths:
        # The generated code reads `self.<path>`, which must not reach a method of anything.
        parts = path.split(".")
        prefixes = {".".join(parts[:count]) for count in range(1, len(parts))}
        if parts[0] in GRAPH_ATTRIBUTES or prefixes & paths:
            raise _refusal("name", path)
    return program


def checked(value: Any, field: str = "") -> Any:
    """Return a copy of the JSON in `field`, in which every string has been checked."""
    if field in DROPPED:
        return DROPPED[field]
    if isinstance(value, list):
        return [checked(each, field) for each in value]
    if isinstance(value, dict) and field in KEYS:
        return {_string(key, *KEYS[field]): checked(each) for key, each in value.items()}
    if isinstance(value, dict):
        return {key: checked(each, key) for key, each in value.items()}
    if not isinstance(value, str):
        return value
    if field == "expr_str":
        return plain_expression(value)
    return _string(value, *STRINGS.get(field, (f"field {quoted(field)} with", lambda _: False)))


def _string(text: str, kind: str, is_allowed: Callable[[str], object]) -> str:
    if not is_allowed(text):
        raise _refusal(kind, text)
    return text


def _refusal(kind: str, text: str) -> ModelError:
    return ModelError(f"the {kind} {quoted(text)} is not allowed, since it could run code")


def _attribute_paths(value: Any) -> Iterator[str]:
    """Yield the name of each weight and each nested graph."""
    if isinstance(value, list):
        for each in value:
            yield from _attribute_paths(each)
    elif isinstance(value, dict):
        for field, each in value.items():
            if field in PATH_FIELDS and isinstance(each, str):
                yield each
            elif field == "as_graph" and "name" in each:
                yield _string(each["name"], *PATH)
            yield from _attribute_paths(each)


def _is_name(text: str) -> bool:
    return not text or text.isidentifier()  # A positional argument has no name.


def _is_path(text: str) -> bool:
    # Python normalizes identifiers, so another spelling could stand for a name that is refused.
    return unicodedata.is_normalized("NFKC", text) and all(
        re.fullmatch(r"(?!__)[\w +:/-]+", part) and part not in MODULE_ATTRIBUTES
        for part in text.split(".")
    )


def _is_plain_tree(text: str) -> bool:
    """For other containers, and for keys that are enums, torch imports the module they name."""

    def is_plain(tree: Any) -> bool:
        if tree["type"] not in CONTAINERS:
            return False
        keys = json.loads(tree["context"] or "null") or []
        return (
            isinstance(keys, list)
            and all(isinstance(key, str) and key.isidentifier() for key in keys)
            and all(map(is_plain, tree["children_spec"]))
        )

    _protocol, root = json.loads(text)
    return is_plain(root)


Rule = tuple[str, Callable[[str], object]]  # what a refusal calls the string, and its test
NAME: Rule = ("name", _is_name)
PATH: Rule = ("name", _is_path)
PATH_FIELDS = ("parameter_name", "buffer_name", "tensor_constant_name")
STRINGS: dict[str, Rule] = {
    **dict.fromkeys(("name", "as_name", "user_input_name", "forward_arg_names", "fqn"), NAME),
    **dict.fromkeys(PATH_FIELDS, PATH),
    **dict.fromkeys(("in_spec", "out_spec"), ("structure of inputs or outputs", _is_plain_tree)),
    # Generated code holds these only as their `repr`, and only allowed operators receive them.
    **dict.fromkeys(("as_string", "as_strings"), ("text", lambda _: True)),
    **dict.fromkeys(
        ("as_float", "as_floats", "as_float_lists", "real", "imag"),
        ("number", re.compile("-?Infinity|NaN").fullmatch),
    ),
    "target": ("operator", is_allowed_operator),
    "type": ("device", re.compile("cpu|cuda|meta").fullmatch),
    "verifiers": NAME,
    # Torch tells by a record's name whether to unpickle it.
    "path_name": ("record", re.compile("(weight|tensor)_[0-9]+").fullmatch),
}
# The keys of these fields are chosen by the file, and are not fields themselves.
KEYS: dict[str, Rule] = {
    **{f"{kind}_values": NAME for kind in ("tensor", "sym_int", "sym_bool", "sym_float")},
    "custom_obj_values": ("object", lambda _: False),
    "as_string_to_argument": NAME,
    "opset_version": NAME,
    "config": PATH,
    # Torch counts up to the number in a symbol's name.
    "range_constraints": ("size", lambda text: not re.match("[a-z]+[0-9]{7}", text)),
}
