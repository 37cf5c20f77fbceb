"""OWNER/NAME@REVISION, and what `hf download --revision` leaves in the cache."""

import pytest

ID = "maker/model"
OLD = {"config.json": b"{}", "model.safetensors": b"old"}
NEW = OLD | {"model.safetensors": b"new"}
OFFLINE = {"HF_HUB_OFFLINE": "1"}


def their_download(hub, revision, files=OLD):
    hub.their_client(f"for file in {list(files)}: hf.hf_hub_download({ID!r}, file, revision={revision!r})")


@pytest.mark.parametrize("revision", ["v1.0", "refs/pr/7", "commit"])
def test_each_client_finds_what_the_other_fetched(hub, revision):
    old, new = hub.publish(ID, OLD, revision), hub.publish(ID, NEW)
    revision = old.name if revision == "commit" else revision
    their_download(hub, revision)
    assert hub.pull(f"{ID}@{revision}", **OFFLINE) == hub.pull(f"{ID}@{old.name[:7]}", **OFFLINE) == old
    assert hub.pull(ID) == new

    ours = {"HF_HUB_CACHE": str(hub.folder / "ours")}
    snapshot = hub.pull(f"{ID}@{revision}", **ours)
    assert (snapshot / "model.safetensors").read_bytes() == b"old"
    references = [path for path in (snapshot.parent.parent / "refs").rglob("*") if path.is_file()]
    assert len(references) == (revision != old.name)
    options = f"revision={revision!r}, cache_dir={ours['HF_HUB_CACHE']!r}, local_files_only=True"
    assert hub.their_client(f"print(hf.snapshot_download({ID!r}, {options}))").strip() == str(snapshot)


def test_a_quant_goes_before_or_after_the_revision(hub):
    snapshot = hub.publish(ID, {"m-Q4_0.gguf": b"4", "m-Q8_0.gguf": b"8"}, "v1")
    assert hub.pull(f"{ID}@v1:Q8_0") == hub.pull(f"{ID}:Q8_0@v1") == snapshot / "m-Q8_0.gguf"


def test_without_the_hub_a_bare_id_takes_the_only_revision(hub):
    old, other = hub.publish(ID, OLD, "v1"), hub.publish(ID, NEW, "v2")
    their_download(hub, old.name)
    assert hub.pull(ID, **OFFLINE) == old
    assert f"using commit {old.name}" in hub.log
    assert "not in the Hugging Face cache" in hub.refusal("pull", f"{ID}@v2", **OFFLINE)
    hub.pull(f"{ID}@v2")
    assert all(word in hub.refusal("pull", ID, **OFFLINE) for word in ("@REVISION", old.name, other.name))


def test_with_the_hub_a_bare_id_is_the_main_branch(hub, demo):
    pinned = hub.publish(ID, demo, "v1")
    hub.publish(ID, demo | {"config.json": b'{"model_type": "parrot"}'})
    hub.pull(f"{ID}@v1")
    hub.storage.seen.clear()
    log = hub.refusal("plan", "--model", ID)
    assert "parrot" in log
    assert f"the cache has {ID}@{pinned.name}" in log
    found = hub.plan(f"{ID}@v1")
    assert (found["name"], found["path"]) == (f"{ID}@v1", str(pinned))
    assert not hub.storage.seen

    hub.intercept = lambda exchange: True  # hangs up
    assert hub.plan(ID)["path"] == str(pinned)
