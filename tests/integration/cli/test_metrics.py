"""`record --metrics`, scraped by a real Prometheus."""

import contextlib
import http.client
import json
import re
import shutil
import signal
import socket
import subprocess
import urllib.parse

import psutil
import pytest

import opprof
from tests.support.helpers import OPPROF, ROOT, cli, program_command, python, run, wait_for
from tests.support.running import Program

EXAMPLES = ROOT / "examples" / "prometheus"
needs_prometheus = pytest.mark.skipif(
    not shutil.which("promtool"), reason="Prometheus is not installed"
)


def get(port, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.read().decode() if response.status == 200 else None


def listening(pid):
    connections = psutil.Process(pid).net_connections()
    return [each.laddr for each in connections if each.status == psutil.CONN_LISTEN]


@contextlib.contextmanager
def recording(*arguments):
    """Yields the recorder and its port."""
    with Program([*OPPROF, "record", "--metrics", "0", *arguments]) as recorder:
        try:
            greeting = recorder.stderr.readline()
            yield recorder, int(re.search(r"http://127.0.0.1:(\d+)/metrics", greeting)[1])
        finally:
            recorder.terminate()


@contextlib.contextmanager
def prometheus(folder, target_port):
    """Yields a function that evaluates a query."""
    targets = [{"targets": [f"127.0.0.1:{target_port}"]}]
    job = {"job_name": "opprof", "scrape_interval": "1s", "static_configs": targets}
    settings = {"rule_files": [str(EXAMPLES / "alerts.yml")], "scrape_configs": [job]}
    (folder / "prometheus.yml").write_text(json.dumps(settings))
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command.append("--web.listen-address=127.0.0.1:0")
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:

        def query(expression):
            answer = get(port, "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
            assert answer, expression
            rows = json.loads(answer)["data"]["result"]
            return [(row["metric"], float(row["value"][1])) for row in rows]

        try:
            port = wait_for(lambda: listening(server.pid))[0].port
            wait_for(lambda: get(port, "/-/ready"))
            yield query
        finally:
            server.terminate()


@needs_prometheus
def test_prometheus_has_the_counts_of_the_snapshot(tmp_path, snapshot):
    def by(label, expression):
        return {labels[label]: value for labels, value in query(expression)}

    with (
        recording("-o", snapshot, "--", *program_command("model_server")) as (recorder, port),
        prometheus(tmp_path, port) as query,
    ):
        assert [address.ip for address in listening(recorder.pid)] == ["127.0.0.1"]
        model_port = int(recorder.stdout.readline())
        for path in ["/worker"] * 3 + ["/"] * 40:
            get(model_port, path)
        exposition = get(port, "/metrics")
        wait_for(lambda: by("kind", "opprof_step_seconds_count").get("marked") == 40)
        calls = by("op", "opprof_op_calls_total")
        seconds = by("op", "opprof_op_seconds_total")
        compute = by("op", 'opprof_op_phase_seconds_total{phase="compute"}')
        steps_s = by("kind", "opprof_step_seconds_sum")["marked"]
        assert sum(by("kind", "opprof_verdict").values()) == 1
        assert by("job", "opprof_held_up") == {"opprof": 0}
        for panel in json.loads((EXAMPLES / "grafana.json").read_text())["panels"]:
            for target in panel["targets"]:
                text = target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m")
                name = re.search(r"(opprof_\w+?)(_bucket|_count)?{", text)[1]
                assert f"# TYPE {name} " in exposition
                if "gpu" in text:
                    assert not query(text)
                else:
                    wait_for(lambda text=text: query(text))
        get(model_port, "/quit")
        assert recorder.wait() == 0

    profile = opprof.load(snapshot)
    assert calls == {name: op.calls for name, op in profile.ops.items()}
    assert calls["aten::linear"] == 40 and calls['odd "name"\nwith\\ 矩阵'] == 3
    assert seconds == {name: op.total_ns / 1e9 for name, op in profile.ops.items()}
    assert compute["aten::linear"] == profile.ops["aten::linear"].compute_ns / 1e9
    assert steps_s == profile.processes[0].steps.totals.whole.total_ns / 1e9
    checked = run(["promtool", "check", "metrics"], input=exposition)
    assert (checked.returncode, checked.stderr) == (0, "")


@needs_prometheus
def test_the_alerts_fire_for_a_stuck_program_and_later_for_one_that_is_held_up(tmp_path):
    def check(time, instances):
        expression = 'count by (instance) (ALERTS{alertstate="firing"})'
        firing = [{"labels": f'{{instance="{each}"}}', "value": 1} for each in instances]
        return {"expr": expression, "eval_time": time, "exp_samples": firing}

    series = [
        {"series": 'opprof_verdict{kind="stuck", instance="a"}', "values": "1x6"},
        {"series": 'opprof_verdict{kind="stuck", instance="b"}', "values": "0x6"},
        {"series": 'opprof_verdict{kind="idle", instance="b"}', "values": "1x6"},
        {"series": 'opprof_held_up{instance="b"}', "values": "0x6"},
        {"series": 'opprof_held_up{instance="c"}', "values": "1x6"},
    ]
    checks = [check("3m", "a"), check("6m", "ac")]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    path = tmp_path / "test.yml"
    path.write_text(json.dumps({"rule_files": [str(EXAMPLES / "alerts.yml")], "tests": [test]}))
    result = run(["promtool", "test", "rules", path])
    assert result.returncode == 0, result.stdout + result.stderr


def test_signals_still_reach_the_program_and_no_file_is_needed():
    code = """import signal, sys
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
print(flush=True)
sys.stdin.read()"""
    with recording("--", *python(code)) as (recorder, port):
        recorder.stdout.readline()
        wait_for(lambda: "opprof_verdict" in get(port, "/metrics"))
        recorder.send_signal(signal.SIGTERM)
        assert recorder.wait() == 7


def test_a_port_in_use_is_reported_before_the_program_starts():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("record", "--metrics", taken.getsockname()[1], "--", "echo", "started")
    assert (result.returncode, result.stdout) == (2, "")
    assert "in use" in result.stderr and len(result.stderr.splitlines()) == 1
