"""tf-host chat."""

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
