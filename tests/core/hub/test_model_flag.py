"""Hub ids given to --model and --drafter."""

import json
import os
import subprocess

import numpy as np
import pytest
import safetensors.numpy

ID = "maker/demo"
QUESTION = ["--target", "cpu", "Hello! Who are you?"]


def test_a_model_and_a_drafter_are_downloaded_and_answer(hub, demo, demo_drafter):
    hub.publish(ID, demo)
    drafter = hub.publish("maker/drafter", demo_drafter)
    flags = ["--model", ID, "--drafter", "maker/drafter"]
    assert "tf-host pull maker/demo" in hub.refusal("plan", *flags, HF_HUB_OFFLINE="1")
    assert "unset HF_HUB_OFFLINE" in hub.refusal("chat", *flags, *QUESTION, HF_HUB_OFFLINE="1")
    assert not hub.site.seen

    assert "demo model" in hub.run("chat", *flags, *QUESTION)
    assert (drafter / "model.safetensors").exists()
    plan = json.loads(hub.run("plan", "--json", "--target", "cpu", *flags))
    assert (plan["name"], plan["drafter"]["name"]) == (ID, "maker/drafter")


def test_a_cached_model_is_completed_but_not_updated_and_needs_no_hub(hub, demo):
    snapshot = hub.publish(ID, demo)
    hub.pull(ID)
    (snapshot / "tokenizer.json").unlink()
    newer = hub.publish(ID, {"model.safetensors": b"newer"})
    assert "demo model" in hub.run("chat", "--model", ID, *QUESTION)
    assert not newer.exists()

    hub.intercept = lambda exchange: True  # hangs up
    assert "demo model" in hub.run("chat", "--model", ID, *QUESTION)
    assert "as it is in the cache" in hub.log


def test_a_cached_model_serves_though_a_spare_file_cannot_be_had(hub, demo):
    snapshot = hub.publish(ID, demo | {"trainer_state.json": b"{}"})
    hub.pull(ID)
    (snapshot / "trainer_state.json").unlink()

    def gate(exchange):  # the hub lists a gated model's files for anyone
        is_file = "/resolve/" in exchange.path
        if is_file:
            exchange.reply(401, b"", {"X-Error-Code": "GatedRepo"})
        return is_file

    hub.intercept = gate
    assert "demo model" in hub.run("chat", "--model", ID, *QUESTION)
    assert "as it is in the cache: it is gated" in hub.log


@pytest.mark.parametrize("path", ["mine/dmeo", "models/dmeo", "./maker/demo", "maker/demo/", "maker/demo.gguf", "demo"])
def test_a_mistyped_path_is_not_looked_for_on_the_hub(hub, path):
    (hub.folder / "mine").mkdir()
    assert f"the model {path} does not exist" in hub.refusal("chat", "--model", path, *QUESTION)
    assert not hub.site.seen


def test_the_companion_comes_along(hub, build_dir, demo):
    (hub.folder / "plugins").mkdir()
    (hub.folder / "plugins" / "faker.so").symlink_to(build_dir / "tests" / "fakes" / "fake_good.so")
    flags = ["--plugin", "plugins"]
    weights = safetensors.numpy.save({"wide.0": np.zeros(2, np.float32)})
    files = {"model.safetensors": weights, "tokenizer.json": demo["tokenizer.json"]}
    hub.publish(ID, files | {"config.json": b'{"is": "fake companion"}'})
    hub.pull(ID, *flags)
    assert "going on without the drafter made for this model: cannot get maker/helper" in hub.log

    companion = hub.publish("maker/helper", {"config.json": b'{"is": "drafts"}', "model.safetensors": weights})
    hub.pull(ID, *flags, "--no-drafts")
    assert hub.plan(ID, *flags)["drafter"]["name"] == "maker/helper"
    assert not companion.exists()
    hub.pull(ID, *flags)
    plan = hub.plan(ID, *flags)
    assert plan["drafter"]["name"] == "maker/helper"


@pytest.mark.hub
def test_a_published_model(build_dir, tmp_path):
    model = ["--plugin", build_dir / "examples", "--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--target", "cpu"]
    question = ["--temperature", "0", "--max-tokens", "12", "What is the capital of France?"]
    command = [build_dir / "bin" / "tf-host", "chat", *model, *question]
    env = os.environ | {"HF_HUB_CACHE": str(tmp_path)}
    assert "Paris" in subprocess.check_output(command, stdin=subprocess.DEVNULL, env=env, text=True)
