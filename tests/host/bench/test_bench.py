"""tf-bench against a mock server. Figures are checked against each other, never against the clock."""

import json
import socket
import subprocess
import threading

import pytest

from host.bench.mock_server import MockServer

TOKENS = 8
ONE_CELL = ("--prompts", "code", "--sampling", "top-p", "--levels", 3)
COUNTERS = {"rounds": 1, "round.rows": 3, "round.bytes": 10**6, "experts.layer_rounds": 2, "experts.expected": 200}


@pytest.fixture
def server():
    with MockServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(build_dir, server):
    def run(*flags, url=server.url):
        command = [build_dir / "bin" / "tf-bench", "--url", url, "--tokens", TOKENS, *flags]
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture
def report(run):
    def report(*flags, repeats=1, status=0):
        result = run("--json", "--repeats", repeats, *flags)
        assert result.returncode == status, result.stdout + result.stderr
        report = json.loads(result.stdout)
        assert report["ok"] == (status == 0)
        return report

    return report


def timed(server):
    return [request for request in server.requests if request["max_tokens"] == TOKENS]


def test_cells_and_their_requests(report, server):
    cells = report("--levels", "1,2")["cells"]
    assert [(cell["prompt"], cell["sampling"], cell["streams"]) for cell in cells] == [
        (prompt, sampling, streams)
        for prompt in ("code", "chat")
        for sampling in ("greedy", "top-k", "top-p")
        for streams in (1, 2)
    ]
    for cell in cells:
        assert cell["total_tokens_per_second"] * cell["decode_seconds"] == pytest.approx(cell["streams"] * (TOKENS - 1))
        assert not {"rows_per_round", "distinct_experts", "bandwidth_share", "alone", "serial"} & set(cell)

    assert [request["max_tokens"] for request in server.requests[:6]] == [16, TOKENS, 16, 16, TOKENS, TOKENS]
    settings = {tuple(map(request.get, ("temperature", "top_k", "top_p", "seed"))) for request in server.requests}
    assert settings == {(0, None, None, None), *((1, k, 0.95, seed) for k in (20, -1) for seed in (1234, 1235))}
    for request in server.requests:
        assert (request["model"], request["ignore_eos"], request["stream"]) == ("mock", True, True)
        assert "prompt" in request or request["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize(("flags", "distinct"), [((), 20), (("--shared-prompt",), 2)])
def test_mixed_prompts_are_distinct_unless_shared(report, server, flags, distinct):
    report("--mixed", "--sampling", "greedy", "--levels", 20, *flags)
    assert sum("messages" in request for request in timed(server)) == 10
    assert len({json.dumps(request) for request in timed(server)}) == distinct


def test_equal_replies_pass(report, server):
    (cell,) = report(*ONE_CELL, "--alone", "--serial", repeats=2)["cells"]
    assert cell["alone"] == {"equal": 6, "unequal": 0, "failed": 0}
    assert cell["serial"] == {"equal": 3, "unequal": 0, "failed": 0}
    assert [request.get("draft") for request in timed(server)] == 9 * [None] + 3 * [False]


def test_a_reply_unlike_its_solo_run_fails(report, server):
    server.fault = lambda request: "other tokens" if request["seed"] == 1235 and len(timed(server)) <= 3 else None
    (cell,) = report(*ONE_CELL, "--alone", status=1)["cells"]
    assert cell["alone"] == {"equal": 2, "unequal": 1, "failed": 0}
    assert cell["problems"] == ["alone: stream 1 is unequal"]


def test_a_reply_that_drafts_change_fails(report, server):
    server.fault = lambda request: "other tokens" if "draft" in request else None
    (cell,) = report(*ONE_CELL, "--alone", "--serial", status=1)["cells"]
    assert (cell["alone"]["equal"], cell["serial"]["unequal"]) == (3, 3)


def test_a_missing_hash_matters_only_to_comparisons(report, server):
    server.fault = lambda _: "no hash"
    assert report(*ONE_CELL)["cells"][0]["total_tokens_per_second"] > 0
    assert report(*ONE_CELL, "--alone", status=1)["cells"][0]["alone"] == {"equal": 0, "unequal": 0, "failed": 3}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no done", "without [DONE]"),
        ("no usage", "no usage"),
        ("refused", "HTTP 400 from /v1/completions: the prompt is too long"),
        ("error event", "the lane failed"),
        ("not JSON", "not JSON"),
        ("cut", "broke off"),
    ],
)
def test_a_failed_stream_is_counted_and_left_out(report, server, fault, cause):
    server.fault = lambda request: fault if request["seed"] == 1234 else None
    (cell,) = report(*ONE_CELL, "--alone", status=1)["cells"]
    assert (cell["errors"], cell["alone"]) == (1, {"equal": 2, "unequal": 0, "failed": 1})
    assert cell["total_tokens_per_second"] * cell["decode_seconds"] == pytest.approx(2 * (TOKENS - 1))
    assert any(cause in problem for problem in cell["problems"])


def test_a_silent_server_times_out(report, server):
    server.fault = lambda request: "silent" if request["max_tokens"] == TOKENS else None
    assert "the server was silent for 1 s" in report(*ONE_CELL, "--timeout", 1, status=1)["cells"][0]["problems"]


def test_replies_in_few_pieces_have_no_rate(report, server):
    server.fault = lambda _: "few pieces"
    (cell,) = report(*ONE_CELL)["cells"]
    assert (cell["short_replies"], cell["total_tokens_per_second"]) == (3, None)


@pytest.mark.parametrize(("distinct", "routing"), [(182, "even"), (178, "SKEWED"), (222, "SKEWED")])
def test_counters_cover_the_timed_runs_alone(report, server, distinct, routing):
    server.per_token = COUNTERS | {"experts.distinct": distinct}
    server.counters.update(dict.fromkeys(server.per_token, 12345))
    (cell,) = report(*ONE_CELL, "--alone", "--bandwidth-gbs", 4)["cells"]
    assert (cell["rows_per_round"], cell["bytes_per_round"]) == (3, 10**6)
    assert (cell["distinct_experts"], cell["expected_experts"], cell["routing"]) == (distinct / 2, 100, routing)
    assert cell["bandwidth_share"] == pytest.approx((3 * TOKENS - 1) * 10**6 / cell["decode_seconds"] / 4e9)


@pytest.mark.parametrize(("has_tokenize", "form"), [(True, list), (False, str)])
def test_cold_prompts_are_fresh(report, server, has_tokenize, form):
    server.has_tokenize = has_tokenize
    result = report("--cold", "100,300", "--cold-only", repeats=3)
    assert result["cells"] == []
    for row, length in zip(result["cold"], (100, 300), strict=True):
        assert (row["prompt_tokens"], row["prefill_tokens_per_second"]) == (length, length / 0.5)
        assert row["prompt_tokens_per_second"] * row["time_to_first_token"] == pytest.approx(length)
    assert isinstance(server.requests[-1]["prompt"], form)
    assert len({str(request["prompt"][:30]) for request in server.requests}) == len(server.requests)


def test_a_refused_cold_prompt_fails(report, server):
    server.fault = lambda request: "refused" if isinstance(request["prompt"], list) else None
    (row,) = report("--cold", 100, "--cold-only", status=1)["cold"]
    assert (row["errors"], row["prompt_tokens_per_second"]) == (1, None)


def test_the_table_has_the_columns_that_the_server_can_fill(run, server):
    heading, line = run(*ONE_CELL, "--alone", url=server.url + "/v1/").stdout.splitlines()
    assert "experts" not in heading
    assert line.split()[:3] + line.split()[-1:] == ["code", "top-p", "3", "9/9"]
    server.per_token = COUNTERS | {"experts.distinct": 20}
    heading, line = run(*ONE_CELL).stdout.splitlines()
    assert "experts  expected  routing" in heading
    assert line.split()[-5:-2] == ["10.0", "100.0", "SKEWED"]


def test_sends_the_api_key(run, server):
    server.api_key = "sesame"
    assert run(*ONE_CELL, "--api-key", "sesame").returncode == 0
    assert "HTTP 401 from /v1/models: wrong key" in run(*ONE_CELL).stderr


def test_says_why_it_cannot_run(run, server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for result, cause in [
            (run(url=f"http://127.0.0.1:{closed.getsockname()[1]}"), "cannot connect"),
            (run(url=server.url.replace("http", "https")), "must start with http://"),
            (run("--levels", 0), "--levels"),
            (run("--sampling", "beam"), "beam"),
        ]:
            assert result.returncode == 2
            assert cause in result.stderr
