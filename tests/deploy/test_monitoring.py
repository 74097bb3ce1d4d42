"""The metrics, the dashboards and the alerts, with a real Prometheus on a loaded server."""

import json
import math
import re
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from leafpool_client import Client, position
from leafpool_client.v1 import leafpool_pb2 as pb
from robustness.traffic import send_everything
from support.server import UNIFORM, ServerProcess, eventually

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy/prometheus/alerts.yml"
DASHBOARDS = {
    path.stem: json.loads(path.read_text())
    for path in sorted(ROOT.glob("deploy/grafana/dashboards/*.json"))
}
VARIABLES = {"$instance": ".*", "$game": ".*", "$__rate_interval": "10m"}


class Prometheus:
    def __init__(self, address):
        self._address = address

    def values(self, query):
        url = f"http://{self._address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return [float(series["value"][1]) for series in json.load(reply)["data"]["result"]]


def series_of(server):
    return {
        (sample.name, *sample.labels.items())
        for family in text_string_to_metric_families(server.metrics_text())
        for sample in family.samples
    }


def play_with_resignation(server):
    request = pb.SelfPlayRequest(
        position=position("connect_four", moves="3 3 4 4 5"),  # The second player is lost.
        config={"gumbel": {"simulations": 200}},
        play={"resign_below": -0.1, "played_out_share": 0.5},
        seeds=range(20),
    )
    with Client(server.address) as client:
        list(client.self_play(request))


@pytest.fixture(scope="module")
def server():
    with ServerProcess(*UNIFORM) as server:
        server.series_at_start = series_of(server)
        yield server


@pytest.fixture(scope="module")
def prometheus(server, program, tmp_path_factory):
    """With the shipped configuration, but for the target and the pace. It has seen some load."""
    folder = tmp_path_factory.mktemp("prometheus")
    config = yaml.safe_load((RULES.parent / "prometheus.yml").read_text())
    config["global"]["scrape_interval"], config["rule_files"] = "1s", [str(RULES)]
    target = urllib.parse.urlsplit(server.metrics_url).netloc
    config["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    flags = {
        "config.file": folder / "prometheus.yml",
        "storage.tsdb.path": folder / "data",
        "web.listen-address": "127.0.0.1:0",
    }
    command = [program("prometheus"), *(f"--{flag}={value}" for flag, value in flags.items())]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            eventually(lambda: "ready to receive" in (folder / "log").read_text())
            listening = re.search(r'Listening on" address=(\S+)', (folder / "log").read_text())
            prometheus = Prometheus(listening[1])
            eventually(lambda: prometheus.values("leafpool_ready"))
            send_everything(server)
            play_with_resignation(server)
            calls = server.metric("requests_total")
            eventually(lambda: sum(prometheus.values("leafpool_requests_total")) >= calls)
            yield prometheus
        finally:
            process.kill()


@pytest.mark.parametrize("name", ["service", "search"])
@pytest.mark.slow
def test_every_panel_has_data(prometheus, name):
    panels = [panel for panel in DASHBOARDS[name]["panels"] if panel["type"] != "row"]
    assert panels
    for panel in panels:
        assert panel["targets"]
        for target in panel["targets"]:
            query = re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], target["expr"])
            assert any(map(math.isfinite, prometheus.values(query))), (panel["title"], query)


@pytest.mark.slow
def test_the_variables_have_values(prometheus):
    for dashboard in DASHBOARDS.values():
        for variable in dashboard["templating"]["list"][1:]:
            metric, label = re.fullmatch(
                r"label_values\((\w+), (\w+)\)", variable["query"]
            ).groups()
            assert prometheus.values(f'{metric}{{{label}!=""}}')


@pytest.mark.slow
def test_the_alerts_read_series_that_exist(prometheus):
    for selector in re.findall(r"\b(?:up|leafpool_\w+)(?:\{.*?\}|\b)", RULES.read_text()):
        assert prometheus.values(selector), selector


def test_the_alerts_fire_when_they_should(run):
    cases = RULES.with_suffix(".test.yml")
    run("promtool", "check", "config", RULES.with_name("prometheus.yml"))
    run("promtool", "test", "rules", cases)
    alerts = re.findall(r"- alert: (\w+)", RULES.read_text())
    assert set(alerts) == set(re.findall(r"- alertname: (\w+)", cases.read_text()))


@pytest.mark.slow
def test_promtool_finds_nothing_to_criticise(server, prometheus, run):
    assert run("promtool", "check", "metrics", input=server.metrics_text()) == ""


@pytest.mark.slow
def test_every_series_exists_from_the_start(server, prometheus):
    assert series_of(server) == server.series_at_start


def test_every_metric_is_on_a_dashboard_and_in_the_manual(server):
    manual, shown = (ROOT / "docs/metrics.md").read_text(), json.dumps(DASHBOARDS)
    names = re.findall(r"^# TYPE leafpool_(?!process_)(\w+)", server.metrics_text(), re.MULTILINE)
    assert [name for name in names if f"`{name}`" not in manual] == []
    assert [name for name in names if f"leafpool_{name}" not in shown] == []
