"""/v1/images/encode and /decode, on one host beside a language model."""

import base64
import io
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from reference.server import Server
from reference.vae_gate import WORST_ROW_BOUNDS, distance
from reference.vae_oracle import Oracle
from reference.vae_pictures import cut_out, scene

ENCODE, DECODE = "/v1/images/encode", "/v1/images/decode"
CHAT = {"messages": [{"role": "user", "content": "What is 17 + 25?"}], "temperature": 0, "max_tokens": 4}


def data_url(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def as_json(values):
    return {"shape": values.shape, "data": base64.b64encode(values.astype("<f4").tobytes()).decode()}


def rows_of(reply):
    return np.frombuffer(base64.b64decode(reply["rows"]["data"]), "<f4").reshape(reply["rows"]["shape"])


def counters(server, name):
    return next(model for model in server.get("/health")["models"] if model["id"] == name)["counters"]


@pytest.fixture(scope="module")
def server(build_dir, bundled_model, toy_vae, speck_vae, target):
    models = ["--model", bundled_model, "--model", toy_vae, "--model", speck_vae]
    with Server(build_dir, *models, "--target", target) as server:
        yield server


def test_the_models_are_listed_in_the_order_given(server):
    language, toy, _ = server.get("/v1/models")["data"]
    assert "chat" in language["capabilities"]
    assert toy.items() >= {"id": "toy", "capabilities": ["latent"], "row_width": 128, "max_pixels": 1 << 20}.items()


def test_engine_is_for_the_models_that_its_plugin_serves(build_dir, bundled_model, speck_vae):
    flags = ["--model", bundled_model, "--model", speck_vae, "--engine", "nemotron_bolt", "--target", "cpu"]
    with Server(build_dir, *flags) as server:
        assert [model["plugin"] for model in server.get("/v1/models")["data"]] == ["nemotron_bolt", "idol"]


def test_a_round_trip_equals_the_command_lines(server, cli, toy_vae, target):
    pixels = scene(100, 70)
    reply = server.post(ENCODE, model="toy", image=data_url(pixels))
    assert reply.items() >= {"width": 96, "height": 64, "recipe": None, "leading_rows": 0}.items()
    np.testing.assert_array_equal(rows_of(reply), cli.encode(toy_vae, pixels, "--target", target)["rows"])
    png = base64.b64decode(server.post(DECODE, **reply)["data"][0]["b64_json"])
    np.testing.assert_array_equal(Image.open(io.BytesIO(png)), cli.decode(toy_vae, "--target", target))


def test_idols_rows_equal_the_command_lines(server, cli, speck_vae, target):
    pixels = cut_out(120, 90, (0.5, 0.5), (0.3, 0.3))
    noise = np.random.default_rng(0).standard_normal((128, 128, 32), np.float32)
    reply = server.post(ENCODE, model="speck", image=data_url(pixels), idol=True, noise=as_json(noise))
    flags = ["--idol", "--noise", cli.save_tensor("noise", noise), "--target", target]
    np.testing.assert_array_equal(rows_of(reply), cli.encode(speck_vae, pixels, *flags)["rows"])


SMALL = data_url(scene(64, 64))
LATENT = {"width": 64, "height": 64, "rows": as_json(np.zeros((16, 128)))}


@pytest.mark.parametrize(
    ("path", "fields", "message"),
    [
        (ENCODE, {}, "'image'"),
        (ENCODE, {"image": "data:image/png;base64,AAAA"}, "'image': "),
        (ENCODE, {"image": SMALL, "idol": True}, "Idol needs a cut-out"),
        (ENCODE, {"image": data_url(np.zeros((64, 64, 4), np.uint8)), "recipe": "idol"}, "the cut-out is empty"),
        (ENCODE, {"image": SMALL, "idol": True, "noise": as_json(np.zeros((8, 8, 32)))}, "must be [128, 128, 32]"),
        (ENCODE, {"image": SMALL, "idol": True, "noise": as_json(np.zeros(1)), "seed": 1}, "not both"),
        (ENCODE, {"image": SMALL, "model": "demo"}, "this needs a VAE"),
        (DECODE, LATENT | {"width": None}, "'width' is required"),
        (DECODE, LATENT | {"rows": None}, "'rows.data'"),
        (DECODE, LATENT | {"width": 128}, "rows is [16, 128], but must be [32, 128]"),
        (DECODE, LATENT | {"width": 2048, "height": 2048}, "too large: 2048x2048"),
        (DECODE, LATENT | {"rows": {"shape": [16, 128], "data": "AAAAAA=="}}, "has 4 bytes"),
        (DECODE, LATENT | {"rows": as_json(np.full((16, 128), np.nan))}, "a NaN or an infinity in the rows"),
        (DECODE, LATENT | {"rows": as_json(np.full((16, 128), 3e38))}, "not finite"),
        ("/v1/chat/completions", CHAT, '"speck" is a VAE'),
    ],
)
def test_bad_requests(server, path, fields, message):
    status, reply = server.request("POST", path, {"model": "speck"} | fields)
    assert status == 400
    assert message in reply["error"]["message"]
    assert server.post(DECODE, model="speck", **LATENT)["data"]


def test_concurrent_requests_get_the_rows_of_solo_ones(server):
    def encode(seed):
        fields = {"image": data_url(scene(64 + 16 * seed, 64)), "recipe": "idol-prepared", "seed": seed}
        return server.post(ENCODE, model="speck", **fields)["rows"]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(encode, range(6))) == [encode(seed) for seed in range(6)]


def test_long_jobs_neither_hold_up_a_chat_nor_outlive_their_clients(server, target):
    if target != "cpu":
        pytest.skip("a GPU is through before the chat is")
    before = counters(server, "toy")["decodes"]
    long_job = {"model": "toy", "width": 1024, "height": 1024, "rows": as_json(np.ones((4096, 128)))}
    clients = [server.send("POST", DECODE, long_job) for _ in range(8)]  # more than libuv has workers
    assert server.post("/v1/chat/completions", **CHAT)["usage"]["completion_tokens"] > 0
    for client in clients:
        client.close()
    server.post(DECODE, model="toy", **LATENT)
    assert counters(server, "toy")["decodes"] == before + 1


def test_a_swap_keeps_the_rows(build_dir, tmp_path, speck_vae, target):
    plugin = shutil.copy(build_dir / "plugins" / "idol.so", tmp_path)
    with Server(build_dir, "--plugin", tmp_path, "--model", speck_vae, "--target", target) as server:
        before = server.post(ENCODE, image=SMALL)
        with open(plugin, "ab") as file:
            file.write(b"another build")
        plugins = server.get("/v1/plugins")
        server.post("/v1/plugins/reload")
        assert server.get("/v1/plugins") != plugins
        assert server.post(ENCODE, image=SMALL) == before


def test_each_recipe_gets_its_own_weights(server, toy_vae):
    pixels = scene(64, 64)
    noise = np.zeros((8, 8, 32), np.float32)
    plain = Oracle(toy_vae).encode(pixels)
    idol = Oracle(toy_vae, rounded=True).encode(pixels, noise)
    for fields, rows in [({}, plain), ({"recipe": "idol-prepared", "noise": as_json(noise)}, idol), ({}, plain)]:
        reply = server.post(ENCODE, model="toy", image=data_url(pixels), **fields)
        assert distance(rows_of(reply), rows).worst_row <= WORST_ROW_BOUNDS["fp32"]
