"""`tf-host pull` against a mock hub on loopback."""

import json
import random
from pathlib import Path

import pytest
from filelock import FileLock

from reference.mock_server import mock_server

ID = "maker/model"
WEIGHTS = random.Random(0).randbytes(100_000)
FILES = {"config.json": b"{}", "an odd #name.json": b"", "model.safetensors": WEIGHTS}
INDEX = json.dumps({"weight_map": {"a": "model-1.safetensors", "b": "mtp.safetensors"}}).encode()


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if not path.is_dir()}


def ranges(hub):
    return [exchange.headers["Range"] for exchange in hub.storage.seen]


def on_storage(hub, *answers):
    """The next requests for a large file get these answers."""
    waiting = list(answers)

    def intercept(exchange):
        if exchange.server is not hub.storage or not waiting:
            return False
        exchange.reply(*waiting.pop(0))
        return True

    hub.intercept = intercept


def leave_partial(hub, data):
    path = hub.blob(ID, "model.safetensors").with_suffix(".incomplete")
    path.parent.mkdir(parents=True)
    path.write_bytes(data)


def test_huggingface_hub_reads_our_cache(hub):
    snapshot = hub.publish(ID, FILES)
    assert hub.pull(ID) == snapshot
    assert contents(snapshot) == FILES
    seen = hub.their_client(
        f"print(hf.snapshot_download({ID!r}, local_files_only=True))\n"
        "scan = hf.scan_cache_dir()\n"
        "print(scan.warnings, [(repo.repo_id, repo.nb_files, list(repo.refs)) for repo in scan.repos])"
    )
    assert seen.splitlines() == [str(snapshot), f"[] {[(ID, 3, ['main'])]}"]
    assert (snapshot / "model.safetensors").readlink() == Path("../../blobs", hub.blob(ID, "model.safetensors").name)


def test_we_read_theirs(hub):
    snapshot = hub.publish(ID, FILES)
    hub.their_client(f"for file in ['config.json', 'model.safetensors']: hf.hf_hub_download({ID!r}, file)")
    hub.storage.seen.clear()
    assert hub.pull(ID, HF_HUB_OFFLINE="1") == hub.pull(ID) == snapshot
    assert contents(snapshot) == FILES
    assert not hub.storage.seen


def test_neither_client_can_get_past_the_mocks(hub):
    with mock_server(hub.answer, "127.0.0.3") as elsewhere:
        assert "status 403" in hub.refusal("pull", ID, HF_ENDPOINT=elsewhere.url)
        hub.their_client(f"hf.get_session().get({elsewhere.url!r})")
    assert not elsewhere.seen
    assert [exchange.path.startswith(elsewhere.url) for exchange in hub.strays] == [True, True]
    hub.strays.clear()


QUANTS = "m-Q4_K.gguf m-Q4_K_M.gguf m-UD-Q4_K_M.gguf m-BF16.gguf m.f16.gguf mmproj-F16.gguf config.json"
DRAFTED = "m-Q4_0.gguf m-Q8_0.gguf mtp-m-Q4_0.gguf mtp-m-Q8_0.gguf mtp-m-BF16.gguf dflash-m-Q4_0.gguf"
PARTS = "Q8_0/m-Q8_0-00001-of-00002.gguf Q8_0/m-Q8_0-00002-of-00002.gguf"


@pytest.mark.parametrize(
    ("quant", "needed", "others", "model"),
    [
        (
            "",
            "config.json chat_template.jinja model.safetensors",
            "README.md code.py pytorch_model.bin pytorch_model.bin.index.json m.gguf onnx/config.json copy.safetensors",
            "",
        ),
        ("", "config.json model.safetensors.index.json model-1.safetensors mtp.safetensors", "old.safetensors", ""),
        ("", "config.json one.safetensors two.safetensors", "original/one.safetensors", ""),
        (
            "",
            "vae/config.json vae/diffusion_pytorch_model.safetensors",
            "model_index.json huge.safetensors vae/diffusion_pytorch_model.fp16.safetensors transformer/config.json",
            "vae",
        ),
        ("", "m.gguf", "config.json mmproj.gguf imatrix.gguf", "m.gguf"),
        (":q4_k", "m-Q4_K.gguf", QUANTS, "m-Q4_K.gguf"),
        (":Q4_K_M", "m-Q4_K_M.gguf", QUANTS, "m-Q4_K_M.gguf"),
        (":UD-Q4_K_M", "m-UD-Q4_K_M.gguf", QUANTS, "m-UD-Q4_K_M.gguf"),
        (":F16", "m.f16.gguf", QUANTS, "m.f16.gguf"),
        (":m-BF16.gguf", "m-BF16.gguf", QUANTS, "m-BF16.gguf"),
        (":Q8_0", PARTS, QUANTS, PARTS.split()[0]),
        (":m-Q8_0-00002-of-00002.gguf", PARTS, QUANTS, PARTS.split()[0]),
        (":m-Q4_0", "m-Q4_0.gguf", "big-m-Q4_0.gguf", "m-Q4_0.gguf"),
        (":Q4_0", "m-Q4_0.gguf mtp-m-Q4_0.gguf", DRAFTED, "m-Q4_0.gguf"),
        (":m-Q4_0.gguf", "m-Q4_0.gguf lilicorr-m-Q8_0.gguf", f"{DRAFTED} lilicorr-m-BF16.gguf", "m-Q4_0.gguf"),
        (":mtp-m-Q4_0.gguf", "mtp-m-Q4_0.gguf", DRAFTED, "mtp-m-Q4_0.gguf"),
        (":Q8_0", f"{PARTS} MTP/mtp-m-BF16.gguf", QUANTS, PARTS.split()[0]),
        ("", "m.gguf mtp-m.gguf", "", "m.gguf"),
        ("", "mtp-m.gguf", "", "mtp-m.gguf"),
    ],
)
def test_only_the_files_needed(hub, quant, needed, others, model):
    files = {name: INDEX if "index" in name else name.encode() for name in f"{needed} {others}".split()}
    snapshot = hub.publish(ID, files)
    assert hub.pull(ID + quant) == hub.pull(ID + quant, HF_HUB_OFFLINE="true") == snapshot / model
    assert contents(snapshot) == {name: files[name] for name in needed.split()}


@pytest.mark.parametrize(
    ("names", "asked", "cause"),
    [
        (QUANTS, ID, "several GGUF models; name one, or its quant, after a colon: m-BF16, m-Q4_K,"),
        (QUANTS, ID + ":Q2_K", "it has no Q2_K, only m-BF16,"),
        (DRAFTED, ID + ":BF16", "it has no BF16, only m-Q4_0, m-Q8_0\n"),
        ("model.safetensors", ID + "@v9", "it has no such branch, tag or commit"),
        *[("model.safetensors", f"a/b@{text}", "is not a hub id") for text in ["", "../c", "/c", "c/", "c@d", "c//d"]],
        ("config.json pytorch_model.bin", ID, "no .safetensors or GGUF weights"),
        ("model.safetensors", ID + ":Q8_0", "no GGUF model"),
        ("model.safetensors", "maker/other", "no such repository; if it is private, set HF_TOKEN"),
        *[("model.safetensors", text, "is not a hub id") for text in ["model", "a/b/c", "../b", "a--b/c", "a/b:"]],
    ],
)
def test_refusals(hub, names, asked, cause):
    hub.publish(ID, dict.fromkeys(names.split(), b"data"))
    assert cause in hub.refusal("pull", asked)
    assert not hub.cache.exists()


def test_a_new_commit_costs_only_what_changed(hub):
    old = hub.publish(ID, FILES)
    hub.pull(ID)
    new = hub.publish(ID, FILES | {"config.json": b"{ }"})
    assert hub.pull(ID) == new
    assert (new / "config.json").read_bytes() == b"{ }"
    assert contents(old) == FILES
    assert len(hub.storage.seen) == 1


def test_a_failed_update_leaves_the_old_commit_in_use(hub):
    old = hub.publish(ID, FILES)
    hub.pull(ID)
    hub.publish(ID, FILES | {"model.safetensors": WEIGHTS[::-1]})
    on_storage(hub, (200, WEIGHTS))
    assert "model.safetensors does not match its checksum" in hub.refusal("pull", ID)
    assert not hub.blob(ID, "model.safetensors").exists()
    assert hub.pull(ID, HF_HUB_OFFLINE="1") == old


def test_small_files_are_checked_too(hub):
    hub.publish(ID, FILES)
    hub.blobs[hub.blob(ID, "config.json").name] = b"[]"
    assert "config.json does not match its checksum" in hub.refusal("pull", ID)


def test_a_broken_connection_is_resumed(hub):
    hub.publish(ID, FILES)
    on_storage(hub, (200, WEIGHTS[:1000], {"Content-Length": str(len(WEIGHTS))}), (503, b"busy"))
    assert contents(hub.pull(ID)) == FILES
    assert ranges(hub) == [None, "bytes=1000-", "bytes=1000-"]


@pytest.mark.parametrize(
    ("partial", "answers", "expected"),
    [
        pytest.param(WEIGHTS[:777], [], ["bytes=777-"], id="sound"),
        pytest.param(WEIGHTS[:777], [(200, WEIGHTS)], ["bytes=777-"], id="a server without ranges"),
        pytest.param(bytes(777), [], ["bytes=777-", None], id="damaged"),
        pytest.param(WEIGHTS, [], [], id="whole"),
        pytest.param(WEIGHTS + b"more", [], [None], id="too long"),
    ],
)
def test_an_earlier_run_is_resumed(hub, partial, answers, expected):
    hub.publish(ID, FILES)
    leave_partial(hub, partial)
    on_storage(hub, *answers)
    assert contents(hub.pull(ID)) == FILES
    assert ranges(hub) == expected


def test_their_lock_is_ours(hub):
    snapshot = hub.publish(ID, FILES)
    blob = hub.blob(ID, "model.safetensors")
    with FileLock(hub.cache / ".locks" / "models--maker--model" / f"{blob.name}.lock"):
        process = hub.start("pull", ID)
        assert any("waiting for another download of model.safetensors" in line for line in process.stderr)
        blob.write_bytes(WEIGHTS)
    process.communicate(timeout=60)
    assert process.returncode == 0
    assert contents(snapshot) == FILES
    assert not hub.storage.seen


@pytest.mark.parametrize(
    ("status", "headers", "cause"),
    [
        (200, {"ETag": '"abc"', "Content-Length": str(1 << 60)}, "free; HF_HOME moves the cache"),
        (200, {"ETag": '"../../abc"'}, "no usable ETag"),
        (403, {"X-Error-Code": "GatedRepo"}, "it is gated: ask for access at"),
        (307, {"Location": "/again"}, "keeps redirecting"),
    ],
)
def test_what_stops_a_download_before_it_starts(hub, status, headers, cause):
    hub.publish(ID, FILES)
    hub.intercept = lambda exchange: exchange.command == "HEAD" and not exchange.reply(status, b"", headers)
    assert cause in hub.refusal("pull", ID)
    assert [exchange.command for exchange in hub.site.seen].count("GET") == 1


def test_no_name_leads_out_of_the_snapshot(hub):
    for name in ["../../../out.gguf", f"{hub.folder}/out.gguf", "a/../../out.gguf"]:
        hub.publish(ID, {name: b"data"})
        assert "no .safetensors or GGUF weights" in hub.refusal("pull", ID)
    index = json.dumps({"weight_map": {"a": "../out.safetensors"}}).encode()
    hub.publish(ID, {"model.safetensors.index.json": index, "../out.safetensors": b"1", "a.safetensors": b"2"})
    assert "lists ../out.safetensors, which is missing" in hub.refusal("pull", ID)
    assert not list(hub.folder.rglob("out.*"))


def tokens_seen(server):
    return {exchange.headers["Authorization"] for exchange in server.seen}


def test_the_token_goes_to_the_hub_alone(hub):
    hub.publish(ID, FILES)
    hub.cache.parent.mkdir()
    (hub.cache.parent / "token").write_text("hf_file\r\n")
    hub.pull(ID)
    assert (tokens_seen(hub.site), tokens_seen(hub.storage)) == ({"Bearer hf_file"}, {None})

    hub.site.seen.clear()
    with mock_server(hub.answer) as hub.storage:  # the same host, but another port
        hub.pull(ID, HF_TOKEN="hf_variable", HF_HUB_CACHE=str(hub.folder / "other"))
    assert (tokens_seen(hub.site), tokens_seen(hub.storage)) == ({"Bearer hf_variable"}, {None})
    assert "hf_variable" not in hub.log
