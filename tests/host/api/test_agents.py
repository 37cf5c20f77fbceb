"""Conversations in the shapes that Claude Code, Codex and opencode send."""

import itertools
import json
import re
from contextlib import closing

import pytest

from host.api.scripted import ScriptedServer, call
from host.api.talks import CITY, WEATHER, Chat, Messages, Responses

RULES = "Use the tools when they help."
QUESTION = "What is the weather in Paris?"
EPHEMERAL = {"cache_control": {"type": "ephemeral"}}
PATCH = "*** Begin Patch\n*** Add File: a.py\n+    x = 1\n*** End Patch\n"
CODEX_TOOLS = [
    {
        "type": "custom",
        "name": "apply_patch",
        "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"},
    },
    {"type": "namespace", "name": "mcp__sky", "description": "The sky", "tools": [{"type": "function", **WEATHER}]},
    {"type": "web_search", "external_web_access": False},
]
PREFILLED = [{"role": "user", "content": "Go"}, {"role": "assistant", "content": "{"}]
requests_sent = itertools.count()


def text(words, kind="text"):
    return {"type": kind, "text": words}


def claude_code(server, rules):
    talk = Messages(server, WEATHER)
    talk.fields |= {
        "max_tokens": 32000,
        "thinking": {"type": "adaptive", "display": "omitted"},
        "output_config": {"effort": "high"},
        "metadata": {"user_id": "someone"},
        "extra_query": {"beta": "true"},
        "extra_body": {"context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}},
    }

    def ask():
        header = f"x-anthropic-billing-header: cc_version=2.1.{next(requests_sent)}; cc_entrypoint=cli;"
        return talk.ask(True, system=[text(header), text(rules) | EPHEMERAL])

    return talk, ask


def codex(server, rules):
    talk = Responses(server, WEATHER)
    talk.history.append({"type": "message", "id": "msg_1", "role": "developer", "content": [text(rules, "input_text")]})
    talk.fields["tools"].append(CODEX_TOOLS[-1])
    fields = {
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "reasoning": {"summary": "auto"},
        "tool_choice": "auto",
    }

    def ask():
        answer = talk.ask(True, **fields, extra_body={"client_metadata": {"turn_id": str(next(requests_sent))}})
        talk.history = [
            item.model_dump() | {"content": None} if getattr(item, "type", "") == "reasoning" else item
            for item in talk.history
        ]
        return answer

    return talk, ask


def opencode(server, rules):
    talk = Chat(server, WEATHER)
    talk.history.append({"role": "system", "content": rules} | EPHEMERAL)
    return talk, lambda: talk.ask(True, max_tokens=4096, tool_choice="auto", top_p=1)


AGENTS = pytest.mark.parametrize("agent", [claude_code, codex, opencode])


@AGENTS
def test_the_second_turn_hits_the_cache(demo, agent):
    talk, ask = agent(demo, f"{RULES} You are {agent.__name__}.")
    talk.user(QUESTION)
    first = ask()
    talk.result(first.call_ids[0], "18°C")
    second = ask()
    assert second.text == "The weather in Paris: 18°C"
    assert first.cached < first.tokens[0] - 1 <= second.cached


@AGENTS
def test_every_turn_of_a_long_session_resumes_the_one_before(scripted, agent):
    talk, ask = agent(scripted, f"{agent.__name__} {RULES}\n" * 500)
    reasoning = "Let me think. " * 30
    scripted.say(f"{reasoning}</think>Looking.\n" + call("get_weather", city="A") + call("get_weather", city="B"))
    talk.user(QUESTION)
    first = last = ask()
    for _ in range(3):
        for call_id in last.call_ids:
            talk.result(call_id, "sunny " * 50)
        talk.history.append({"role": "system", "content": "The user is waiting."})
        before, last = last, ask()
        assert last.cached >= before.tokens[0] - 1
        # The reasoning came back, though sealed.
        assert last.tokens[0] - before.tokens[0] > len(scripted.tokens(reasoning + "sunny " * 100))
    talk.user("Thanks")  # the template now drops the reasoning since the first question
    assert ask().cached >= first.tokens[0] - 1


def test_custom_and_namespaced_tools_come_back_as_they_were_offered(build_dir, tmp_path):
    with ScriptedServer(build_dir, tmp_path) as server:
        said = call("apply_patch", input=PATCH) + call("mcp__sky__get_weather", city="12")
        server.say("</think>" + said)
        client, history = Responses(server).client, [{"role": "user", "content": "Go"}]
        patch, weather = client.responses.create(model="any", input=history, tools=CODEX_TOOLS).output
        assert (patch.type, patch.name, patch.input) == ("custom_tool_call", "apply_patch", PATCH)
        assert (weather.namespace, weather.name, weather.arguments) == ("mcp__sky", "get_weather", '{"city":"12"}')
        events = list(client.responses.create(model="any", input=history, tools=CODEX_TOOLS, stream=True))
        assert [event.delta for event in events if event.type == "response.custom_tool_call_input.delta"] == [PATCH]

        history += [patch, weather, {"type": "web_search_call", "id": "ws_1", "status": "completed"}]
        history += [{"type": "custom_tool_call_output", "call_id": patch.call_id, "output": "Done"}]
        count = client.responses.input_tokens.count
        assert count(input=history).input_tokens - count(
            input=[history[0], {"role": "assistant", "content": ""}, history[-1]]
        ).input_tokens == len(server.tokens(said))

        chat = server.post(
            Chat.PATH, messages=history[:1], tools=[{"type": "custom", "custom": {"name": "apply_patch"}}]
        )
        assert chat["choices"][0]["message"]["tool_calls"][0]["custom"] == {"name": "apply_patch", "input": PATCH}
        prompt = server.prompt_of(messages=history[:1], tools=CODEX_TOOLS)
        assert re.findall("<function>\n<name>(.*)</name>", prompt) == ["apply_patch", "mcp__sky__get_weather"]
        assert "start: /.+/" in prompt
    assert server.log.count("web_search") == 1


def test_an_overflow_is_worded_for_each_dialects_clients(demo):
    messages = [{"role": "user", "content": "7" * 9000}]
    size = demo.post("/tokenize", messages=messages, enable_thinking=False)["count"]
    assert demo.request("POST", Messages.PATH, {"messages": messages, "max_tokens": 9, "stream": True}) == (
        400,
        {
            "type": "error",
            "error": {"type": "invalid_request_error", "message": f"prompt is too long: {size} tokens > 8191 maximum"},
        },
    )
    for path, body, words in (
        (Chat.PATH, {"messages": messages, "stream": True}, "maximum context length is 8192 tokens"),
        (Responses.PATH, {"input": messages}, "exceeds the context window"),
    ):
        status, reply = demo.request("POST", path, body)
        assert (status, reply["error"]["code"]) == (400, "context_length_exceeded")
        assert words in reply["error"]["message"]

    # Codex looks for it only in a stream.
    with closing(demo.send("POST", Responses.PATH, {"input": messages, "stream": True})) as connection:
        last = json.loads(connection.getresponse().read().rpartition(b"data: ")[2])
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", "context_length_exceeded")


def test_messages_run_on_to_the_end_of_the_context(build_dir, tmp_path):
    with ScriptedServer(build_dir, tmp_path, "--context", 128) as server:
        server.say("7" * 200)
        answer = Messages(server).user("Go").ask(True)
    assert (answer.end, sum(answer.tokens[:2])) == ("model_context_window_exceeded", 128)


@pytest.mark.parametrize(
    ("path", "fields", "name"),
    [
        (Responses.PATH, {"previous_response_id": "resp_1"}, "'previous_response_id'"),
        (Responses.PATH, {"background": True}, "'background'"),
        (Responses.PATH, {"input": [{"type": "item_reference", "id": "1"}]}, "'input[0]'"),
        (Responses.PATH, {"input": [{"role": "user", "content": [{"type": "input_file"}]}]}, "'input[0].content[0]'"),
        (Responses.PATH, {"tool_choice": {"type": "web_search"}}, "'tool_choice.type'"),
        (Responses.PATH, {"tools": [{"type": "function", "name": "</s>"}], "tool_choice": "required"}, "'tool_choice'"),
        (Messages.PATH, {"messages": PREFILLED, "guided_json": CITY}, "assistant's last message"),
        (Responses.PATH, {"max_tokens": 5}, "'max_tokens'"),
        (Responses.PATH, {"response_format": {"type": "json_object"}}, "'response_format'"),
        (Messages.PATH, {"stop": ["a"]}, "'stop'"),
        (Chat.PATH, {"max_new_tokens": 5}, "'max_new_tokens'"),
        (Chat.PATH, {"stop_sequences": ["a"]}, "'stop_sequences'"),
        (Chat.PATH, {"mirostat": 2}, "'mirostat'"),
        (Chat.PATH, {"top_n_sigma": 1}, "'top_n_sigma'"),
        (Chat.PATH, {"typ_p": 0.2}, "'typ_p'"),
        (Chat.PATH, {"num_beams": 3}, "'num_beams'"),
        (Chat.PATH, {"lora": [{"id": 0}]}, "'lora'"),
        (Chat.PATH, {"mm_processor_kwargs": {"fps": 1}}, "'mm_processor_kwargs'"),
        (Chat.PATH, {"media_io_kwargs": {"video": {"num_frames": 2}}}, "'media_io_kwargs'"),
        (Chat.PATH, {"repeat_last_n": 4, "repeat_penalty": 1.5}, "'repeat_last_n'"),
        (Chat.PATH, {"repeat_last_n": 4, "repeat_penalty": 1, "presence_penalty": 1}, "'repeat_last_n'"),
        (Messages.PATH, {"mcp_servers": [{"name": "a"}]}, "'mcp_servers'"),
        (Messages.PATH, {"thinking": {"type": "deep"}}, "'thinking.type'"),
        (Messages.PATH, {"tools": [{"input_schema": CITY}]}, "'tools[0].name'"),
        (
            Messages.PATH,
            {"messages": [{"role": "user", "content": [{"type": "document", "source": {"type": "file"}}]}]},
            "base64 or a URL",
        ),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(scripted, path, fields, name):
    status, reply = scripted.request(
        "POST", path, {"input": "Go", "messages": [{"role": "user", "content": "Go"}]} | fields
    )
    assert (status, reply["error"]["type"], reply.get("type")) == (
        400,
        "invalid_request_error",
        "error" if path == Messages.PATH else None,
    )
    assert name in reply["error"]["message"]
