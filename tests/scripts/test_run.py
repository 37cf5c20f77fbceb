"""What scripts/run decides, on a made-up machine: a PATH of fake commands that record their calls."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
REAL_COMMANDS = ["bash", "cat", "dirname", "env", "grep", "nproc", "realpath", "sed", "sort"]
NINJA_TARGETS = "bin/tf-bench: link\nplugins/a.so: link\nexamples/b.so: link\nplugins/a/all: phony"


class Machine:
    """Debian 12 with every package and no GPU, for a user who is not root."""

    def __init__(self, folder):
        self.folder = folder
        self.checkout = folder / "a checkout"
        self.bin = folder / "bin"
        self.bin.mkdir()
        self.env = {"PATH": str(self.bin), "TF_OS_RELEASE": f"{folder}/os-release", "TF_CUDA_PREFIX": f"{folder}/local"}
        shutil.copytree(ROOT / "scripts", self.checkout / "scripts")
        for name in REAL_COMMANDS:
            (self.bin / name).symlink_to(shutil.which(name))
        for name in ("apt-get", "cmake", "g++", "pdftotext", "pkg-config", "sudo"):
            self.fake(name)
        self.fake("id", "echo 1000")
        self.fake("ninja", f'if [[ $3 == -t ]]; then echo "{NINJA_TARGETS}"; fi')
        self.fake(self.checkout / "build/bin/tf-host", 'printf "%s\\n" "$PWD" "$@"')
        self.release("bookworm")

    def fake(self, name, body=""):
        path = self.bin / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#!{shutil.which("bash")}\necho "{path.name} $*" >>"{self.folder}/calls"\n{body}\n')
        path.chmod(0o755)
        return path

    def release(self, codename):
        (self.folder / "os-release").write_text(f"VERSION_CODENAME={codename}\n")

    def lack_headers(self, *headers):
        self.fake("g++", f"! grep -qE '{'|'.join(headers)}'")

    def gpus(self, *capabilities, driver="13.0", label="CUDA Version"):
        listing = f"printf '%s\\n' {' '.join(capabilities)}"
        self.fake("nvidia-smi", f"if (($#)); then {listing}; else echo '| {label}: {driver} |'; fi")

    def toolkit(self, version, place=None):
        codes = "printf 'sm_%s\\n' 80 86 89 90 120" + (" 121" if version >= "12.9" else "")
        body = f"if [[ $1 == --version ]]; then echo 'release {version}, V{version}.1'; else {codes}; fi"
        return self.fake(place or self.folder / f"local/cuda-{version}/bin/nvcc", body)

    def run(self, *flags):
        command = [self.checkout / "scripts/run", *flags]
        return subprocess.run(command, env=self.env, cwd=self.folder, capture_output=True, text=True)

    def calls(self, name):
        return [line for line in (self.folder / "calls").read_text().splitlines() if line.startswith(f"{name} ")]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_it_builds_the_product_and_passes_flags_on_from_where_it_was_started(machine):
    result = machine.run("--model", "my models/a")
    assert result.stdout.splitlines() == [str(machine.folder), "--model", "my models/a"]
    assert machine.calls("ninja")[-1].endswith(" tf-host tf-check plugins/a.so examples/b.so")
    assert "-DTF_TESTS=OFF" in machine.calls("cmake")[0]
    assert "TF_CUDA" not in machine.calls("cmake")[0]
    assert machine.calls("sudo") == []


@pytest.mark.parametrize(("codename", "boost"), [("bookworm", "libboost1.81-dev"), ("noble", "libboost-dev")])
def test_it_installs_only_what_is_missing(machine, codename, boost):
    machine.release(codename)
    machine.lack_headers("boost/", "uv.h")
    assert f"Missing packages: {boost} libuv1-dev\n" in machine.run().stderr
    update, install = machine.calls("sudo")
    assert "apt-get update" in update
    assert install.endswith(f"--no-remove {boost} libuv1-dev")


def test_root_needs_no_sudo(machine):
    machine.fake("id", "echo 0")
    machine.lack_headers("uv.h")
    assert machine.run().returncode == 0
    assert machine.calls("apt-get")[-1].endswith(" libuv1-dev")
    assert machine.calls("sudo") == []


@pytest.mark.parametrize("absent", ["apt-get", "sudo"])
def test_it_lists_what_is_missing_and_stops_when_it_cannot_install(machine, absent):
    (machine.bin / absent).unlink()
    (machine.bin / "ninja").unlink()
    result = machine.run()
    assert result.returncode == 1
    assert "Missing packages: ninja-build\n" in result.stderr
    assert f"no {absent}" in result.stderr
    assert machine.calls("cmake") == []


def test_a_system_without_apt_that_has_everything_goes_on(machine):
    (machine.bin / "apt-get").unlink()
    assert machine.run().returncode == 0


@pytest.mark.parametrize(
    ("capabilities", "architectures"),
    [(["9.0"], "90a"), (["12.1"], "121"), (["12.0", "8.9", "8.9", "7.5"], "89;120")],
)
def test_it_builds_for_the_cards_it_sees(machine, capabilities, architectures):
    machine.gpus(*capabilities)
    nvcc = machine.toolkit("13.0")
    assert machine.run().returncode == 0
    assert f"-DCMAKE_CUDA_COMPILER={nvcc} -DTF_CUDA_ARCHITECTURES={architectures} " in machine.calls("cmake")[0]


@pytest.mark.parametrize("label", ["CUDA Version", "KMD Version: 610.1  CUDA UMD Version"])
def test_it_passes_over_toolkits_too_old_for_the_card_or_too_new_for_the_driver(machine, label):
    machine.gpus("12.1", driver="12.9", label=label)
    machine.toolkit("13.0", "nvcc")
    machine.env["CUDA_HOME"] = str(machine.toolkit("12.8").parents[1])
    fitting = machine.toolkit("12.9")
    machine.run()
    assert f"-DCMAKE_CUDA_COMPILER={fitting} " in machine.calls("cmake")[0]


def test_with_a_gpu_but_no_toolkit_for_it_it_says_what_to_install(machine):
    machine.gpus("12.1")
    machine.toolkit("12.8")
    result = machine.run()
    assert "CUDA Toolkit 12.9 or later" in result.stderr
    assert result.returncode == 0
    assert "TF_CUDA" not in machine.calls("cmake")[0]

    assert machine.run("--target", "cuda").returncode == 1
    assert len(machine.calls("cmake")) == 1


def test_a_toolkit_without_a_working_driver_is_not_used(machine):
    machine.fake("nvidia-smi", "echo 'NVIDIA-SMI has failed'; exit 9")
    machine.toolkit("13.0", "nvcc")
    assert machine.run().returncode == 0
    assert "TF_CUDA" not in machine.calls("cmake")[0]


def test_warnings_are_errors_only_in_ci_and_only_new_options_reset_the_build(machine):
    machine.run()
    machine.run()
    machine.env["CI"] = "true"
    machine.run()
    assert ["-DTF_WERROR=ON" in call for call in machine.calls("cmake")] == [False, False, True]
    assert ["--fresh" in call for call in machine.calls("cmake")] == [True, False, True]


def test_a_failed_build_starts_nothing(machine):
    machine.fake("ninja", "exit 1")
    assert machine.run().returncode == 1
    assert machine.calls("tf-host") == []
