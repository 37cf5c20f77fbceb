"""tf-host chat."""

import os
import pty
import subprocess

import pytest

from reference.server import Server


def test_one_shot_puts_the_answer_alone_on_stdout(tf_host, bundled_model, target):
    result = tf_host("chat", "--target", target, "--temperature", 0, "--model", bundled_model, "What is 17 + 25?")
    assert (result.returncode, result.stdout) == (0, "17 + 25 = 42.\n")
    assert "7 + 5 = 12" in result.stderr


def test_each_line_is_a_turn_and_gets_the_reply_that_rest_gives(build_dir, tf_host, toy, target):
    flags = ["--model", toy, "--target", target, "--temperature", 0, "--max-tokens", 20, "--no-thinking"]
    messages = []
    with Server(build_dir, *flags) as server:
        for _ in range(2):
            messages.append({"role": "user", "content": "again"})
            messages.append(server.post("/v1/chat/completions", messages=messages)["choices"][0]["message"])
    first, second = messages[1]["content"], messages[3]["content"]
    assert first != second
    result = tf_host("chat", *flags, stdin="again\nagain\n/clear\nagain\n")
    assert (result.returncode, result.stdout) == (0, f"{first}\n{second}\n{first}\n")
    from_windows = tf_host("chat", *flags, stdin="again\r\n \r\nagain\r\n/clear \r\nagain\r\n")
    assert from_windows.stdout == result.stdout


GREEDY = ["--temperature", "0", "--max-tokens", "20", "--no-thinking"]


def test_piped_input_comes_before_the_prompt(tf_host, toy):
    def answer(prompt, stdin=""):
        result = tf_host("chat", "--model", toy, *GREEDY, prompt, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    whole = answer("one\ntwo\n\nAnd?")
    assert answer("And?", "one\ntwo\n") == answer("And?", "\ufeffone\ntwo\r\n") == whole != answer("And?")


@pytest.mark.parametrize(
    ("stdin", "cause"), [("a\0b", "not UTF-8 text"), ("a" * (33 << 20), "more than 32")], ids=["binary", "endless"]
)
def test_piped_input_that_will_not_do(tf_host, stdin, cause):
    result = tf_host("chat", "And?", stdin=stdin)
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr


def test_input_that_is_slow_to_come_is_awaited(build_dir, tf_host, toy):
    words = ["chat", "--model", toy, *GREEDY, "And?"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([build_dir / "bin/tf-host", *words], text=True, **pipes) as process:
        assert any("waiting for standard input" in line for line in process.stderr)
        answer = process.communicate("cats\n", timeout=120)[0]
    assert (process.returncode, answer) == (0, tf_host(*words, stdin="cats\n").stdout)
    assert answer != tf_host(*words).stdout


@pytest.mark.parametrize("redirection", ["", "<&-", "0>/dev/null"], ids=["terminal", "closed", "nohup"])
def test_an_input_that_is_not_piped_does_not_hold_up_the_prompt(build_dir, redirection):
    ends = pty.openpty()
    script = f'exec "$0" chat --temperature 0 "What is 17 + 25?" {redirection}'
    try:
        answer = subprocess.check_output(["sh", "-c", script, build_dir / "bin/tf-host"], stdin=ends[1], timeout=120)
    finally:
        for end in ends:
            os.close(end)
    assert answer == b"17 + 25 = 42.\n"
