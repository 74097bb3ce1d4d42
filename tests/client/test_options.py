"""Plain values to a `SearchConfig`."""

import typing

import pytest

from leafpool_client import ConfigOptions, search_config, search_request
from leafpool_client.options import parse_options
from leafpool_client.v1 import leafpool_pb2 as pb

PARTS = {
    "limits": pb.Limits,
    "gumbel": pb.GumbelConfig,
    "ismcts": pb.IsmctsConfig,
    "puct": pb.PuctConfig,
}


def test_the_options_are_the_fields_of_the_proto():
    kinds = (pb.SearchConfig, *PARTS.values())
    fields = {field.name for kind in kinds for field in kind.DESCRIPTOR.fields}
    assert ConfigOptions.__optional_keys__ == fields - {*PARTS, "auto_algorithm"} | {"algorithm"}


@pytest.mark.parametrize(
    "field", [field for field in pb.IsmctsConfig.DESCRIPTOR.fields if field.enum_type]
)
def test_an_enum_s_type_lists_all_of_its_values(field):
    names = typing.get_args(typing.get_args(ConfigOptions.__annotations__[field.name])[0])
    numbers = [getattr(search_config(**{field.name: name}).ismcts, field.name) for name in names]
    assert numbers == [value.number for value in field.enum_type.values[1:]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"simulations": None}, {}),
        ({"seconds": 0, "prove": False}, {"limits": {"seconds": 0}, "prove": False}),
        ({"priority": "background"}, {"priority": pb.PRIORITY_BACKGROUND}),
        ({"leaf_batch": 2}, {"gumbel": {"leaf_batch": 2}, "auto_algorithm": True}),
        ({"c_puct": 1}, {"ismcts": {"c_puct": 1}, "auto_algorithm": True}),
        ({"determinizations": 2, "c_puct": 1}, {"ismcts": {"determinizations": 2, "c_puct": 1}}),
        ({"algorithm": "gumbel", "leaf_batch": 2}, {"gumbel": {"leaf_batch": 2}}),
        ({"algorithm": "ismcts"}, {"ismcts": {}}),
        ({"algorithm": "puct", "c_puct": 1}, {"puct": {"c_puct": 1}}),
    ],
)
def test_each_option_finds_its_message(options, expected):
    assert search_config(**options) == pb.SearchConfig(**expected)


def test_options_from_text():
    texts = {"nodes": "5", "seconds": "0.5", "prove": "false", "gumbel_scope": "tree", "model": "m"}
    assert parse_options(texts) == {**texts, "nodes": 5, "seconds": 0.5, "prove": False}


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"node": "5"}, "no search option 'node'"),
        ({"nodes": "0.5"}, "nodes: '0.5' is not a whole number"),
        ({"nodes": str(2**70)}, "nodes: .*out of range"),
        ({"seed": "-1"}, "seed: .*out of range"),
        ({"prove": "yes"}, "prove: 'yes' is not true or false"),
        ({"gumbel_scope": "leaf"}, "gumbel_scope: 'leaf' is not one of root, tree"),
        ({"algorithm": "uct"}, "algorithm: 'uct' is not one of gumbel, ismcts, puct"),
        ({"c_scale": "8", "c_puct": "1"}, "c_puct: not a .* gumbel .*; c_scale: not a .* ismcts"),
        ({"algorithm": "gumbel", "c_puct": "1"}, "^c_puct: not a setting of gumbel search$"),
        ({"auto_algorithm": "true"}, "no search option 'auto_algorithm'"),
    ],
)
def test_a_bad_option_is_named(texts, message):
    with pytest.raises(ValueError, match=message):
        search_config(**parse_options(texts))


def test_an_option_of_the_wrong_type_is_named():
    with pytest.raises(TypeError, match=r"^simulations: "):
        search_config(simulations=1.5)


def test_a_search_ignores_the_settings_of_whole_games():
    of_games = dict.fromkeys(["max_moves", *pb.PlayConfig.DESCRIPTOR.fields_by_name], 1)
    assert search_request("hex", seed=2, **of_games) == search_request("hex", seed=2)
