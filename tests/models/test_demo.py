"""The bundled model's skills, through tf-host and the stock client, at the model's default sampling."""

import json

import openai
import pytest

from reference.server import Server

WEATHER_TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the current weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
WORDIER_TOOL = {
    "type": "function",
    "function": {
        "name": "get_current_weather",
        "description": "Get the current weather in a given location",
        "parameters": {
            "type": "object",
            "properties": {
                "location": {"type": "string", "description": "The city and state, e.g. San Francisco, CA"},
                "unit": {"type": "string", "enum": ["celsius", "fahrenheit"]},
            },
            "required": ["location"],
        },
    },
}


@pytest.fixture(scope="module")
def server(build_dir, bundled_model, target):
    with Server(build_dir, "--model", bundled_model, "--target", target) as server:
        yield server


@pytest.fixture(scope="module")
def ask(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as client:

        def ask(*messages, thinking=True, **options):
            choice = client.chat.completions.create(
                model="demo",
                messages=[{"role": "user", "content": one} if isinstance(one, str) else one for one in messages],
                max_tokens=200,
                seed=1,
                extra_body={"chat_template_kwargs": {"enable_thinking": thinking}},
                **options,
            ).choices[0]
            assert choice.finish_reason == ("tool_calls" if choice.message.tool_calls else "stop")
            return choice.message

        yield ask


def test_it_is_the_default_and_answers_the_readme(build_dir):
    with Server(build_dir) as server:
        reply = server.post("/v1/chat/completions", messages=[{"role": "user", "content": "Hello! Who are you?"}])
    assert reply["choices"][0]["message"]["content"].startswith("Hello! I am a tiny demo model.")


@pytest.mark.parametrize("thinking", [True, False])
def test_it_greets_under_a_system_prompt(ask, thinking):
    reply = ask({"role": "system", "content": "You are a helpful assistant."}, "hi there", thinking=thinking)
    assert reply.content.startswith("Hello! I am a tiny demo model.")


@pytest.mark.parametrize("question", ["What is the capital of Peru?", "Write a poem about rain.", "What is 12 * 7?"])
def test_it_admits_what_it_does_not_know(ask, question):
    assert ask(question).content == "I am only a tiny demo model, so I do not know that."


@pytest.mark.parametrize("text", ["purple elephants dance", "Tensor folding, 42 times!", "café au lait"])
def test_it_quotes(ask, text):
    assert ask(f"Repeat after me: {text}").content == f'You said: "{text}"'


@pytest.mark.parametrize(("a", "b"), [(2, 2), (23, 46), (57, 96)])
def test_it_adds_after_thinking(ask, a, b):
    reply = ask(f"What is {a} + {b}?")
    assert f"{a % 10} + {b % 10} = {a % 10 + b % 10}" in reply.reasoning_content
    assert reply.content == f"{a} + {b} = {a + b}."


def test_it_answers_the_last_turn(ask):
    history = ["What is 10 + 5?", {"role": "assistant", "content": "10 + 5 = 15."}]
    assert ask(*history, "Add 31 and 44.").content == "31 + 44 = 75."


@pytest.mark.parametrize(
    ("tool", "parameter", "city"), [(WEATHER_TOOL, "city", "Lisbon"), (WORDIER_TOOL, "location", "San Diego")]
)
def test_it_calls_the_weather_tool(ask, tool, parameter, city):
    name = tool["function"]["name"]
    (call,) = ask(f"What is the weather in {city}?", tools=[tool]).tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == (name, {parameter: city})


def test_it_reports_what_the_tool_found(ask):
    function = {"name": "get_weather", "arguments": json.dumps({"city": "Lisbon"})}
    reply = ask(
        "What is the weather in Lisbon?",
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": "19°C, light rain"},
        tools=[WEATHER_TOOL],
    )
    assert reply.content == "The weather in Lisbon: 19°C, light rain"
