"""From a clone to three installations, which must work with the clone gone."""

import json
import shutil
import subprocess

import pytest

from reference.outsider import GREETING, ROOT, Outsider, manual_commands
from reference.server import Server

pytestmark = pytest.mark.package

PLUGINS = sorted(path.parent.name for path in ROOT.glob("plugins/*/CMakeLists.txt"))
PREFIXES = {"cmake": "moved here", "tar": "tar", "deb": "deb/usr"}


def listed(outsider, flags=""):
    printed = outsider.run(f"TF_LOG=error tf-host plugins --json {flags}")
    return {plugin["name"]: plugin for plugin in json.loads(printed)["data"]}


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Holds the installations, copies of the plugins' folders, and what `tf-host plugins` said of PLUGIN_SRC builds."""
    folder = tmp_path_factory.mktemp("package")
    clone = folder / "clone"
    shell = Outsider(folder, clone / "build/bin", CHECKOUT=clone, CCACHE_BASEDIR=clone, CCACHE_NOHASHDIR=1)
    shell.run(f"""
        git clone -q 'file://{ROOT}' clone
        cd clone
        scripts/run --version
        cmake --build build
        cmake --install build --prefix ../installed
        cpack --config build/CPackConfig.cmake -B ../packages
        cd ..
        mv installed 'moved here'
        mkdir tar
        tar -xf packages/*.tar.gz -C tar --strip-components 1
        dpkg-deb -x packages/*.deb deb
        cp -r clone/plugins copies
        cp -r clone/sdk/examples/wrapped wrapped
        tf-host new my_family
    """)
    (folder / "beside.txt").write_text(shell.run(manual_commands("Beside the host")))
    shell.run(f"""
        sed -i 's/Nemotron 3.5 Bolt: /A copy: /' copies/nemotron_bolt/plugin.cpp
        cmake -S clone -B clone/build '-DPLUGIN_SRC={";".join(str(folder / "copies" / name) for name in PLUGINS)}'
        rm -r clone/build/plugins/*
        cmake --build clone/build
    """)
    (folder / "replaced.json").write_text(json.dumps(listed(shell)))
    shutil.rmtree(clone)
    return folder


@pytest.fixture(params=PREFIXES)
def prefix(request, work):
    return work / PREFIXES[request.param]


def greeting(server):
    reply = server.post("/v1/chat/completions", messages=[{"role": "user", "content": "Hello! Who are you?"}])
    return reply["choices"][0]["message"]["content"]


def test_it_serves_the_bundled_model_with_its_drafter(prefix, tmp_path):
    with Server(prefix) as server:
        assert GREETING in greeting(server)
        assert sorted(plugin["name"] for plugin in server.get("/v1/plugins")["data"]) == PLUGINS
        assert "drafting with LiLiCorr" in server.log
    versions = Outsider.of_installation(tmp_path, prefix).run("for p in host check bench; do tf-$p --version; done")
    assert len({line.split()[1] for line in versions.splitlines()}) == 1


def test_a_new_plugin_builds_passes_and_is_served(prefix, tmp_path):
    Outsider.of_installation(tmp_path, prefix).run("tf-host new fresh")
    readme = (tmp_path / "fresh/README.md").read_text()
    build_and_check = readme.split("```sh\n")[1].split("\ntf-host ")[0]
    Outsider.of_installation(tmp_path / "fresh", prefix).run(build_and_check)
    with Server(prefix, "--plugin", tmp_path / "fresh/build/plugins") as server:
        assert GREETING in greeting(server)
        assert "with plugin fresh" in server.log


@pytest.mark.parametrize("section", ["An op of your own", "Without the SDK", "Around an engine that you have"])
def test_the_manual_holds_for_an_installation(work, tmp_path, section):
    assert " 0 fail" in Outsider.of_installation(tmp_path, work / "deb/usr").run(manual_commands(section))


@pytest.mark.parametrize("name", PLUGINS)
def test_a_shipped_plugin_builds_against_the_sdk_alone(work, tmp_path, name):
    outsider = Outsider.of_installation(tmp_path, work / "tar")
    outsider.run(f"cmake -S '{work}/copies/{name}' -B . -G Ninja; ninja; tf-check plugins/{name}.so --small")
    assert listed(outsider, "--plugin plugins")[name]["path"] == str(tmp_path / f"plugins/{name}.so")


def test_plugin_src_adds_plugins_and_replaces_those_of_the_same_name(work):
    assert all(f"\n{name}" in (work / "beside.txt").read_text() for name in ["my_family", "wrapped", *PLUGINS])
    replaced = json.loads((work / "replaced.json").read_text())
    assert sorted(replaced) == PLUGINS
    assert replaced["nemotron_bolt"]["description"].startswith("A copy")


def test_the_deb_depends_on_the_libraries_that_it_links(work):
    (package,) = (work / "packages").glob("*.deb")
    depends = subprocess.run(["dpkg-deb", "-f", package, "Depends"], capture_output=True, text=True, check=True).stdout
    assert [name for name in ("libuv1", "libspdlog", "libhwy", "libpcre2", "libstdc++") if name not in depends] == []
    assert (work / "deb/usr/lib/systemd/system/tf-host.service").is_file()
    assert "Apache License" in (work / "deb/usr/share/doc/tf-host/LICENSE").read_text()
