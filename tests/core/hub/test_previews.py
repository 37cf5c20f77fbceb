"""Planning a model, and refusing one, from its documents and headers."""

import json

import numpy as np
import pytest
import safetensors.numpy

from reference import gguf_blocks, gguf_tiny, gguf_writer

ID = "maker/model"
CHAT = ["chat", "--target", "cpu", "--max-tokens", "1", "Hi", "--model"]
MIB = 1 << 20


def bytes_asked_for(hub):
    """Of the weights; a request with no end counts as endless."""
    ends = [(exchange.headers["Range"] or "=0-").split("=")[1].split("-") for exchange in hub.storage.seen]
    return sum(float(last or "inf") + 1 - int(first) for first, last in ends)


def without_path(plan):
    return plan | {"path": None}


@pytest.fixture(scope="module")
def large_weights():
    return safetensors.numpy.save({"wide": np.zeros(17 * MIB, np.uint8)})


def test_a_plan_is_that_of_the_download_and_leaves_nothing(hub, demo, demo_drafter):
    hub.publish(ID, demo)
    hub.publish("maker/drafter", demo_drafter)
    flags = ["--drafter", "maker/drafter", "--memory-gib", "1"]
    previewed = hub.plan(ID, *flags)
    assert previewed["drafter"]["name"] == "maker/drafter"
    assert bytes_asked_for(hub) <= len(hub.storage.seen) * MIB / 4
    assert not hub.cache.exists()
    hub.pull(ID)
    hub.pull("maker/drafter")
    assert previewed == without_path(hub.plan(ID, *flags))


def test_a_plan_sees_what_serving_would_add_to_the_cache(hub, demo):
    snapshot = hub.publish(ID, demo)
    hub.pull(ID)
    hub.blob(ID, "tokenizer.json").unlink()
    (snapshot / "tokenizer.json").unlink()
    hub.plan(ID)
    assert "has no tokenizer.json" in hub.refusal("plan", "--model", ID, HF_HUB_OFFLINE="1")


@pytest.mark.parametrize("has_ranges", [True, False])
def test_the_long_headers_of_a_split_gguf(hub, tmp_path, has_ranges):
    metadata = gguf_tiny.metadata() | {"general.description": "long " * 60_000}
    parts = gguf_writer.write(tmp_path / "m-F16.gguf", metadata, gguf_tiny.tensors(), tensors_per_part=3)
    hub.publish(ID, {f"F16/{part.name}": part.read_bytes() for part in parts})
    if not has_ranges:
        hub.intercept = lambda exchange: exchange.headers.__delitem__("Range")
    previewed = hub.plan(f"{ID}:F16", "--memory-gib", "1")
    assert previewed == without_path(hub.plan(parts[0], "--memory-gib", "1")) | {"name": f"{ID}:F16"}
    assert bytes_asked_for(hub) < parts[0].stat().st_size or not has_ranges


def test_a_tower_whose_settings_are_tensors_is_planned(hub, tmp_path):
    from reference import radio_standin

    folder = radio_standin.write("toy-radio-legacy", tmp_path / "radio")
    hub.publish(ID, {path.name: path.read_bytes() for path in folder.iterdir()})
    assert hub.plan(ID) == hub.plan(folder) | {"name": ID}


def another_family(files):
    files["config.json"] = b'{"model_type": "parrot", "architectures": ["ParrotForCausalLM"]}'
    return f'no plugin serves {ID}: it is a model of architecture "parrot" ("ParrotForCausalLM")'


def another_size(files):
    config = json.loads(files["config.json"])
    config["llm_config"]["vocab_size"] += 64
    files["config.json"] = json.dumps(config).encode()
    return "has shape"


def another_tokenizer(files):
    files["tokenizer.json"] = b'{"model": {"type": "Unigram"}}'
    return "the model 'Unigram' is not supported"


def cut_weights(files):
    name = max(files, key=lambda name: len(files[name]))
    files[name] = files[name][:-1]
    return f"{ID}/{name} is truncated"


@pytest.mark.parametrize("damage", [another_family, another_size, another_tokenizer, cut_weights])
def test_what_would_not_load_is_not_downloaded(hub, demo, damage):
    files = dict(demo)
    cause = damage(files)
    hub.publish(ID, files)
    for command in (CHAT, ["plan", "--model"]):
        log = hub.refusal(*command, ID)
        assert cause in log.splitlines()[-1]
        assert str(hub.temporary) not in log
    assert bytes_asked_for(hub) <= len(hub.storage.seen) * MIB / 4
    assert not hub.cache.exists()


def test_nor_is_a_gguf_of_a_type_that_no_kernel_reads(hub, tmp_path):
    tensors = gguf_tiny.tensors() | {"blk.0.ffn_up.weight": gguf_blocks.Stored("I8", np.zeros((32, 512), np.uint8))}
    (file,) = gguf_writer.write(tmp_path / "m.gguf", gguf_tiny.metadata(), tensors)
    hub.publish(ID, {file.name: file.read_bytes()})
    assert "blk.0.ffn_up.weight is I8" in hub.refusal(*CHAT, ID)
    assert not hub.cache.exists()


def test_nor_a_model_that_does_not_fit(hub, demo):
    hub.publish(ID, demo)
    assert "999999999" in hub.refusal(*CHAT, ID, "--context", "999999999")
    assert not hub.cache.exists()


def test_pull_checks_unless_it_is_told_not_to(hub, large_weights):
    snapshot = hub.publish(ID, {"config.json": b'{"model_type": "parrot"}', "model.safetensors": large_weights})
    assert "--no-check downloads it" in hub.refusal("pull", ID)
    assert bytes_asked_for(hub) < MIB
    assert hub.pull(ID, "--no-check") == snapshot


def test_pull_takes_a_drafter_by_itself(hub, demo_drafter, large_weights):
    snapshot = hub.publish(ID, demo_drafter | {"model.safetensors": large_weights})
    assert hub.pull(ID) == snapshot
    assert "checking the headers" in hub.log


def test_the_drafter_beside_a_gguf_comes_along(hub, tmp_path):
    from reference import gguf_drafters, gguf_standin

    pair = gguf_standin.write(gguf_standin.KINDS["super"], tmp_path)
    model = gguf_drafters.write_without_mtp(pair, tmp_path / "model.gguf").read_bytes()
    head = gguf_drafters.write_mtp(pair, tmp_path / "head.gguf").read_bytes()
    snapshot = hub.publish(ID, {"Q4_0/m-Q4_0.gguf": model, "mtp-m-Q4_0.gguf": head, "mtp-m-Q8_0.gguf": head})
    assert hub.plan(f"{ID}:Q4_0")["drafter"]["name"] == "mtp-m-Q4_0"
    assert hub.plan(f"{ID}:Q4_0", "--drafter", f"{ID}:Q8_0")["drafter"]["name"] == "mtp-m-Q8_0"
    hub.pull(ID, "--no-drafts")
    assert not (snapshot / "mtp-m-Q4_0.gguf").exists()
    hub.run(*CHAT, f"{ID}:Q4_0")
    assert "drafting with MTP (mtp-m-Q4_0)" in hub.log
    assert hub.plan(ID, HF_HUB_OFFLINE="1")["drafter"]["name"] == "mtp-m-Q4_0"
