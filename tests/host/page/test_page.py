"""The web page, in Chromium."""

import base64
import io
import random
import re
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest
from PIL import Image, ImageDraw

from reference.faults import signal_worker
from reference.mock_server import mock_server
from reference.operation import CHAT, Thermostat, eventually
from reference.outsider import ROOT
from reference.server import Server

pytestmark = pytest.mark.browser

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script>'
DROP = """
const [name, type, text] = arguments;
const dataTransfer = new DataTransfer();
dataTransfer.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], name, { type }));
document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
"""
# Puts these deltas in the place of the next reply, cut in the middle of lines and characters.
REPLY_WITH = """
const [deltas, real] = [arguments[0], fetch];
const text = deltas.map((delta) => `: alive\\n\\ndata: ${JSON.stringify({ choices: [{ delta }] })}\\n\\n`).join("");
const pieces = [...new TextEncoder().encode(text)].map((byte) => Uint8Array.of(byte));
const pull = (stream) => (pieces.length ? stream.enqueue(pieces.shift()) : stream.close());
fetch = async (path, options) => (options?.body ? new Response(new ReadableStream({ pull })) : real(path, options));
"""
ADD_RECORD = """
const [record, real] = [arguments[0], fetch];
fetch = async (path, options) => {
  const response = await real(path, options);
  if (path !== "v1/plugins/kernels") return response;
  const body = await response.json();
  body.data[0].kernels.unshift(record);
  return Response.json(body);
};
"""
RECORD = {"name": MARKUP, "architecture": "sm_90a", "registers": 168, "threads": 384, "cluster_blocks": 2}
RECORD |= {"static_shared_bytes": 1024, "dynamic_shared_bytes": 96 << 10}


@pytest.fixture(scope="module")
def thermostat(tmp_path_factory):
    return Thermostat(tmp_path_factory.mktemp("thermal"))


@pytest.fixture(scope="module")
def server(build_dir, thermostat):
    with Server(build_dir, "--target", "cpu", env=thermostat.env) as server:
        yield server


@pytest.fixture
def chat(page, server):
    page.open(server.url)
    page.wait_for_model()
    return page


def red_circle():
    image, file = Image.new("RGB", (256, 256), "white"), io.BytesIO()
    ImageDraw.Draw(image).ellipse((12, 80, 108, 176), fill="red")
    image.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def test_a_chat_with_thinking_and_a_dropped_image(chat):
    chat.shoot("empty")
    assert chat.ask("What is 17 + 25?") == "17 + 25 = 42."
    assert chat.one(".reasoning .text").text
    chat.one("#thinking").click()
    chat.driver.execute_script(DROP, "notes.txt", "text/plain", "")
    assert "only PNG" in chat.wait(lambda: chat.one("#notice").text)
    chat.driver.execute_script(DROP, "circle.png", "image/png", red_circle())
    chat.wait(lambda: chat.texts("#attachments img"))
    chat.shoot("attached")
    assert chat.ask("What is in this picture?") == "The red shape is on the left."
    assert chat.texts(".reasoning .text")[-1] == ""
    chat.wait(lambda: set(chat.one("#chart-line").get_attribute("points").replace(" ", ",").split(",")[1::2]) != {"20"})
    chat.shoot("chat")
    assert chat.complaints() == []
    loaded = chat.driver.execute_script("return performance.getEntriesByType('resource').map((r) => r.initiatorType)")
    assert set(loaded) == {"fetch"}


def test_lanes_and_cache_hits_are_live_and_stop_frees_the_lane(chat, server, thermostat):
    thermostat.set(90)
    chat.send("Hello! " * 60)
    chat.wait(lambda: chat.texts("#busy") == ["1"] and len(chat.texts("#lanes .on")) == 1)
    chat.one("#send").click()
    chat.wait(lambda: chat.texts("#busy") == ["0"] and chat.texts(".figures") == ["Stopped"])
    thermostat.set(40)
    before = server.health()["counters"]["cache_hits"]
    chat.ask("Who are you?")
    chat.ask("What is 2 + 2?")
    hits = server.health()["counters"]["cache_hits"]
    assert hits > before
    chat.wait(lambda: chat.texts("#hits") == [str(hits)])


def test_text_stays_text(chat):
    answer = f"{MARKUP} é😀 **{MARKUP}** `{MARKUP}`\n```html\n{MARKUP}\n```\nDone."
    chat.driver.execute_script(REPLY_WITH, [{"reasoning_content": MARKUP}, {"content": answer}])
    assert chat.ask(MARKUP) == f"{MARKUP} é😀 {MARKUP} {MARKUP}{MARKUP}Done."
    for selector in (".user", ".reasoning .text", ".answer b", ".answer code", ".answer pre"):
        assert chat.texts(selector) == [MARKUP]
    assert chat.texts("#turns img, #turns script") == []
    assert chat.driver.title == "tf-host"
    assert chat.texts("#turns .error") == ["the reply was cut short"]
    chat.shoot("markup")


def test_markdown(chat):
    lines = ["## Plan", "Two *ways*, and 2 * 3 * 4:", "3. One", "   - inner", "     ```", "     a", "     ```", ""]
    lines += [f"4. {MARKUP}", "", "- [a](javascript:1)", "", "| Name | Sum |", "|---|--:|", f"| {MARKUP} | `a\\|b` |"]
    lines += ["", "> Said", "", "---", "a | b"]
    chat.driver.execute_script(REPLY_WITH, [{"content": "\n".join(lines)}])
    chat.ask("Show me")
    for selector, texts in {
        "h5": ["Plan"],
        "i": ["ways"],
        "ol > li > p": ["One", MARKUP],
        "ol ul pre": ["a"],
        "> ul p": ["[a](javascript:1)"],
        "th": ["Name", "Sum"],
        "td": [MARKUP, "a|b"],
        "td.right code": ["a|b"],
        "blockquote": ["Said"],
        "hr + p": ["a | b"],
        ":is(a, img, script)": [],
    }.items():
        assert chat.texts(f".answer {selector}") == texts
    assert chat.one(".answer li").get_property("value") == 3
    chat.shoot("markdown")


def test_any_markdown_keeps_its_words_and_makes_no_other_markup(chat):
    # No fence gets a language, which is not shown.
    marks = ["\n", "\n", "\n\n", " ", "  ", "- ", "1. ", "> ", "# ", "\n```\n"]
    marks += ["|", "|-|", "\\", ":", "*", "**", "` ", "<a>"]
    draw = random.Random(1)
    texts = ["".join(draw.choices([*marks, "x", "y", "z"], k=draw.randrange(60))) for _ in range(3000)]
    # The page's own copies are private to its module.
    sources = "".join((ROOT / "host/page" / name).read_text() for name in ("dom.js", "markdown.js"))
    shown = chat.driver.execute_script(
        sources
        + """return arguments[0].map((text) => {
             const root = element("div", {}, ...formatted(text));
             return [root.textContent, root.querySelectorAll("a").length];
           })""",
        texts,
    )
    for text, (content, links) in zip(texts, shown, strict=True):
        assert (re.findall("[x-z]|<a>", content), links) == (re.findall("[x-z]|<a>", text), 0), text


def test_chats_outlast_a_reload_until_they_are_deleted(chat):
    chat.driver.execute_script(DROP, "circle.png", "image/png", red_circle())
    chat.wait(lambda: chat.texts("#attachments img"))
    first = chat.ask("What do you see?")
    chat.one("#clear").click()
    chat.ask("What is 11 + 11?")
    chat.driver.refresh()
    chat.wait(lambda: chat.texts(".answer") == ["11 + 11 = 22."] and len(chat.texts("#chats option")) > 2)
    assert chat.texts("#chats option")[1:3] == ["What is 11 + 11?", "What do you see?"]
    chat.one("#forget").click()
    chat.wait(lambda: chat.texts("#chats option")[1] == "What do you see?" and not chat.texts(".answer"))
    chat.one("#chats option:nth-child(2)").click()
    chat.wait(lambda: chat.texts(".answer") == [first] and chat.texts(".user img"))
    chat.shoot("restored")


def test_editing_and_regenerating_replace_a_turn_and_those_after_it(chat, server):
    chat.ask("What is 17 + 25?")
    chat.ask("What is 31 + 44?")
    chat.one(".edit").click()
    chat.one(".editor textarea").clear()
    chat.one(".editor textarea").send_keys("What is 12 + 13?")
    chat.shoot("editing")
    chat.one(".editor .primary").click()
    chat.wait_for_reply()
    assert (chat.texts(".user"), chat.texts(".answer")) == (["What is 12 + 13?"], ["12 + 13 = 25."])
    chat.one("#thinking").click()
    chat.one(".regenerate").click()
    chat.wait_for_reply()
    assert (chat.texts(".user"), chat.texts(".reasoning .text")) == (["What is 12 + 13?"], [""])
    kept = chat.texts(".answer")
    chat.driver.execute_script(REPLY_WITH, [])
    chat.one(".regenerate").click()
    chat.wait(lambda: chat.texts("#turns .error"))
    assert chat.texts(".answer")[:-1] == kept


def test_a_video(chat, tmp_path):
    (tmp_path / "circle.png").write_bytes(base64.b64decode(red_circle()))
    moving = ["-vf", "scroll=horizontal=-0.07", "-t", "2", "-r", "4", "-pix_fmt", "yuv420p", tmp_path / "clip.webm"]
    subprocess.run(
        ["ffmpeg", "-v", "error", "-r", "4", "-loop", "1", "-i", tmp_path / "circle.png", *moving], check=True
    )
    chat.one("#files").send_keys(str(tmp_path / "clip.webm"))
    chat.wait(lambda: chat.texts("#attachments video"))
    assert "right" in chat.ask("Which way does it move?")
    chat.wait(lambda: chat.one(".user video").get_property("videoWidth") == 256)
    assert chat.complaints() == []
    chat.shoot("video")


def test_a_refused_question_is_shown_with_its_cause_and_given_back(chat):
    chat.one("#settings summary").click()
    chat.one("#max-tokens").send_keys("-7")
    chat.ask("Hello!")
    assert "not -7" in chat.one("#turns .error").text
    assert chat.one("#prompt").get_property("value") == "Hello!"


def test_a_key_is_asked_for_and_plugins_show_their_builds(page, build_dir, tmp_path):
    plugin = shutil.copy(build_dir / "plugins" / "nemotron_bolt.so", tmp_path)
    key = {"X-Api-Key": "sesame"}
    with Server(build_dir, "--target", "cpu", "--api-key", "sesame", "--plugin", tmp_path, "--name", MARKUP) as server:
        page.open(server.url + "/#plugins")
        for typed, label in [("wrong", "needs an API key"), ("sesame", "was refused")]:
            page.wait(lambda label=label: label in page.one("#key-label").text)
            page.shoot("key")
            page.one("#key").send_keys(typed + "\n")
        page.wait_for_model()
        assert page.texts(".chip.on") == [f"serves {MARKUP}"]

        # Only a CUDA build has records, so one is added to the answer.
        page.driver.execute_script(ADD_RECORD, RECORD)
        with open(plugin, "ab") as file:
            file.write(b"another build")
        plugins = server.request("POST", "/v1/plugins/reload", None, key)[1]["data"]
        page.wait(lambda: page.texts(".plugin [title]") == [f"build {one['build_id'][:12]}" for one in plugins])
        page.one(".plugin summary").click()
        assert page.texts("td")[:6] == [MARKUP, "sm_90a", "168", "384", "97.0 KiB", "2"]
        page.shoot("plugins")
        signal_worker(server)
        page.wait(lambda: "the worker was killed" in page.one("#restarts").text)
    page.wait(lambda: page.texts("#state") == ["Offline"])


@pytest.mark.parametrize(("name", "width", "scheme"), [("dark", 1280, "dark"), ("phone", 390, "light")])
def test_other_screens(page, server, name, width, scheme):
    page.open(server.url, width=width, scheme=scheme)
    page.wait_for_model()
    assert "demo model" in page.ask("Hello! Who are you?")
    page.ask("What is 31 + 44?")
    assert page.driver.execute_script("return document.documentElement.scrollWidth") == width
    page.shoot(name)


def test_a_foreign_page_cannot_drive_the_server(page, server):
    post = "fetch(arguments[0], {method: 'POST', mode: 'no-cors', body: arguments[1]}).finally(arguments[2])"
    body = '{"messages": [{"role": "user", "content": "Hi"}]}'
    generated = server.health()["generated_tokens"]
    with mock_server(lambda exchange: exchange.reply(200, b"<p>Hi", {"Content-Type": "text/html"})) as site:
        page.open(f"http://evil.example:{site.server_port}")
        page.driver.execute_async_script(post, server.url + CHAT, body)
    # Its name now leads to the server.
    page.open(f"http://evil.example:{urlsplit(server.url).port}")
    assert "host_not_allowed" in page.one("body").text
    page.driver.execute_async_script(post, CHAT, body)
    eventually(lambda: server.log.count(f"POST {CHAT} 403") == 2)
    assert server.health()["generated_tokens"] == generated
