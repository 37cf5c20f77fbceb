"""Replies over REST, from random weights."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from reference import vocabulary
from reference.geometry import TOY
from reference.server import Server

COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
HELLO = [{"role": "user", "content": "hello"}]
FIXED = {"max_tokens": 60, "ignore_eos": True, "return_token_ids": True, "seed": 5}
SYMBOL_BYTES = {symbol: byte for byte, symbol in enumerate(vocabulary.byte_symbols())}
TOKEN_BYTES = {
    token: bytes(SYMBOL_BYTES[symbol] for symbol in text)
    for text, token in vocabulary.tokenizer_json(TOY.vocab)["model"]["vocab"].items()
    if token >= vocabulary.FIRST_BYTE or token in vocabulary.NOT_SPECIAL
}


def text_of(tokens):
    return b"".join(TOKEN_BYTES.get(token, b"") for token in tokens).decode(errors="replace")


def complete(server, prompt="once upon", **fields):
    return server.post(COMPLETIONS, prompt=prompt, **(FIXED | fields))


def ids(reply):
    return reply["choices"][0]["token_ids"]


def test_a_reply_reports_its_text_usage_and_digest(server):
    reply = complete(server)
    (choice,) = reply["choices"]
    prompt = server.post("/tokenize", prompt="once upon")["tokens"]
    assert choice["text"] == text_of(ids(reply))
    assert choice["finish_reason"] == "length"
    assert choice["prompt_token_ids"] == prompt
    assert reply["usage"] == {
        "prompt_tokens": len(prompt),
        "completion_tokens": 60,
        "total_tokens": len(prompt) + 60,
        "prompt_tokens_details": {"cached_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 0},
    }
    digest = hashlib.sha256(",".join(map(str, ids(reply))).encode()).hexdigest()
    stats = reply["tensorfold"]
    assert (stats["token_sha256"], stats["token_sha"]) == (digest, digest[:12])
    assert stats["tokens_per_second"] == pytest.approx(59 / stats["seconds"])
    assert stats["time_to_first_token"] >= stats["prefill_seconds"] > 0
    assert stats["sampling"] == {"temperature": 1, "top_k": 0, "top_p": 0.95, "min_p": 0, "seed": 5}
    assert reply["speculative"]["rounds"] == 60
    assert ids(complete(server, prompt)) == ids(reply)


def test_a_fresh_seed_is_reported_and_repeats_the_reply(server):
    first, second = complete(server, seed=None), complete(server, seed=None)
    assert ids(first) != ids(second)
    assert ids(complete(server, seed=first["tensorfold"]["sampling"]["seed"])) == ids(first)


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1}])
def test_each_cut_reaches_the_sampler(server, narrow):
    assert ids(complete(server, **narrow)) == ids(complete(server, temperature=0)) != ids(complete(server))


@pytest.mark.parametrize("thinking", [True, False])
def test_joined_chat_deltas_equal_the_whole_reply(server, thinking):
    request = FIXED | {"messages": HELLO, "chat_template_kwargs": {"enable_thinking": thinking}}
    whole = server.post(CHAT, **request)
    *events, totals = server.stream(CHAT, **request, stream_options={"include_usage": True})
    choices = [event["choices"][0] for event in events]
    message = whole["choices"][0]["message"]
    assert ("reasoning_content" in message) == thinking
    for field in ("role", "content", "reasoning_content"):
        assert "".join(choice["delta"].get(field, "") for choice in choices) == message.get(field, "")
    assert [token for choice in choices for token in choice["token_ids"]] == ids(whole)
    assert [choice["finish_reason"] for choice in choices] == [None] * (len(choices) - 1) + ["length"]
    assert events[-1]["tensorfold"]["token_sha"] == whole["tensorfold"]["token_sha"]
    resumed = {"prompt_tokens_details": {"cached_tokens": whole["usage"]["prompt_tokens"] - 1}}
    assert (totals["choices"], totals["usage"]) == ([], whole["usage"] | resumed)


def test_a_stop_string_ends_the_reply_at_the_token_that_completes_it(server):
    tokens = ids(complete(server))
    text = text_of(tokens)
    start = next(at for at in range(10, len(text)) if "\ufffd" not in text[at : at + 5])
    stop = text[start : start + 5]
    count = next(count for count in range(len(tokens) + 1) if stop in text_of(tokens[:count]))

    reply = complete(server, stop=["never said", stop])
    assert reply["choices"][0]["text"] == text[: text.index(stop)]
    assert reply["choices"][0]["finish_reason"] == "stop"
    assert ids(reply) == tokens[:count]
    events = server.stream(COMPLETIONS, prompt="once upon", stop=stop, **FIXED)
    assert "".join(event["choices"][0]["text"] for event in events) == reply["choices"][0]["text"]


@pytest.mark.parametrize("temperature", [0, 1])
def test_concurrent_replies_equal_their_solo_runs(build_dir, toy, target, temperature):
    def ask(number):
        prompt = [1300 + (number + 7 * i) % 700 for i in range(600 if number == 9 else 1 + 3 * number)]
        return ids(complete(server, prompt, temperature=temperature, seed=number, max_tokens=10 + number))

    with Server(build_dir, "--model", toy, "--target", target, "--parallel", 16, "--context", 2048) as server:
        solo = [ask(number) for number in range(20)]
        with ThreadPoolExecutor(20) as threads:
            assert list(threads.map(ask, range(20))) == solo
    assert len({tuple(tokens[:10]) for tokens in solo}) == 20


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("prompt_tokens", [1, 6000], ids=["reply", "prompt"])
def test_a_disconnect_frees_the_lane(server, stream, prompt_tokens):
    before = server.health()["generated_tokens"]
    request = {"prompt": [1300] * prompt_tokens, "max_tokens": 10_000, "ignore_eos": True, "stream": stream}
    client = server.send("POST", COMPLETIONS, request)
    server.wait_until(lambda model: model["lanes_busy"] == 1)
    client.close()
    server.wait_until(lambda model: model["lanes_busy"] == 0)
    assert server.health()["generated_tokens"] - before < 10_000


def test_a_disconnect_leaves_the_queue_and_harms_no_one(server):
    expected = ids(complete(server))
    endless = {"prompt": "a", "ignore_eos": True}
    running = [server.send("POST", COMPLETIONS, endless) for _ in range(4)]
    server.wait_until(lambda model: model["lanes_busy"] == 4)
    waiting = server.send("POST", COMPLETIONS, endless)
    server.wait_until(lambda model: model["queued"] == 1)
    waiting.close()
    server.wait_until(lambda model: (model["queued"], model["lanes_busy"]) == (0, 4))
    running.pop().close()
    assert ids(complete(server)) == expected
    for client in running:
        client.close()
    server.wait_until(lambda model: model["lanes_busy"] == 0)


def test_flags_are_defaults_that_a_request_beats(build_dir, toy):
    flags = ["--temperature", 0.5, "--top-k", 9, "--top-p", 0.7, "--min-p", 0.1, "--max-tokens", 7, "--no-thinking"]
    with Server(build_dir, "--model", toy, "--target", "cpu", "--context", 64, *flags) as server:
        reply = complete(server, max_tokens=None, top_k=3)
        assert reply["tensorfold"]["sampling"] == {
            "temperature": 0.5,
            "top_k": 3,
            "top_p": 0.7,
            "min_p": 0.1,
            "seed": 5,
        }
        assert len(ids(reply)) == 7
        assert len(ids(complete(server, max_tokens=9))) == 9
        assert len(ids(complete(server, [1300] * 60, max_tokens=None))) == 4
        assert server.post("/tokenize", messages=HELLO)["tokens"][-2:] == [12, 13]
        thinking = {"enable_thinking": True}
        assert server.post("/tokenize", messages=HELLO, chat_template_kwargs=thinking)["tokens"][-2:] == [12, 1010]
