"""Settings from a YAML file and from flags."""

import json

import pytest

from leafpool_client.selfplay import make_recipe, read_settings
from leafpool_client.v1 import leafpool_pb2 as pb
from support.selfplay import played, refusal


def test_flags_override_the_file(server, tmp_path):
    file = tmp_path / "run.yaml"
    file.write_text("game: connect_four\ngames: 9\nsimulations: 4\nc-scale: 0.5\nc_visit: 10\n")
    flags = ("--config", file, "--games", 2, "--set", "c-visit=20", "--server", server.address)
    first, _ = played(tmp_path / "out", *flags)
    settings = json.loads(first["settings"])
    assert [settings[name] for name in ("simulations", "c_scale", "c_visit")] == [4, 0.5, 20]


def test_the_recorded_settings_are_a_settings_file(server, tmp_path):
    run = ("leduc_poker", "--games", 2, "--first-seed", 0, "--server", server.address)
    first = played(tmp_path / "a", *run, "--set", "root_selection=visit")
    (tmp_path / "pinned.yaml").write_text(first[0]["settings"])
    assert played(tmp_path / "b", *run, "--config", tmp_path / "pinned.yaml") == first


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_name_decides_the_type_of_its_value(tmp_path, encoding):
    text = """
        game: connect_four  # é
        start:
        moves: [4, 4]
        model: 007
        first-seed: 010
        games: "2"
        c_scale: 1e-3
        rescale_values: Yes
    """
    (tmp_path / "run.yaml").write_text(text, encoding, newline="\r\n")
    recipe = make_recipe(read_settings(tmp_path / "run.yaml"))
    assert recipe.seeds == range(10, 12)
    assert recipe.request == pb.SelfPlayRequest(
        position={"game": "connect_four", "moves": ["4", "4"]},
        config={"gumbel": {"c_scale": 0.001, "rescale_values": True}, "auto_algorithm": True},
        model="007",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "simulation: 8",
            "line 2: 'simulation' is no self-play setting; did you mean simulations?",
        ),
        ("seed: 8", "did you mean first_seed?"),
        ("c-scale: 1\nc_scale: 2", "line 3: c_scale is given twice"),
        ("simulations: [8, 16]", "line 2: simulations takes one value, not a sequence"),
        ("simulations: 1,000", "simulations: '1,000' is not a whole number"),
        ("simulations: 99999999999", "out of range"),
        ("games: 0", "games: '0' is not a whole number in 1.."),
        ("root_selection: best", "'best' is not one of visit, q_value"),
        ("c_scale: 8\ndeterminizations: 2", "c_scale: not a setting of ismcts"),
        ("\tgames: 3", "is not valid YAML"),
        ("moves: 7g7f 7g7f", "7g7f"),
        ("model: none", "none"),
    ],
)
def test_a_bad_setting_is_named(server, tmp_path, text, message):
    (tmp_path / "run.yaml").write_text(f"game: shogi\n{text}")
    flags = ("--config", tmp_path / "run.yaml", "--server", server.address)
    assert message in refusal(tmp_path / "out", *flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "name a game"),
        (("--config", "missing.yaml"), "cannot read missing.yaml"),
        (("shogi", "--set", "c_scale"), "--set takes NAME=VALUE"),
        (("connect_four", "--hcpe3"), "for shogi alone"),
        (("shogi", "--ray", "auto"), "choose --server or --ray"),
        (("shogi", "--models", "models"), "--models has no effect with --server"),
        (("shogi", "--starts", "missing.txt"), "cannot read missing.txt"),
    ],
)
def test_a_bad_flag_is_named(server, tmp_path, flags, message):
    assert message in refusal(tmp_path / "out", *flags, "--server", server.address)
    assert not (tmp_path / "out").exists()
