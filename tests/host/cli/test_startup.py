"""What the command line reports, and how it refuses."""

import json
import shutil
import subprocess

import pytest

from reference import standin
from reference.server import Server

NORM = "language_model.backbone.layers.2.norm.weight"
WRONG_ABI = """
static const struct { unsigned size, abi_version; } plugin = {8, 999};
const void* tf_plugin_entry(const void* host) { return &plugin; }
"""


def only_error(result):
    _, *errors = result.stderr.split(" error: ")
    assert (result.returncode, len(errors)) == (1, 1), result.stderr
    return errors[0]


def shipped(build_dir):
    return sorted(file.stem for file in (build_dir / "plugins").glob("*.so"))


def edit_header(folder, name, change):
    """Gives `change` the header of the shard that holds a tensor, and the index's map."""
    index_path = folder / "model.safetensors.index.json"
    index = json.loads(index_path.read_text())
    shard = folder / index["weight_map"][name]
    data = shard.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    change(header, index["weight_map"])
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    shard.write_bytes(len(text).to_bytes(8, "little") + text + data[end:])
    index_path.write_text(json.dumps(index))


def truncated_shard(folder):
    shard = folder / "model-00002-of-00003.safetensors"
    shard.write_bytes(shard.read_bytes()[:-1000])
    return [shard.name, "truncated"]


def missing_tensor(folder):
    def rename(*maps):
        for names in maps:
            names["something.else"] = names.pop(NORM)

    edit_header(folder, NORM, rename)
    return [NORM]


def misshapen_tensor(folder):
    edit_header(folder, NORM, lambda header, _: header[NORM].update(shape=[2, 128]))
    return [NORM, "[2, 128]", "[256]"]


def unknown_format(folder):
    name = "language_model.lm_head.weight"
    edit_header(folder, name, lambda header, _: header[name].update(shape=[2048, 16, 17]))
    return ["lm_head", "format"]


def unknown_model_type(folder):
    (folder / "config.json").write_text('{"model_type": "parrot"}')
    return ['it is a model of architecture "parrot", and needs a plugin', "--plugin", "nemotron_bolt"]


def a_drafter(folder):
    (folder / "config.json").write_text('{"model_type": "parrot", "architectures": ["ParrotDraftModel"]}')
    return ['it is a drafter, "parrot" ("ParrotDraftModel"); give it to --drafter']


def a_drafter_of_a_served_model_type(folder):
    (folder / "config.json").write_text('{"model_type": "llama", "architectures": ["LlamaForCausalLMEagle3"]}')
    return ['it is a drafter, "llama" ("LlamaForCausalLMEagle3"); give it to --drafter']


def an_adapter(folder):
    (folder / "config.json").rename(folder / "adapter_config.json")
    return ["it is an adapter", "merge it into its base model"]


def unigram_tokenizer(folder):
    (folder / "tokenizer.json").write_text('{"model": {"type": "Unigram"}}')
    return ["tokenizer.json", "Unigram"]


def absent_tokenizer(folder):
    (folder / "tokenizer.json").unlink()
    return ["has no tokenizer.json"]


def malformed_config(folder):
    (folder / "config.json").write_text('{"model_type": ')
    return ["config.json"]


def absent_model(folder):
    shutil.rmtree(folder)
    return [str(folder), "does not exist"]


@pytest.mark.parametrize("command", [["--port", 0], ["plan"]], ids=["serve", "plan"])
@pytest.mark.parametrize(
    "damage",
    [
        truncated_shard,
        missing_tensor,
        misshapen_tensor,
        unknown_format,
        unknown_model_type,
        a_drafter,
        a_drafter_of_a_served_model_type,
        an_adapter,
        unigram_tokenizer,
        absent_tokenizer,
        malformed_config,
        absent_model,
    ],
)
def test_a_damaged_checkpoint_is_refused_by_cause(tf_host, toy, tmp_path, command, damage):
    folder = shutil.copytree(toy, tmp_path / "model")
    causes = damage(folder)
    message = only_error(tf_host(*command, "--model", folder, "--target", "cpu"))
    assert all(cause in message for cause in causes), message


@pytest.mark.parametrize("command", [["--port", 0], ["plan"], ["chat", "Hi"]], ids=["serve", "plan", "chat"])
def test_what_no_plugin_serves_is_named_in_one_line(tf_host, toy, tmp_path, command):
    folder = shutil.copytree(toy, tmp_path / "model")
    (cause, *_) = unknown_model_type(folder)
    (line,) = tf_host(*command, "--model", folder).stderr.splitlines()
    assert cause in line


def test_a_config_with_pythons_bare_infinity_is_served(tf_host, toy, tmp_path):
    folder = shutil.copytree(toy, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config["llm_config"]["time_step_limit"] = [0.0, float("inf")]
    (folder / "config.json").write_text(json.dumps(config))
    result = tf_host("plan", "--model", folder, "--target", "cpu")
    assert result.returncode == 0, result.stderr


def test_a_plan_for_a_target_without_the_kernel_is_refused(tf_host, tmp_path):
    """A build without CUDA lacks every such kernel; one with it lacks attention for heads of 40."""
    folder = standin.write("toy-odd-heads", tmp_path / "model")
    message = only_error(tf_host("plan", "--model", folder, "--target", "cuda", "--memory-gib", 24))
    assert "kernel" in message.replace(str(folder), "")


@pytest.mark.gpu
def test_a_missing_kernel_is_refused_by_name(tf_host, tmp_path):
    folder = standin.write("toy-odd-heads", tmp_path / "model")
    message = only_error(tf_host("--model", folder, "--target", "cuda", "--port", 0))
    assert all(cause in message for cause in ("kernel", "attention", "40")), message


def test_what_cannot_fit_is_refused_with_the_numbers(tf_host, toy):
    flags = ["--model", toy, "--target", "cpu", "--context", 16000, "--parallel", 16, "--memory-gib", 0.01]
    message = only_error(tf_host("plan", *flags))
    assert all(number in message for number in ("16000", "16 lanes", "10.24 MiB")), message


@pytest.mark.parametrize(
    "flags",
    [
        ["--port", 70000],
        ["--context", 0],
        ["--top-p", "nan"],
        ["--target", "tpu"],
        ["--api-key", ""],
        ["--name", "a", "--name", "b"],
        ["--frobnicate"],
    ],
    ids=lambda flags: flags[0],
)
def test_a_bad_flag_is_named(tf_host, flags):
    result = tf_host(*flags)
    assert result.returncode == 2
    assert flags[0] in result.stderr


def test_files_that_are_no_plugins_are_named_and_skipped(build_dir, toy, tmp_path):
    if not shutil.which("cc"):
        pytest.skip("no C compiler to build the bad plugins with")
    (tmp_path / "junk.so").write_text("not a library")
    for name, source in {"future.so": WRONG_ABI, "library.so": "int unrelated;"}.items():
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / name], input=source.encode(), check=True)
    with Server(build_dir, "--plugin", tmp_path, "--model", toy, "--target", "cpu") as server:
        assert [plugin["name"] for plugin in server.get("/v1/plugins")["data"]] == shipped(build_dir)
        assert server.post("/v1/completions", prompt="a", max_tokens=1)["usage"]["completion_tokens"] == 1
    assert "junk.so" in server.log
    assert "library.so" in server.log
    assert any("future.so" in line and "999" in line for line in server.log.splitlines())


def test_plugin_adds_to_the_programs_own_folder(build_dir, tf_host, toy, tmp_path):
    shutil.copy(build_dir / "plugins" / "nemotron_bolt.so", tmp_path / "mine.so")
    listed = json.loads(tf_host("plugins", "--plugin", tmp_path, "--json").stdout)["data"]
    assert [plugin["name"] for plugin in listed] == [*shipped(build_dir), "mine"]
    assert listed[0]["build_id"] in tf_host("plugins").stdout

    plan = ["plan", "--model", toy, "--plugin", tmp_path, "--json"]
    assert json.loads(tf_host(*plan).stdout)["plugin"] == "mine"
    assert json.loads(tf_host(*plan, "--engine", "nemotron_bolt").stdout)["plugin"] == "nemotron_bolt"


def test_plan_tells_what_serving_then_takes(tf_host, toy, server, target):
    flags = ["plan", "--model", toy, "--target", target, "--parallel", 4]
    plan = json.loads(tf_host(*flags, "--json").stdout)
    assert {use["format"] for use in plan["formats"]} >= {"IQ2_XXS", "NVFP4", "Q8_0", "BF16"}
    assert plan["memory"]["used_bytes"] == server.health()["device_bytes"]
    text = tf_host(*flags).stdout
    assert all(fact in text for fact in (plan["family"], "IQ2_XXS", plan["kernels"][0]["kernel"], "4 lanes"))
