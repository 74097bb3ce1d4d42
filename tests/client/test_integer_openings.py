from leafpool_client import Client
from leafpool_client.match import Match, Opening, RandomPlayer


def test_an_opening_of_integers_is_recorded_as_text(server):
    with Client(server.address) as client:
        match = Match(client, "connect_four", RandomPlayer(), RandomPlayer(), [Opening("", (4, 3))])
        assert [game["moves"][:2] for game in match.play()] == [["4", "3"]] * 2
