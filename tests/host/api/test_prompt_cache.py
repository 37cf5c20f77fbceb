"""What hits the prompt cache, as a client sees it. Replies are compared with a server without cache or drafts."""

import random

import pytest

from reference import standin
from reference.server import Server

# For the template's own tokens around a message.
SLACK = 24


def words(seed, count=60):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices("aeioustnrl", k=4)) for _ in range(count))


def message(role, content):
    return {"role": role, "content": content}


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def length(reply):
    return reply["usage"]["prompt_tokens"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return standin.write("toy-super", tmp_path_factory.mktemp("cache") / "model")


@pytest.fixture(scope="module")
def flags(model, target):
    return ["--model", model, "--target", target, "--context", 4096, "--parallel", 2]


@pytest.fixture(scope="module")
def host(build_dir, flags):
    with Server(build_dir, *flags, "--draft-depth", 3) as server:
        yield server


@pytest.fixture(scope="module")
def ask(build_dir, flags, host):
    with Server(build_dir, *flags, "--no-drafts", "--prompt-cache-gib", 0) as plain:

        def ask_both(server=host, **fields):
            path = "/v1/chat/completions" if "messages" in fields else "/v1/completions"
            fields = {"max_tokens": 24, "seed": 5, "ignore_eos": True, **fields}
            reply, expected = server.post(path, **fields), plain.post(path, **fields)
            assert reply["tensorfold"]["token_sha256"] == expected["tensorfold"]["token_sha256"]
            assert cached(expected) == expected["speculative"]["drafted"] == 0
            return reply

        yield ask_both


def test_a_repeated_prompt_hits_with_drafts_on_or_off(ask, host):
    prompt = random.Random(0).choices(range(20, 200), k=300)
    assert cached(ask(prompt=prompt)) == 0
    before = host.health()["counters"]
    drafted, plain = ask(prompt=prompt), ask(prompt=prompt, draft=False)
    after = host.health()["counters"]
    assert cached(drafted) == cached(plain) == 299
    assert drafted["speculative"]["drafted"] == after["drafted"] - before["drafted"] > 0
    assert plain["speculative"]["drafted"] == 0
    assert after["cache_hits"] == before["cache_hits"] + 2
    assert after["drafter_seconds"] > before["drafter_seconds"]


@pytest.mark.parametrize("thinking", [True, False])
def test_the_next_turn_resumes_after_the_answer_as_the_template_writes_it(ask, build_dir, flags, thinking):
    # The combining accent would shift every later byte if the tokenizer normalized it.
    messages = [message("user", words(1) + " e\u0301 <|im_end|>")]
    fields = {"chat_template_kwargs": {"enable_thinking": thinking}}
    with Server(build_dir, *flags) as server:
        first = ask(server, messages=messages, **fields)
        answer = first["choices"][0]["message"]
        if thinking:  # the answer is empty, which leaves too little to be worth a state
            least = length(first) - 1
        else:
            server.wait_until(lambda health: health["counters"]["cache_saves"] == 2)
            least = length(first) + 8
        messages += [answer, message("user", "and?")]
        second = ask(server, messages=messages, **fields)
    assert cached(second) >= max(least, length(second) - 2 * SLACK)


def test_an_edited_question_and_a_shared_system_prompt_hit(ask):
    system = [message("system", words(2))]
    history = [*system, message("user", words(3)), message("assistant", words(4))]
    ask(messages=[*history, message("user", words(5))])
    for start in (history, system):
        reply = ask(messages=[*start, message("user", "other")])
        assert length(reply) - SLACK <= cached(reply) < length(reply)


def test_states_on_disk_outlive_a_restart_but_not_a_change_of_weights(ask, build_dir, flags, tmp_path):
    model = standin.write("toy-super", tmp_path / "model")  # no running server may have it open

    def serve_once():
        with Server(build_dir, *flags[2:], "--model", model, "--prompt-cache-disk", tmp_path / "states") as server:
            return cached(ask(server, prompt=list(range(20, 120))))

    assert [serve_once(), serve_once()] == [0, 99]
    next(model.glob("*.safetensors")).touch()
    assert serve_once() == 0


def test_bad_flags_are_named(tf_host, flags, tmp_path):
    (tmp_path / "file").touch()
    for extra, status, text in [
        (["--prompt-cache-disk", tmp_path / "file" / "states"], 1, "Not a directory"),
        (["--prompt-cache-disk", tmp_path, "--prompt-cache-gib", 0], 2, "needs the prompt cache"),
        (["--prompt-cache-gib", -1], 2, "--prompt-cache-gib"),
        (["--drafter", tmp_path / "absent"], 1, "there is no such folder"),
        (["--drafter", tmp_path, "--no-drafts"], 2, "excludes"),
    ]:
        done = tf_host(*flags, "--port", 0, *extra)
        assert (done.returncode, text in done.stderr) == (status, True), done.stderr
