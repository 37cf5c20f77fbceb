"""ABI 1 is frozen. v1/abi holds its headers as they were released, and is never edited."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from reference import media_parts, standin, swapping, vae_standin
from reference.server import Server

ROOT = Path(__file__).parents[2]
KEPT = Path(__file__).with_name("v1")
LETTERS = ROOT / "sdk/examples/letters"
STRUCT = re.compile(r"(?:typedef )?struct (\w+) \{(.*?)\}[^;]*;", re.DOTALL)


def code_of(root):
    text = "".join(header.read_text() for header in sorted(root.glob("abi/*.h")))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def structs_of(root):
    """Each struct's fields, as they are declared."""
    return {
        name: [" ".join(field.split()) for field in body.split(";")[:-1]]
        for name, body in STRUCT.findall(code_of(root))
    }


def others_of(root):
    """Constants, macros, types and the entry; but not the structs' sizes, which grow."""
    patterns = [r"#define (?!\w+_SIZE ).*", r"TF_\w+ = \w+", r"typedef [^;]*;", r"__attribute__[^;]*;"]
    code = STRUCT.sub("", code_of(root))
    return {" ".join(found.split()) for pattern in patterns for found in re.findall(pattern, code)}


def name_of(field):
    return re.search(r"\(\*(\w+)\)|(\w+)(?:\[\w+\])?$", field).group(1 if "(" in field else 2)


def test_the_headers_have_only_gained():
    today, kept = structs_of(ROOT), structs_of(KEPT)
    assert len(kept) == code_of(KEPT).count("uint32_t size;")
    assert {name: today[name][: len(fields)] for name, fields in kept.items()} == kept
    assert others_of(KEPT) - others_of(ROOT) == set()


def test_every_field_is_pinned_and_every_size_reaches_the_last():
    pinned = re.findall(r"^PIN\((\w+), (\w+),", Path(__file__).with_name("layout.c").read_text(), re.MULTILINE)
    fields = {name: [name_of(field) for field in declared] for name, declared in structs_of(ROOT).items()}
    assert set(pinned) == {(name, field) for name in fields for field in fields[name]}
    del fields["tf_row_logprobs"]  # an array's element, which cannot grow
    for name, (first, *_, last) in fields.items():
        assert first == "size"
        assert f"#define {name.upper()}_SIZE TF_SIZE_THROUGH({name}, {last})" in code_of(ROOT)


@pytest.mark.parametrize(("language", "standard"), [("c", "c11"), ("c++", "c++11"), ("c++", "c++20")])
def test_each_header_compiles_alone(language, standard):
    flags = ["-fsyntax-only", "-pedantic-errors", "-Wall", "-Wextra", "-Werror", "-x", language, f"-std={standard}"]
    subprocess.run(["cc", *flags, *ROOT.glob("abi/*.h")], check=True)


def build_against_kept(source, plugin):
    plugin.parent.mkdir(exist_ok=True)
    subprocess.run(["cc", "-shared", "-fPIC", "-I", KEPT, source, "-o", plugin], check=True)
    return plugin


def test_a_plugin_of_abi_1_conforms_and_serves(build_dir, tmp_path):
    plugin = build_against_kept(ROOT / "sdk/examples/minimal/minimal.c", tmp_path / "minimal.so")
    command = [build_dir / "bin/tf-check", plugin, "--model", LETTERS, "--target", "cpu", "--json"]
    results = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["results"]
    assert {"struct sizes", "concurrent = solo"} <= {line["name"] for line in results if line["verdict"] == "PASS"}
    with Server(build_dir, "--plugin", tmp_path, "--model", LETTERS, "--target", "cpu") as server:
        assert server.post("/v1/completions", prompt="abc", max_tokens=4, temperature=0)["choices"][0]["text"] == "defg"


def chat(server):
    question = media_parts.user(media_parts.image(media_parts.picture(0)), "What is this?")
    reply = server.post("/v1/chat/completions", messages=[question], max_tokens=8, temperature=0)
    return reply["choices"], server.health()["drafter"]


def encode(server):
    return server.post("/v1/images/encode", image=media_parts.data_url(media_parts.picture(0, 64, 64)))


@pytest.mark.parametrize(
    ("name", "ask", "way"),
    [("nemotron_bolt", chat, "in_place"), ("radio", chat, "between_jobs"), ("idol", encode, "between_jobs")],
)
def test_tables_of_abi_1_serve_every_capability(build_dir, tmp_path, name, ask, way):
    """The relay shows the host a plugin of today through tables that end where they did in ABI 1."""
    relay = build_against_kept(KEPT / "relay.c", tmp_path / "relay.so")
    builds = swapping.Builds(relay, tmp_path / "plugins", name)
    speck = vae_standin.SPECK
    if ask is encode:
        model = vae_standin.write(speck, vae_standin.draw(speck), tmp_path / "vae")
    else:
        model = standin.write("toy", tmp_path / "toy")
    flags = ["--plugin", builds.path.parent, "--model", model, "--target", "cpu"]
    with Server(build_dir, *flags, env=os.environ | {"RELAYED": str(build_dir / f"plugins/{name}.so")}) as server:
        expected = ask(server)
        builds.publish()
        assert swapping.swap(server)["way"] == way
        assert ask(server) == expected
