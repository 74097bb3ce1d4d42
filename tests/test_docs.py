"""The Python examples of the README and of docs/ run, against a real server.

A page's blocks run in order, in one namespace and one empty folder, as a reader would run them.
Each may use an open `client`. If a page's text takes more for granted, a fixture named after the
page provides it: `python_games_page` for python-games.md. It skips a page that cannot run.
"""

import random
import shutil
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import leafpool_search
from leafpool_client import Client, connection
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search.games.cabt.battle import start_of
from leafpool_search.plugin import PluginGame
from leafpool_server.models import trainable
from support import cabt_stand_in
from support.commands import run
from support.examples import EXAMPLES, example, finding_plug_ins
from support.server import UNIFORM, ServerProcess

ROOT = Path(__file__).parents[1]


def blocks(page, language="python"):
    """Return the page's fenced blocks in that language, by the number of their opening line."""
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    fences = (token for token in tokens if token.type == "fence")
    return {f.map[0] + 1: f.content for f in fences if f.info.split()[:1] == [language]}


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if blocks(page)]


@pytest.fixture(scope="module")
def server():
    flags = (*UNIFORM, "--game", "support.cabt_stand_in:StandIn")
    with ServerProcess(*flags, env=finding_plug_ins()) as process:
        yield process


@pytest.fixture
def names(server, tmp_path, monkeypatch):
    """The examples' namespace. Whatever address they give a client, it reaches `server`."""
    open_channel = connection.open_channel
    monkeypatch.setattr(
        connection, "open_channel", lambda _, *rest: open_channel(server.address, *rest)
    )
    monkeypatch.chdir(tmp_path)
    with Client() as client:
        yield {"__name__": "__main__", "client": client}


@pytest.fixture
def cabt_page(names, monkeypatch):
    """The real engine may not be distributed, so the stand-in plays its part."""
    monkeypatch.setattr(leafpool_search, "load_game", lambda _: PluginGame(cabt_stand_in.StandIn()))
    battle = cabt_stand_in.Battle(random.Random(0))
    names["deck"], names["guess"] = battle.decks
    names["obs"], names["library_path"] = battle.observation, cabt_stand_in.StandIn(in_process=True)
    names["start"] = start_of(battle.observation, battle.decks)
    yield
    assert names["agent"]({"select": None}) == names["deck"]
    selection = names["agent"](battle.observation)
    assert set(selection) <= set(range(len(battle.observation["select"]["option"])))


@pytest.fixture
def match_page(server):
    match = ("match", "connect_four", "default", "random", "--games", 2, "--records", "games.jsonl")
    assert run(*match, "--server", server.address).exit_code == 0


@pytest.fixture
def operations_page(names):
    records = blocks(ROOT / "docs/operations.md", "json").values()
    names["line"] = next(record for record in records if '"request"' in record)


@pytest.fixture
def python_games_page(names, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    names.update(vars(example("prize_duel")))


@pytest.fixture
def security_page(names):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=ca -keyout ca.key -out ca.crt"
    subprocess.run(command.split(), check=True, capture_output=True)
    names["token"] = "a-secret"


@pytest.fixture
def selfplay_page(names, server):
    play = ("selfplay", "connect_four", "--games", 2, "--out", "runs/c4")
    assert run(*play, "--server", server.address).exit_code == 0
    position = pb.Position(game="connect_four")
    names["request"] = pb.SelfPlayRequest(position=position, seeds=[0, 1], columns=True)


@pytest.fixture
def training_page(names, selfplay_page):
    names["network"] = trainable.seeded(leafpool_search.load_game("connect_four"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, names, request):
    if (fixture := f"{page.stem.replace('-', '_')}_page") in globals():
        request.getfixturevalue(fixture)
    for line, source in blocks(page).items():
        # The blank lines make a traceback name the right line of the page.
        exec(compile("\n" * line + source, page, "exec"), names)


def test_the_excerpts_of_prize_duel_are_its_code():
    """Running them only defines them. The game's own tests call them."""

    def code(source):
        lines = (line.strip() for line in source.splitlines())
        return [line for line in lines if line and not line.startswith(("def ", "#", '"""'))]

    whole = "\n".join(code((EXAMPLES / "prize_duel.py").read_text()))
    sources = blocks(ROOT / "docs/python-games.md").values()
    excerpts = [source for source in sources if source.startswith(("def ", "class PrizeDuel"))]
    assert excerpts
    for excerpt in excerpts:
        assert "\n".join(code(excerpt)) in whole


def test_the_tutorial_shows_all_of_tic_tac_toe():
    _, code = (EXAMPLES / "tic_tac_toe.py").read_text().split("\n\n", 1)
    assert code in blocks(ROOT / "docs/own-game.md").values()
