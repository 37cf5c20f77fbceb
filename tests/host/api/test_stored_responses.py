"""previous_response_id and item_reference."""

import pytest

from host.api.scripted import ScriptedServer, call
from host.api.talks import WEATHER, Responses


def test_an_id_stands_for_the_whole_history(scripted, stream):
    whole, brief = Responses(scripted, WEATHER).user("Rain?"), Responses(scripted, WEATHER).user("Rain?")
    fields = {"instructions": "Be brief."}
    for said in ["Look.</think>" + call("get_weather", city="Oslo"), "Hm.</think>Yes.", "</think>Bye."]:
        scripted.say(said)
        expected = whole.ask(stream, instructions=fields["instructions"])
        if stream:
            with brief.client.responses.stream(**brief.fields, **fields, input=brief.history) as events:
                reply = events.get_final_response()
        else:
            reply = brief.client.responses.create(**brief.fields, **fields, input=brief.history)
        assert (reply.usage.input_tokens, reply.output_text) == (expected.tokens[0], expected.text)
        assert (reply.store, reply.previous_response_id) == (True, fields.get("previous_response_id"))
        fields, brief.history = {"instructions": "Be kind, and very brief.", "previous_response_id": reply.id}, []
        for talk, call_id in [(whole, "".join(expected.call_ids)), (brief, getattr(reply.output[-1], "call_id", ""))]:
            talk.result(call_id, "Wet") if call_id else talk.user("Thanks")


def test_a_reference_stands_for_its_item(scripted):
    def count(*items, **fields):
        return scripted.post("/v1/responses/input_tokens", input=items, **fields)["input_tokens"]

    scripted.say("Hm.</think>A long answer.")
    asked, reply = {"role": "user", "content": "Go"}, scripted.post(Responses.PATH, input="Go")
    references = [{"type": "item_reference", "id": item["id"]} for item in reply["output"]]
    assert count(asked, *references, asked) == count(asked, *reply["output"], asked)
    assert count(previous_response_id=reply["id"]) == count(asked, *reply["output"])


@pytest.mark.parametrize(("store", "key", "status"), [(True, "a", 200), (True, "b", 400), (False, "a", 400)])
def test_only_its_own_key_finds_a_stored_response(build_dir, tmp_path, store, key, status):
    with ScriptedServer(build_dir, tmp_path, "--api-key", "a", "--api-key", "b") as server:
        (tmp_path / "script").touch()
        first = server.request("POST", Responses.PATH, {"input": "Go", "store": store}, {"x-api-key": "a"})[1]
        body = {"input": "On", "previous_response_id": first["id"]}
        got, reply = server.request("POST", Responses.PATH, body, {"x-api-key": key})
    assert (first["store"], got) == (store, status)
    assert status == 200 or reply["error"]["code"] == "previous_response_not_found"
