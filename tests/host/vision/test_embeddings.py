"""/v1/embeddings on standalone RADIO, served beside a language model."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from reference import radio_standin
from reference.media_parts import data_url, picture, user

openai = pytest.importorskip("openai")

URLS = [data_url(picture(1, 96, 64)), data_url(picture(2, 32, 80))]


@pytest.fixture(scope="module")
def radio(tmp_path_factory):
    return radio_standin.write("toy-radio", tmp_path_factory.mktemp("embedder") / "radio")


@pytest.fixture(scope="module")
def host(serve, radio, toy):
    with serve("--model", radio, "--model", toy, "--context", 512) as server:
        yield server


def test_the_client_gets_one_vector_for_each_picture_in_either_encoding(host):
    packed = host.client.embeddings.create(model="any", input=URLS)
    spelled = host.client.embeddings.create(model="radio", input=URLS[1], encoding_format="float")
    vectors = np.array([entry.embedding for entry in packed.data], np.float32)
    assert vectors.shape == (2, 288)
    assert np.array_equal(vectors[1], np.array(spelled.data[0].embedding, np.float32))
    assert not np.allclose(vectors[0], vectors[1])
    assert (packed.model, packed.usage.prompt_tokens, [entry.index for entry in packed.data]) == ("radio", 34, [0, 1])


def test_summary_and_features_are_those_of_transformers(host, radio):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    pixels = torch.tensor(np.array(Image.open(io.BytesIO(picture(1, 96, 64))))).permute(2, 0, 1)[None] / 255
    model = transformers.RadioModel.from_pretrained(radio)
    with torch.no_grad():
        exact, rounded = model(pixels), model.bfloat16()(pixels.bfloat16())

    entry = host.post("/v1/embeddings", input=URLS[0], return_features=True, encoding_format="base64")["data"][0]
    assert entry["features"]["shape"] == [4, 6, 144]
    for name, text in [("summary", entry["embedding"]), ("features", entry["features"]["data"])]:
        expected, coarse = (getattr(run, name).float().numpy().ravel() for run in (exact, rounded))
        # Twice PyTorch's own bf16 error: this is about order and encoding, and the plugin's tests about precision.
        error = np.linalg.norm(np.frombuffer(base64.b64decode(text), "<f4") - expected)
        assert error <= 2 * np.linalg.norm(coarse - expected), name


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "'input' must be an image's data URL"),
        ({"input": []}, "must not be empty"),
        ({"input": [1, 2]}, "'input[0]' must be a string"),
        ({"input": [URLS[0], "some text"]}, "'input[1]' must be an image's URL"),
        ({"input": [URLS[0], "data:,some text"]}, "'input[1]': a picture must be"),
        ({"input": URLS[:1] * 65}, "--vision-max-images"),
        ({"input": URLS, "dimensions": 8}, "except as 288"),
        ({"input": URLS, "encoding_format": "hex"}, "'encoding_format'"),
        ({"input": URLS, "model": "toy"}, '"toy" is a language model'),
    ],
)
def test_a_bad_request_names_its_cause(host, fields, cause):
    status, reply = host.request("POST", "/v1/embeddings", fields)
    assert (status, cause in reply["error"]["message"]) == (400, True), reply


def test_each_route_finds_the_model_of_its_kind(host):
    assert [(model.id, model.capabilities[0]) for model in host.client.models.list()] == [
        ("radio", "embedding"),
        ("toy", "completion"),
    ]
    assert host.chat(user("Hi")).model == "toy"
    with pytest.raises(openai.BadRequestError, match="image-embedding model, for /v1/embeddings"):
        host.chat(user("Hi"), model="radio")


def test_plan_describes_it_and_chat_refuses_it(tf_host, radio):
    plan = json.loads(tf_host("plan", "--json", "--model", radio, "--target", "cpu").stdout)
    assert (plan["kind"], plan["dimensions"]) == ("image_embedder", 288)
    assert "needs a language model" in tf_host("chat", "--model", radio, "--target", "cpu", "Hi").stderr
    assert "with tf-check --model" in tf_host("verify", "--model", radio, "--target", "cpu").stderr
