"""Metrics, the log, draining, a lost device and the heat gate."""

import json
import re
import signal
import time
from contextlib import ExitStack, closing

import pytest

from reference.operation import CHAT, eventually, fetch, metrics, post_bytes, question, read_answer


def test_metrics_agree_with_the_replies(serve):
    name = 'a "b"\\\nc'
    with serve("--name", name, "--parallel", 3, cache_gib=0.1) as server:
        long = question("Hello! " * 100)
        replies = [server.post(CHAT, **body) for body in (long, long, question(max_tokens=200))]
        assert server.request("POST", CHAT, {})[0] == 400
        eventually(lambda: metrics(server).get(("tf_host_http_requests_total", "400")) == 1)
        found = metrics(server)
    usages = [reply["usage"] for reply in replies]
    cached = sum(usage["prompt_tokens_details"]["cached_tokens"] for usage in usages)
    assert cached > 0
    expected = {
        "vllm:prompt_tokens_total": sum(usage["prompt_tokens"] for usage in usages),
        "vllm:generation_tokens_total": sum(usage["completion_tokens"] for usage in usages),
        "vllm:prefix_cache_hits_total": cached,
        "vllm:spec_decode_num_accepted_tokens_total": sum(reply["speculative"]["accepted"] for reply in replies),
        "vllm:time_to_first_token_seconds_sum": sum(reply["tensorfold"]["time_to_first_token"] for reply in replies),
        "vllm:e2e_request_latency_seconds_count": 3,
        "vllm:num_requests_running": 0,
        "tf_host_lanes": 3,
        "tf_host_model_up": 1,
    }
    assert {metric: found[metric, name] for metric in expected} == pytest.approx(expected)
    reasons = [reply["choices"][0]["finish_reason"] for reply in replies]
    for reason in ("stop", "length", "error"):
        assert found["vllm:request_success_total", name, reason] == reasons.count(reason)
    for bound in ("1", "50", "5000", "+Inf"):
        within = sum(usage["prompt_tokens"] <= float(bound) for usage in usages)
        assert found["vllm:request_prompt_tokens_bucket", name, bound] == within


def test_gauges_show_the_lanes_and_the_queue(serve, thermostat):
    thermostat.set(90)
    with serve("--parallel", 1) as server:
        with closing(server.send("POST", CHAT, question())), closing(server.send("POST", CHAT, question())):
            server.wait_until(lambda model: (model["lanes_busy"], model["queued"]) == (1, 1))
            found = metrics(server)
        assert found["vllm:num_requests_running", "demo"] == found["vllm:num_requests_waiting", "demo"] == 1
        assert 0 < found["vllm:kv_cache_usage_perc", "demo"] < 1
        eventually(lambda: metrics(server)["vllm:request_success_total", "demo", "abort"] == 2)


def test_a_request_is_one_line_and_no_text_or_key_is_logged(serve, thermostat):
    key = {"Authorization": "Bearer sesame"}
    with serve("--api-key", "sesame", env=thermostat.env | {"TF_LOG": "debug"}) as server:
        secret = question("Repeat after me: swordfish", max_tokens=99)
        reply = server.request("POST", CHAT + "?q=swordfish", secret, key)[1]
        assert "swordfish" in reply["choices"][0]["message"]["content"]
        assert server.request("POST", CHAT, secret | {"stop": {"swordfish": 1}}, key)[0] == 400
        with server.connect() as sock:
            sock.sendall(b"GET /\xc2\x9b2J HTTP/1.1\r\nX-Api-Key: swordfish\r\n\r\n")
            assert read_answer(sock)[0].status == 401
    assert "swordfish" not in server.log
    assert "sesame" not in server.log
    lines = sorted(re.findall(r"127\.0\.0\.1 (\w+ \S+ \d+) [\d.]+s(.*)", server.log))
    assert [line[0] for line in lines] == ["GET /%C2%9B2J 401", f"POST {CHAT} 200", f"POST {CHAT} 400"]
    counts = "prompt={prompt_tokens} cached=0 generated={completion_tokens} finish=stop".format(**reply["usage"])
    assert lines[1][1].startswith(f" model=demo seed=1 {counts}")


def test_sigterm_finishes_what_is_under_way_and_takes_no_more(serve, thermostat):
    request = post_bytes(CHAT, question())
    with serve("--parallel", 1) as server, ExitStack() as stack:
        used, running, queued, uploading = (stack.enter_context(server.connect()) for _ in range(4))
        used.sendall(request)
        sha = json.loads(read_answer(used)[1])["tensorfold"]["token_sha256"].encode()
        thermostat.set(90)
        uploading.sendall(request[:-5])
        running.sendall(post_bytes(CHAT, question(stream=True)))
        queued.sendall(request)
        server.wait_until(lambda model: (model["lanes_busy"], model["queued"]) == (1, 1))

        server.process.terminate()
        eventually(lambda: "draining" in server.log)
        with pytest.raises(ConnectionRefusedError):
            server.connect()
        used.sendall(request)
        response, body = read_answer(used)
        assert (response.status, response.headers["Retry-After"]) == (503, "1")
        assert b"shutting down" in body
        uploading.sendall(request[-5:])
        thermostat.set(40)
        assert all(sha in read_answer(sock)[1] for sock in (running, queued, uploading))
        assert server.process.wait(60) == 0


@pytest.mark.parametrize(
    ("seconds", "signals"), [(0.1, [signal.SIGTERM]), (999, [signal.SIGTERM] * 2), (999, [signal.SIGINT])]
)
def test_a_drain_has_an_end(serve, thermostat, seconds, signals):
    thermostat.set(90)
    with serve("--drain-seconds", seconds) as server, closing(server.send("POST", CHAT, question())):
        server.wait_until(lambda model: model["lanes_busy"] == 1)
        for number in signals:
            server.process.send_signal(number)
            eventually(lambda: re.search("draining|stopping", server.log))
        assert server.process.wait(60) == 0


def test_heat_holds_prompts_between_its_limits_and_changes_no_token(serve, thermostat):
    with serve() as server:
        thermostat.set(85)
        cool = server.post(CHAT, **question())
        thermostat.set(85.5)
        with closing(server.send("POST", CHAT, question())) as client:
            eventually(lambda: "prompts wait" in server.log)
            thermostat.set(75.5)
            time.sleep(0.5)  # several readings
            # A prompt of one token has no piece to wait with.
            assert server.post("/v1/completions", prompt=[5], max_tokens=3, ignore_eos=True)
            assert server.health()["lanes_busy"] == 1
            thermostat.set(75)
            assert cool["tensorfold"]["token_sha256"].encode() in client.getresponse().read()
    assert server.log.count("heat_wait_s=") == 1


def test_without_a_thermal_zone_it_warns_once_and_runs(serve, thermostat, tmp_path):
    with serve(env=thermostat.env | {"TF_HEAT_ROOT": str(tmp_path / "absent")}) as server:
        assert [
            fetch(server, "GET", "/health").status,
            *(server.request("POST", CHAT, question())[0] for _ in "ab"),
        ] == [200] * 3
    assert server.log.count("no thermal zone") == 1


@pytest.mark.parametrize(
    ("high", "low", "cause"), [("85", "", "needs both"), ("70", "80", "is above"), ("85C", "75", 'not "85C"')]
)
def test_bad_heat_limits_stop_the_start(tf_host, monkeypatch, high, low, cause):
    monkeypatch.setenv("TF_HEAT_HIGH", high)
    monkeypatch.setenv("TF_HEAT_LOW", low)
    done = tf_host("--port", 0)
    assert done.returncode == 1
    assert cause in done.stderr


@pytest.mark.nvcc
def test_kernel_records_are_served_as_the_command_prints_them(serve, tf_host):
    printed = json.loads(tf_host("plugins", "--json").stdout)["data"]
    with serve() as server:
        served = server.get("/v1/plugins/kernels")["data"]
    assert served == [{key: plugin[key] for key in ("name", "build_id", "kernels")} for plugin in printed]
    assert any(plugin["kernels"] for plugin in served)
