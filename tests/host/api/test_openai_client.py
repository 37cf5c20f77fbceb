"""The stock `openai` client against the default, bundled model."""

import pytest

from reference.server import Server

openai = pytest.importorskip("openai")

SUM = [{"role": "user", "content": "What is 17 + 25?"}]


@pytest.fixture(scope="module")
def client(build_dir, target):
    with (
        Server(build_dir, "--target", target, "--temperature", 0, "--api-key", "key") as server,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="key", max_retries=0) as connected,
    ):
        yield connected


def ask(client, messages, **options):
    return client.chat.completions.create(model="any", messages=messages, **options)


def test_reasoning_is_split_from_the_answer(client):
    reply = ask(client, SUM, extra_body={"return_token_ids": True})
    (choice,) = reply.choices
    assert (choice.message.content, choice.finish_reason) == ("17 + 25 = 42.", "stop")
    assert "7 + 5 = 12" in choice.message.reasoning_content
    assert reply.usage.completion_tokens_details.reasoning_tokens == choice.token_ids.index(13) + 1
    assert (reply.usage.completion_tokens, choice.token_ids[-1]) == (len(choice.token_ids), 11)
    assert [model.id for model in client.models.list()] == [reply.model] == ["demo"]


def test_the_clients_own_joining_of_a_stream_gives_the_whole_reply(client):
    whole = ask(client, SUM)
    with client.chat.completions.stream(model="any", messages=SUM, stream_options={"include_usage": True}) as stream:
        joined = stream.get_final_completion()
    assert joined.choices[0].message.content == whole.choices[0].message.content
    assert joined.choices[0].message.reasoning_content == whole.choices[0].message.reasoning_content
    assert joined.usage == whole.usage


def test_thinking_can_be_turned_off(client):
    options = {"extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}
    message = ask(client, [{"role": "user", "content": "Hello!"}], **options).choices[0].message
    assert "demo" in message.content
    assert not hasattr(message, "reasoning_content")


def test_a_stop_string_does_not_end_reasoning(client):
    message = ask(client, SUM, stop=" =").choices[0].message
    assert " =" in message.reasoning_content
    assert message.content == "17 + 25"


def test_ignore_eos_runs_to_the_limit(client):
    natural = ask(client, SUM).usage.completion_tokens
    reply = ask(client, SUM, max_completion_tokens=natural + 5, extra_body={"ignore_eos": True})
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (natural + 5, "length")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # the client deprecates this route
def test_a_completion_keeps_the_reasoning_mark_as_text(client):
    prompt = (
        "<|im_start|>system\n<|im_end|>\n<|im_start|>user\nWhat is 17 + 25?<|im_end|>\n<|im_start|>assistant\n<think>\n"
    )
    text = client.completions.create(model="any", prompt=prompt).choices[0].text
    assert text.endswith("</think>17 + 25 = 42.")
    chunks = client.completions.create(model="any", prompt=prompt, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == text


def test_errors_become_the_clients_exceptions(client):
    with pytest.raises(openai.BadRequestError) as refusal:
        ask(client, [{"role": "user", "content": "7" * 7500}], max_tokens=10**7, stream=True)
    assert refusal.value.code == "context_length_exceeded"
    with pytest.raises(openai.AuthenticationError):
        ask(client.with_options(api_key="wrong"), SUM)
