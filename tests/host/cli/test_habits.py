"""The words that users of other servers type."""

import pytest

from reference.server import Server


def test_serve_and_the_short_flags(build_dir, toy):
    with Server(build_dir, "serve", "-m", toy, "-c", 96, "--threads", 3, "--target", "cpu") as server:
        (model,) = server.get("/v1/models")["data"]
    assert (model["id"], model["context_length"]) == ("toy", 96)
    assert "3 threads" in server.log


@pytest.mark.parametrize(("words", "same"), [([], []), (["serve"], []), (["chat"], ["chat"])])
def test_help(tf_host, words, same):
    result = tf_host("help", *words)
    assert (result.returncode, result.stdout) == (0, tf_host(*same, "--help").stdout)


@pytest.mark.parametrize(
    ("words", "ours"),
    [
        ("serve --max-model-len 9", "use --context"),
        ("--max_model_len=9", "use --context"),
        ("chat --ctx-size 9", "use --context"),
        ("--served-model-name a", "use --name"),
        ("-m a -ngl 99", "use --target cuda"),
        ("-md a", "use --drafter"),
        ("--revision v1", "OWNER/NAME[@REVISION]"),
        ("run a", "tf-host chat"),
        ("serve owner/name", "use --model owner/name"),
    ],
)
def test_another_servers_word_gets_ours(tf_host, words, ours):
    result = tf_host(*words.split())
    assert (result.returncode, ours in result.stderr) == (2, True)


def test_a_system_prompt_outlasts_clear(build_dir, tf_host, toy):
    flags = ["-m", toy, "--target", "cpu", "--temperature", 0, "--max-tokens", 12, "--no-thinking"]
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    with Server(build_dir, *flags) as server:
        replies = [server.post("/v1/chat/completions", messages=messages[start:]) for start in (0, 1)]
    told, untold = (reply["choices"][0]["message"]["content"] + "\n" for reply in replies)
    assert tf_host("chat", *flags, "--system", "Be brief.", "Hi").stdout == told != untold
    assert tf_host("chat", *flags, "--system", "Be brief.", stdin="Hi\n/clear\nHi\n").stdout == 2 * told
