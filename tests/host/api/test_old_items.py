"""Clients send their history again, so nothing old in it may have a request refused."""

import base64

import pytest

from host.api.talks import CITY, WEATHER, Chat, Messages, Responses
from reference.media_parts import data_url, image, pdf, picture, user, video
from reference.server import Server

ASKED = {"role": "user", "content": "Open it."}
ANSWERED = {"role": "assistant", "content": "Done."}
CALL = {"id": "1", "type": "function", "function": {"name": "read", "arguments": "{}"}}
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"/>'
UNREADABLE = {
    "SVG": (image(SVG), "this one is an SVG"),
    "cut-off pixels": (image(picture(0)[:900]), "is cut off"),
    "no base64": (image("data:image/png;base64,@@"), "bad base64"),
    "a URL": (image("http://localhost/a.png"), "fetches no URLs"),
    "no clip": (video(data_url(b"words")), "must be an MP4"),
    "sound": ({"type": "input_audio"}, '"input_audio"'),
    "no text": ({"type": "text", "text": None}, "is required"),
    "no URL": ({"type": "image_url", "image_url": {}}, "is required"),
    "a file's id": ({"type": "file", "file": {"file_id": "1"}}, "no files are stored"),
    "an archive": ({"type": "file", "file": {"file_data": data_url(b"PK\3\4\0")}}, "must be a PDF or UTF-8 text"),
    "Latin-1": ({"type": "file", "file": {"file_data": data_url(b"caf\xe9")}}, "UTF-8"),
    "a cut-off PDF": ({"type": "file", "file": {"file_data": data_url(pdf("a")[:99])}}, "damaged or cut off"),
    "a scan": ({"type": "file", "file": {"file_data": data_url(picture(0, kind="PDF"))}}, "holds no text"),
}


def result(*parts):
    return [ASKED, {"role": "assistant", "tool_calls": [CALL]}, user(*parts) | {"role": "tool", "tool_call_id": "1"}]


def prompt(server, *messages):
    reply = server.post(Chat.PATH, messages=messages, max_tokens=1, return_token_ids=True)
    return server.post("/detokenize", tokens=reply["prompt_token_ids"])["prompt"]


def count(server, dialect, history, **fields):
    if dialect is Responses:
        return server.post("/v1/responses/input_tokens", input=history, **fields)["input_tokens"]
    if dialect is Messages:
        return server.post("/v1/messages/count_tokens", messages=history)["input_tokens"]
    return server.post("/tokenize", messages=history)["count"]


@pytest.mark.parametrize(("part", "cause"), UNREADABLE.values(), ids=UNREADABLE)
def test_what_cannot_be_read_is_a_note_unless_it_was_just_attached(demo, part, cause):
    for history in [result("Before", part, "After"), [user(part), ANSWERED, ASKED], [user(part), ASKED]]:
        note = prompt(demo, *history).partition("[This ")[2].partition("<|im_end|>")[0]
        assert " could not be read: " in note
        assert cause in note
    status, reply = demo.request("POST", Chat.PATH, {"messages": [user(part), ANSWERED, user("See", part)]})
    assert status == 400
    assert reply["error"]["message"].startswith(("'messages[2].content[1]'", "'messages[2].content[1]."))
    assert cause in reply["error"]["message"]


def test_a_note_takes_only_the_bad_pictures_place(demo):
    good, cut = image(picture(1, kind="GIF")), image(picture(0)[:900])
    svg_note = prompt(demo, *result(image(SVG))).partition("<tool_response>\n")[2].partition("\n")[0]
    cut_note = "[This image could not be read: the PNG file is cut off]"
    expected = prompt(demo, *result(cut_note, good, svg_note, "End"), user(good))
    assert prompt(demo, *result(cut, good, image(SVG), "End"), user(good)) == expected


def test_the_oldest_pictures_give_way_to_the_limit(build_dir, scripted):
    old, middle, new = (image(picture(0, 64 * width)) for width in (1, 2, 3))
    with Server(build_dir, "--target", "cpu", "--vision-max-images", 2) as server:
        note = "[This image could not be read: only the last 2 are shown]"
        assert prompt(server, *result(old, middle), user(new)) == prompt(server, *result(note, middle), user(new))
    assert "[This image could not be read: the model takes none]" in scripted.prompt_of(messages=result(old))


def test_a_file_is_its_text(demo, dialect):
    def part(file, kind):
        url = data_url(file, media_type=kind)
        if dialect is Messages:
            return {"type": "document", "title": "a", "source": {"type": "base64", "data": url.partition(",")[2]}}
        fields = {"filename": "a", "file_data": url}
        return {"type": "input_file", **fields} if dialect is Responses else {"type": "file", "file": fields}

    def asked(content):
        return [{"role": "user", "content": content}]

    text = "The first page.\n\n\nThe second."
    expected = count(demo, dialect, asked(f"a\n{text}"))
    for file in [part(pdf("The first page.", "The second."), "application/pdf"), part(text.encode(), "text/plain")]:
        assert count(demo, dialect, asked([file])) == expected
        if dialect is Chat:
            assert f"user\na\n{text}<|im_end|>" in prompt(demo, *asked([file]))


def test_a_file_is_known_by_its_content(demo):
    shown = {"type": "file", "file": {"file_data": data_url(picture(0), media_type="")}}
    assert prompt(demo, user(shown)) == prompt(demo, user(image(picture(0))))
    bare = {"type": "file", "file": {"file_data": base64.b64encode(b"\r\n" + pdf("Two")).decode()}}
    assert "\nOne\nTwo\n" in prompt(demo, *result(image(data_url(pdf("One"), media_type="application/pdf")), bare))


@pytest.mark.parametrize("arguments", ['{"city": "Par', "[1]", "Paris"])
def test_malformed_arguments_are_shown_as_they_came(demo, arguments):
    call = CALL | {"function": {"name": "read", "arguments": arguments}}
    text = prompt(demo, ASKED, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "No"})
    assert f"<parameter=malformed_arguments>\n{arguments}\n" in text


@pytest.mark.parametrize("data", [{"temp": 3}, [{"temp": 3}], 3])
def test_a_result_that_is_plain_data_is_its_json(demo, dialect, data):
    def history(content):
        if dialect is Responses:
            return [ASKED, {"type": "function_call"}, {"type": "function_call_output", "output": content}]
        if dialect is Messages:
            call, answer = {"type": "tool_use"}, {"type": "tool_result", "content": content}
            return [ASKED, {"role": "assistant", "content": [call]}, user(answer)]
        return [ASKED, {"role": "assistant", "tool_calls": [{}]}, {"role": "tool", "content": content}]

    text = "3" if data == 3 else '{"temp":3}'
    assert count(demo, dialect, history(data)) == count(demo, dialect, history(text))
    if dialect is Chat:
        assert f"<tool_response>\n{text}\n" in prompt(demo, *history(data))


def test_a_malformed_part_is_a_note_in_every_dialect(demo, dialect):
    plain = count(demo, dialect, [user(), ANSWERED, ASKED])
    for part in [7, None, {}, {"type": "text"}, {"type": "image"}, {"type": "input_image"}]:
        assert count(demo, dialect, [user(part), ANSWERED, ASKED]) > plain
        assert count(demo, dialect, [user(), ANSWERED | {"content": ["Done.", part]}, ASKED]) > plain


def test_a_picture_in_a_neighbouring_shape_is_read(demo):
    url = data_url(picture(0))
    data = url.partition(",")[2]
    for dialect, loose, strict in [
        (Messages, {"data": data, "mimeType": "image/png"}, {"source": {"type": "base64", "data": data}}),
        (Responses, {"image_url": {"url": url}}, {"image_url": url}),
    ]:
        kind = {"type": "image" if dialect is Messages else "input_image"}
        assert count(demo, dialect, [user(kind | loose)]) == count(demo, dialect, [user(kind | strict)])


def test_the_older_form_of_a_call_is_read(demo):
    older = [{"role": "assistant", "function_call": CALL["function"]}, {"role": "function", "content": "Yes"}]
    assert prompt(demo, ASKED, *older) == prompt(demo, *result("Yes"))


def test_items_of_other_servers_are_read_or_noted(demo):
    sent = {
        "type": "agent_message",
        "author": "/a",
        "recipient": "/b",
        "content": [{"type": "input_text", "text": "Go"}],
    }
    assert count(demo, Responses, [sent]) == count(demo, Responses, "Message from /a:\nGo")
    sealed = sent | {"content": [{"type": "encrypted_content"}]}
    assert count(demo, Responses, [sealed]) > count(demo, Responses, [sent])
    later = {"role": "system", "content": [{"type": "new_kind"}]}
    assert "could not be read" in prompt(demo, ASKED, later, ANSWERED, ASKED)
    damaged = {"type": "reasoning", "encrypted_content": "tf-host.1:@"}
    assert count(demo, Responses, [damaged, ASKED]) == count(demo, Responses, [ASKED])
    note = {
        "role": "system",
        "content": '[This item could not be read: it has type "compaction", which is not supported]',
    }
    assert count(demo, Responses, [{"type": "compaction"}, ASKED]) == count(demo, Responses, [note, ASKED])
    assert demo.request("POST", Responses.PATH, {"input": [ASKED, {"type": "compaction_trigger"}]})[0] == 400


def test_a_configuration_update_holds_from_there_on(demo):
    def receipt(*updates, **fields):
        items = [{"type": "configuration_update", **update} for update in updates]
        reply = demo.post(Responses.PATH, input=[ASKED, *items], max_output_tokens=12, **fields)
        return reply["usage"]["input_tokens"], reply["tensorfold"]["token_sha"]

    quiet, loud = ({"reasoning": {"effort": effort}} for effort in ("none", "high"))
    assert receipt(loud, quiet, **loud) == receipt(**quiet) != receipt(**loud)
    off, unknown = ({"reasoning": {"effort": effort}} for effort in ("disabled", "ultra"))
    assert receipt(off, **loud) == receipt(unknown, **quiet) == receipt(**quiet)
    form = {"text": {"format": {"type": "json_schema", "schema": CITY}}}
    assert receipt(form, **quiet) == receipt(**form, **quiet) != receipt(**quiet)

    weather, other = {"type": "function", **WEATHER}, {"type": "function", "name": "other"}
    changed, reference = weather | {"description": "Get the weather of any city"}, {"type": "function", "name": "other"}
    for updates, tools in [
        ([{"add": [{"definition": changed}]}], [changed, other]),
        ([{"remove": [reference]}], [weather]),
        ([{"remove": [reference]}, {"add": [{"reference": reference}]}], [weather, other]),
        ([{"replace": [{"reference": reference}]}], [other]),
    ]:
        assert receipt(*({"tools": update} for update in updates), tools=[weather, other]) == receipt(tools=tools)
