"""Images and video in requests: how they enter the prompt, the limits, and what bad ones are told."""

import http.server
import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from reference import lilicorr_standin, standin
from reference.geometry import TOY
from reference.media_parts import data_url, frames, image, picture, user, video

openai = pytest.importorskip("openai")

ROW, OPEN, CLOSE = 18, 19, 20
SMALL = image(picture(0))  # 96x64: 24 patches
SMALL_IDS = [OPEN, *[ROW] * 6, CLOSE]
CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def host(serve, toy):
    with serve("--model", toy, "--context", 4096, "--vision-urls", "--vision-allow-address", "127.0.0.1") as server:
        yield server


def tokens(server, *messages):
    return server.post("/tokenize", messages=messages)["tokens"]


def text_of(server, *messages):
    return server.post("/detokenize", tokens=tokens(server, *messages))["prompt"]


def refusal(server, *messages, **fields):
    with pytest.raises(openai.BadRequestError) as caught:
        server.chat(*messages, **fields)
    return caught.value.body["message"]


@contextmanager
def slow_site():
    """Gives a URL whose picture comes once `release` is set, and a semaphore that counts its visitors."""
    release, visitors = threading.Event(), threading.Semaphore(0)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            visitors.release()
            release.wait(60)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(picture(0))

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{site.server_port}/a.png", release, visitors
        finally:
            release.set()
            site.shutdown()


def test_tokenize_gives_the_prompts_ids_without_the_tower(host):
    message = user("a", image(picture(1)), "b", frames(1, 3))
    runs = host.tower_runs()
    expected = tokens(host, message)
    assert host.tower_runs() == runs
    assert host.chat(message).prompt_token_ids == expected
    assert expected[expected.index(OPEN) :][:8] == SMALL_IDS
    assert "bFrame 1 and frame 2: <img><image>" in text_of(host, message)
    assert {"vision", "video"} < set(host.get("/v1/models")["data"][0]["capabilities"])


def test_a_tools_message_may_hold_an_image(host):
    call = {"id": "1", "type": "function", "function": {"name": "screenshot", "arguments": "{}"}}
    messages = [user("Look."), {"role": "assistant", "tool_calls": [call]}, {**user(SMALL), "role": "tool"}]
    assert host.chat(*messages).prompt_token_ids.count(ROW) == 6
    assert "<tool_response>\n<img><image>" in text_of(host, *messages)


def test_typed_markers_stay_text(host):
    typed = "<image> <video> <img></img>"
    assert ROW not in tokens(host, user(typed))
    messages = [user(typed), {"role": "assistant", "content": typed}, user("<ima", "ge>", SMALL, typed)]
    assert [token for token in tokens(host, *messages) if token in (ROW, OPEN, CLOSE)] == SMALL_IDS
    assert text_of(host, *messages).count(typed) == 3


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        pytest.param("{{ 'S' + m.content }}", "S<image>a{0}b|S{0}|", id="strings only"),
        pytest.param(
            "{% if m.role == 'tool' %}{{ m.content }}{% else %}"
            "{% set text = m.content | selectattr('text') | map(attribute='text') | join %}"
            "{{ ('<image>\n' if '<image>' not in text) ~ text }}{% endif %}",
            "{0}\n<image>ab|{0}|",
            id="media first, unless a marker is typed",
        ),
    ],
)
def test_other_kinds_of_template_get_their_media(serve, toy, tmp_path, content, expected):
    (tmp_path / "chat.jinja").write_text("{% for m in messages %}" + content + "|{% endfor %}")
    messages = [user("<image>a", SMALL, "b"), {**user(SMALL), "role": "tool"}]
    with serve("--model", toy, "--context", 512, "--chat-template", tmp_path / "chat.jinja") as server:
        assert text_of(server, *messages) == expected.format("<img>" + "<image>" * 6 + "</img>")
        assert server.chat(*messages).prompt_token_ids.count(ROW) == 12


@pytest.mark.parametrize("size", [(1, 1), (2000, 1), (1, 2000)])
def test_tiny_and_thin_pictures_get_a_reply(host, size):
    assert host.chat(user(image(picture(2, *size)), "What?")).usage.completion_tokens == 12


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        pytest.param(image(picture(3)[:900]), "PNG", id="cut-off PNG"),
        pytest.param(image(picture(3, kind="JPEG")[:900]), "JPEG", id="cut-off JPEG"),
        pytest.param(image(picture(3, kind="WEBP")[:300]), "WebP", id="cut-off WebP"),
        pytest.param(image("data:image/png;base64,@@@@"), "base64", id="bad base64"),
        pytest.param(image(b"plain text, and no picture"), "PNG, JPEG", id="no picture"),
        pytest.param(video(data_url(b"plain text, and no clip")), "MP4", id="no clip"),
        pytest.param({"type": "image_url", "image_url": {}}, "is required", id="no URL"),
        pytest.param({"type": "input_audio"}, "only text, image_url, video_url and file", id="audio"),
    ],
)
def test_a_bad_part_is_named_with_its_cause(host, part, cause):
    message = refusal(host, user(SMALL, part))
    assert message.startswith("'messages[0].content[1]")
    assert cause in message


def test_only_users_and_tools_show_pictures(host):
    assert "only a user's or a tool's" in refusal(host, {**user(SMALL), "role": "system"}, user("Hi"))


def test_what_will_not_fit_is_refused_before_the_tower_runs(host):
    runs = host.tower_runs()
    large = image(picture(4, 1792, 1280, "JPEG"))
    assert "context of 4096" in refusal(host, user(large, large))
    assert "context of 4096" in refusal(host, user(large, "7" * 1000), max_tokens=3000)
    assert "top_p" in refusal(host, user(large), top_p=2)
    assert host.tower_runs() == runs


def test_the_defaults_take_50_images_and_4_videos(host):
    parts = [image(picture(seed, 64, 64)) for seed in range(50)] + [frames(seed, 1) for seed in range(4)]
    assert host.chat(user(*parts), max_tokens=1).prompt_token_ids.count(OPEN) == 54


def test_a_pictures_places_are_refused_without_the_picture(host):
    places = tokens(host, user(SMALL))
    for prompt in (places, [[5], places], host.post("/detokenize", tokens=places)["prompt"]):
        status, reply = host.request("POST", "/v1/completions", {"prompt": prompt, "max_tokens": 1})
        assert (status, "not its content" in reply["error"]["message"]) == (400, True)
    assert host.post("/v1/completions", prompt=[5, ROW, 5], max_tokens=1)["usage"]["prompt_tokens"] == 3


def test_only_data_urls_may_fill_a_large_body(host):
    padded = picture(0) + bytes(26 << 20)
    assert tokens(host, user(image(padded))) == tokens(host, user(SMALL))
    status, reply = host.request("POST", "/tokenize", {"prompt": "a" * (33 << 20)})
    assert (status, "32 MiB" in reply["error"]["message"]) == (413, True)


def test_flags_limit_and_shrink(serve, toy, host):
    limits = ["--vision-max-images", 2, "--vision-max-videos", 1, "--vision-image-tokens", 12]
    clip = frames(5, 8)
    with serve("--model", toy, "--context", 1024, *limits, "--video-pruning-rate", 0.5) as server:
        assert "--vision-max-images allows 2" in refusal(server, user(SMALL, SMALL, SMALL))
        assert "--vision-max-videos allows 1" in refusal(server, user(clip, clip))
        assert "--vision-urls" in refusal(server, user(image(f"{host.url}/a.png")))
        large = image(picture(5, 512, 384))
        assert server.chat(user(large, large)).prompt_token_ids.count(ROW) == 2 * 12
        measured, pruned = tokens(server, user(clip)), server.chat(user(clip)).prompt_token_ids
    assert sorted(pruned) == sorted(measured)
    assert pruned.count(ROW) == tokens(host, user(clip)).count(ROW) // 2


def test_the_row_cache_keeps_to_its_budget(serve, toy):
    one_picture = 6 * 256 * 2
    with serve("--model", toy, "--context", 512, "--vision-cache-gib", 2.5 * one_picture / 2**30) as server:
        for seed in (0, 1, 0, 2, 0):
            server.chat(user(image(picture(seed))), max_tokens=1)
        assert (server.tower_runs(), server.health()["counters"]["row_cache_bytes"]) == (3, 2 * one_picture)


def test_slow_downloads_hold_up_nobody(host):
    with slow_site() as (url, release, visitors), ThreadPoolExecutor(8) as threads:
        waiting = [threads.submit(host.chat, user(image(url))) for _ in range(8)]
        assert all(visitors.acquire(timeout=20) for _ in waiting)
        expected = host.chat(user(SMALL)).choices[0].token_ids
        assert not any(request.done() for request in waiting)
        release.set()
        assert [request.result().choices[0].token_ids for request in waiting] == [expected] * 8


def test_a_disconnect_spares_the_tower(serve, toy):
    flags = ["--model", toy, "--context", 512, "--vision-urls", "--vision-allow-address", "127.0.0.1"]
    with slow_site() as (url, release, visitors), serve(*flags) as server:
        with closing(server.send("POST", CHAT, {"messages": [user(image(url))]})):
            assert visitors.acquire(timeout=20)
        server.chat(user("By its answer the disconnect has been seen."))
        release.set()
        server.chat(user(image(picture(6))))
        assert server.tower_runs() == 1


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_an_mp4_gets_its_times_and_chat_takes_files(host, tf_host, toy, target, tmp_path):
    clip, still = tmp_path / "clip.mp4", tmp_path / "still.png"
    subprocess.run(["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "testsrc=s=96x128:r=10:d=2.5", clip], check=True)
    still.write_bytes(picture(0))
    message = user(SMALL, video(data_url(clip.read_bytes(), media_type="video/mp4")), "What?")
    assert "Frame 3 sampled at 1.20 seconds and frame 4 sampled at 1.80 seconds: <img>" in text_of(host, message)

    expected = host.chat(message, temperature=0, ignore_eos=False, chat_template_kwargs={"enable_thinking": False})
    flags = ["--model", toy, "--target", target, "--temperature", 0, "--max-tokens", 12, "--no-thinking"]
    done = tf_host("chat", *flags, "--image", still, "--video", clip, "What?")
    assert done.stdout == expected.choices[0].message.content + "\n", done.stderr


def without_tower(folder):
    return standin.write(replace(TOY, tower=None), folder)


def with_wrong_tower(folder):
    config = standin.write("toy", folder) / "config.json"
    settings = json.loads(config.read_text())
    settings["vision_config"]["num_hidden_layers"] += 1
    config.write_text(json.dumps(settings))
    return folder


@pytest.mark.parametrize(("write", "cause"), [(without_tower, "no vision tower"), (with_wrong_tower, "blocks.1")])
def test_without_a_usable_tower_text_is_served_and_an_image_is_told_why(serve, tmp_path, write, cause):
    with serve("--model", write(tmp_path), "--context", 512) as server:
        assert server.chat(user("Hi")).usage.completion_tokens == 12
        assert cause in refusal(server, user(SMALL))
        assert cause in server.log


def test_no_vision(serve, toy):
    with serve("--model", toy, "--context", 512, "--no-vision") as server:
        assert "--no-vision" in refusal(server, user(SMALL))
        assert "vision" not in server.get("/v1/models")["data"][0]["capabilities"]


@pytest.mark.parametrize("planned", ["cpu", pytest.param("cuda", marks=pytest.mark.nvcc)])
def test_32_gib_hold_bolt_with_sight_its_drafter_and_128k_of_context(tf_host, tmp_path, planned):
    model = standin.write("full", tmp_path / "bolt", hollow=True)
    drafter = lilicorr_standin.write("bolt", tmp_path / "drafter", hollow=True)
    flags = ["--model", model, "--drafter", drafter, "--target", planned, "--context", 131072, "--memory-gib", 32]
    done = tf_host("plan", "--json", *flags)
    assert done.returncode == 0, done.stderr
    plan = json.loads(done.stdout)
    memory = plan["memory"]
    assert (plan["context"], plan["drafter"]["kind"], plan["tower"]["target"]) == (131072, "LiLiCorr", planned)
    assert memory["tower_bytes"] > 1.68e9
    parts = sum(memory[f"{part}_bytes"] for part in ("weight", "workspace", "state", "pool", "tower"))
    assert parts == memory["used_bytes"] <= memory["budget_bytes"] - memory["spare_bytes"]
    assert memory["budget_bytes"] == 32 << 30
