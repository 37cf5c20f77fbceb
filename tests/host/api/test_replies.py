"""Exact replies, as each dialect writes them."""

import json

import pydantic
import pytest

from host.api.scripted import FAILURE, ScriptedServer, call
from host.api.talks import WEATHER, Chat, Messages, Responses, openai_client
from reference.server import Server


class Span(pydantic.BaseModel):
    first: int
    last: int | None


class Edit(pydantic.BaseModel):
    path: str
    text: str
    span: Span | None
    force: bool
    note: str | None


EDIT = {"name": "edit", "description": "Edits a file", "parameters": Edit.model_json_schema()}
ARGUMENTS = {"path": "123", "text": "    if é:\n\n", "span": {"first": 1, "last": None}, "force": True, "note": None}
EDIT_CALL = call("edit", **ARGUMENTS | {"span": json.dumps(ARGUMENTS["span"])})
CALLS = EDIT_CALL + call("get_weather", city="北京")
PARSED = [("edit", ARGUMENTS), ("get_weather", {"city": "北京"})]


def test_parallel_calls_are_typed_by_their_schemas(scripted, dialect, stream):
    scripted.say("Two things.</think>\nOn it 😀\n\n" + CALLS)
    answer = dialect(scripted, EDIT, WEATHER).user("Go").ask(stream)
    assert (answer.reasoning, answer.text, answer.calls, answer.end) == (
        "Two things.",
        "On it 😀",
        PARSED,
        dialect.CALLED,
    )
    assert len(set(answer.call_ids)) == 2
    assert dialect(scripted, EDIT, WEATHER).user("Go").ask(stream, **dialect.ONLY_ONE).calls == PARSED[:1]


def test_an_argument_keeps_a_special_token(scripted):
    scripted.say("</think>" + call("get_weather", city="a<|im_start|>é"))
    assert Chat(scripted, WEATHER).user("Go").ask(True).calls == [("get_weather", {"city": "a<|im_start|>é"})]


@pytest.mark.parametrize(
    ("fields", "tokens"),
    [
        ({"thinking": {"type": "disabled"}}, 0),
        ({"think": False}, 0),
        ({"reasoning": {"enabled": False}}, 0),
        ({"thinking": {"type": "enabled", "budget_tokens": 1}}, 3),
        ({"reasoning": {"max_tokens": 1}}, 3),
    ],
)
def test_a_chat_may_set_its_thinking_in_other_providers_words(demo, fields, tokens):
    reply = demo.post(Chat.PATH, messages=[{"role": "user", "content": "What is 17 + 25?"}], max_tokens=20, **fields)
    assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] == tokens


def test_the_stock_client_parses_arguments_with_pydantic(scripted):
    scripted.say("</think>" + EDIT_CALL)
    tools = [Chat.errors.pydantic_function_tool(Edit, name="edit")]
    reply = openai_client(scripted).chat.completions.parse(
        model="any", messages=[{"role": "user", "content": "Go"}], tools=tools, max_tokens=400
    )
    assert reply.choices[0].message.tool_calls[0].function.parsed_arguments == Edit(**ARGUMENTS)


@pytest.mark.parametrize("strict", [False, True])
def test_only_a_strict_tool_keeps_the_model_from_a_wrong_argument(scripted, dialect, strict):
    scripted.say("</think>" + call("pick", size="7"))
    schema = {"type": "object", "properties": {"size": {"enum": [1, 2]}}, "required": ["size"]}
    talk = dialect(scripted, {"name": "pick", "description": "Picks", "parameters": schema})
    for tool in talk.fields["tools"]:
        tool.get("function", tool)["strict"] = strict
    ((_, arguments),) = talk.user("Go").ask(False, **dialect.ONLY_ONE).calls
    assert arguments["size"] in ((1, 2) if strict else (7,))


def test_a_call_may_begin_inside_the_reasoning(scripted, dialect, stream):
    scripted.say("I will look." + call("get_weather", city="Oslo"))
    answer = dialect(scripted, WEATHER).user("Go").ask(stream)
    assert (answer.reasoning, answer.text, answer.calls) == ("I will look.", "", [("get_weather", {"city": "Oslo"})])


def test_a_call_drafted_in_the_reasoning_is_not_sent(scripted, dialect, stream):
    draft = "Maybe " + call("get_weather", city="Oslo")
    scripted.say(draft + "No.</think>Which city?")
    answer = dialect(scripted, WEATHER).user("Go").ask(stream)
    assert (answer.reasoning, answer.text, answer.calls, answer.end) == (draft + "No.", "Which city?", [], dialect.DONE)
    answer = dialect(scripted, WEATHER).user("Go").ask(stream, **{dialect.LIMIT: len(scripted.tokens(draft))})
    assert (answer.reasoning, answer.calls, answer.end) == (draft, [], dialect.CUT)


def test_the_thinking_budget_outlasts_a_draft(scripted):
    draft = call("get_weather", city="Oslo")
    scripted.say(draft + "and so on " * 20)
    budget = len(scripted.tokens(draft)) + 5
    answer = Chat(scripted, WEATHER).user("Go").ask(False, extra_body={"thinking_budget": budget})
    assert (answer.calls, answer.tokens[2]) == ([], budget + 2)


@pytest.mark.parametrize("strict", [False, True])
def test_calls_that_an_argument_quotes_stay_in_it(scripted, dialect, stream, strict):
    city = "Not " + call("get_weather", city="Bern") + "nor\n" + call("get_weather", city="Graz") + "but Oslo"
    scripted.say("</think>" + call("get_weather", city=city))
    talk = dialect(scripted, dict(WEATHER))
    for tool in talk.fields["tools"]:
        tool.get("function", tool)["strict"] = strict
    answer = talk.user("Go").ask(stream)
    assert (answer.text, answer.calls) == ("", [("get_weather", {"city": city})])


@pytest.mark.parametrize(
    ("sound", "slip"),
    [
        ("</parameter>\n", ""),
        ("</parameter>", "</parameter></parameter>"),
        ("</function>", "</functon>"),
        ("<tool_call>\n", ""),
    ],
)
def test_near_misses_and_python_literals_are_repaired(scripted, dialect, stream, sound, slip):
    scripted.say("</think>" + (call("edit", **ARGUMENTS) + call("get_weather", city="北京")).replace(sound, slip, 1))
    answer = dialect(scripted, EDIT, WEATHER).user("Go").ask(stream)
    assert (answer.text, answer.calls, answer.end) == ("", PARSED, dialect.CALLED)


def test_a_stray_closing_mark_stays_out_of_the_answer(scripted, dialect, stream):
    scripted.say("</think>\nIt ends at `</think>`.")
    assert dialect(scripted).user("Go").ask(stream, **dialect.NO_THINKING).text == "It ends at `</think>`."


def test_force_nonempty_content_makes_lone_reasoning_the_answer(scripted, dialect, stream):
    def ask(said, flag=True):
        scripted.say(said)
        talk = dialect(scripted, WEATHER).user("Go")
        answer = talk.ask(stream, extra_body={"chat_template_kwargs": {"force_nonempty_content": flag}})
        return answer.reasoning, answer.text, len(answer.calls)

    assert ask("Rain.") == ("", "Rain.", 0)
    assert ask("Rain.", flag=False) == ("Rain.", "", 0)
    assert ask("Hm.</think>Rain.") == ("Hm.", "Rain.", 0)
    assert ask("Hm.</think>" + call("get_weather", city="Oslo")) == ("Hm.", "", 1)
    with pytest.raises(dialect.errors.BadRequestError, match="force_nonempty_content"):
        ask("Rain.", flag="yes")


def test_a_stream_equals_the_whole_reply_wherever_the_limit_falls(scripted, dialect):
    text = "é</think>😀 " + call("get_weather", city="ü") + "ok" + call("x")
    scripted.say(text)
    talk = dialect(scripted, WEATHER)
    for limit in range(1, len(scripted.tokens(text)) + 1):
        answers = []
        for stream in (False, True):
            talk.history = []
            answers.append(talk.user("Go").ask(stream, **{dialect.LIMIT: limit}))
        assert answers[0] == answers[1]
        assert (answers[0].end, answers[0].tokens[1]) == (dialect.CUT, limit)
    assert (answers[0].text, len(answers[0].calls)) == ("😀\nok", 2)


@pytest.mark.parametrize("text", ["", "<tool_call>\nget_weather(1)\n</tool_call> and so on"])
def test_a_reply_without_a_sound_call_is_text(scripted, dialect, stream, text):
    scripted.say("</think>" + text)
    answer = dialect(scripted, WEATHER).user("Go").ask(stream)
    assert (answer.text, answer.calls, answer.end) == (text, [], dialect.DONE)


def test_a_stop_string_counts_in_the_answer_only(scripted, dialect, stream):
    scripted.say("not END</think>one EN two END three")
    answer = dialect(scripted, WEATHER).user("Go").ask(stream, extra_body={dialect.STOP: ["END"]})
    assert (answer.reasoning, answer.text, answer.end) == ("not END", "one EN two ", dialect.STOPPED)


def test_messages_name_the_stop_string_and_think_only_if_asked(scripted):
    scripted.say("one END")
    reply = scripted.post(Messages.PATH, messages=[{"role": "user", "content": "Go"}], stop_sequences=["zz", "END"])
    assert (reply["content"], reply["stop_sequence"]) == ([{"type": "text", "text": "one "}], "END")


def test_a_failure_in_the_model_becomes_the_clients_exception(scripted, dialect, stream):
    scripted.say("Well", FAILURE)
    with pytest.raises(dialect.errors.APIError, match="finite"):
        dialect(scripted).user("Go").ask(stream)


def test_logprobs_are_the_shown_contents(scripted, stream):
    scripted.say("hm</think>\nYes, é! END")
    chat = {
        "model": "any",
        "messages": [{"role": "user", "content": "Go"}],
        "stop": "END",
        "logprobs": True,
        "top_logprobs": 2,
    }
    client = openai_client(scripted)
    reply = client.chat.completions.create(**chat, stream=stream)
    entries = [entry for chunk in (reply if stream else [reply]) for entry in chunk.choices[0].logprobs.content]
    assert b"".join(bytes(entry.bytes) for entry in entries).decode() == "Yes, é! "
    assert all(len(entry.top_logprobs) == 2 and entry.top_logprobs[0].token == entry.token for entry in entries)
    assert [entry.top_logprobs[1].logprob for entry in entries] == [-40] * len(entries)

    talk = Responses(scripted).user("Go")
    talk.ask(stream, include=["message.output_text.logprobs"], top_logprobs=2, extra_body={"stop": "END"})
    assert [entry.model_dump() for entry in talk.history[-1].content[0].logprobs] == [
        entry.model_dump() for entry in entries
    ]


def test_logprobs_follow_text_that_was_held_back(scripted, stream):
    scripted.say("</think><b>é</b>\n{x}" + call("get_weather", city="Oslo") + "<i>Done")
    talk = Chat(scripted, WEATHER).user("Go")
    reply = talk.client.chat.completions.create(**talk.fields, messages=talk.history, logprobs=True, stream=stream)
    entries = [entry for chunk in (reply if stream else [reply]) for entry in chunk.choices[0].logprobs.content]
    assert b"".join(bytes(entry.bytes) for entry in entries).decode() == "<b>é</b>\n{x}\n<i>Done"


def test_the_plugin_declares_the_dialect(build_dir, tmp_path):
    with ScriptedServer(build_dir, tmp_path, dialect="json") as server:
        server.say('</think><tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n</tool_call>')
        assert Chat(server, WEATHER).user("Go").ask(True, **Chat.REQUIRED).calls == [("get_weather", {"city": "Oslo"})]
    with ScriptedServer(build_dir, tmp_path, dialect=None) as server:
        with pytest.raises(Chat.errors.BadRequestError, match="declares no tool dialect"):
            Chat(server, WEATHER).user("Go").ask(False)
        assert Chat(server, WEATHER).user("Go").ask(False, **Chat.NONE).calls == []


def test_the_plugin_declares_the_marks_of_a_call(build_dir, tmp_path):
    with ScriptedServer(build_dir, tmp_path, marks=("<tool_response>", "</tool_response>")) as server:
        server.say("</think>" + call("get_weather", city="Oslo").replace("tool_call", "tool_response"))
        for choice in ({}, Chat.REQUIRED):
            assert Chat(server, WEATHER).user("Go").ask(True, **choice).calls == [("get_weather", {"city": "Oslo"})]


def test_a_dialect_that_the_host_lacks_is_refused_at_load(build_dir, tmp_path):
    server = ScriptedServer(build_dir, tmp_path, dialect="pythonic")
    with pytest.raises(RuntimeError, match='tool dialect "pythonic", but this host reads only xml and json'), server:
        pass


def test_flags_set_the_thinking_of_requests_that_do_not(build_dir):
    with Server(build_dir, "--target", "cpu", "--thinking-budget", 3, "--reasoning-effort", "medium") as server:
        chat = {"messages": [{"role": "user", "content": "What is 17 + 25?"}], "temperature": 0, "max_tokens": 20}
        for fields, tokens in (({}, 3), ({"thinking_budget": 1}, 1)):
            usage = server.post(Chat.PATH, **chat, **fields)["usage"]
            assert usage["completion_tokens_details"]["reasoning_tokens"] == tokens + 2
        assert "effort" in ScriptedServer.prompt_of(server, **chat)
        assert "effort" not in ScriptedServer.prompt_of(server, **chat, reasoning_effort="high")
