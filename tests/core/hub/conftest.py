import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from reference.mock_server import mock_server


def is_large(name):
    return name.endswith((".safetensors", ".gguf"))


def etag_of(name, data):
    return (hashlib.sha256(data) if is_large(name) else hashlib.sha1(b"blob %d\0" % len(data) + data)).hexdigest()


class Hub:
    """Answers as huggingface.co does: small files after a redirect within it, large ones from another host."""

    def __init__(self, build_dir: Path, folder: Path):
        self.program = build_dir / "bin" / "tf-host"
        self.folder = folder
        self.cache = folder / "home" / "hub"
        self.temporary = folder / "temporary"
        self.temporary.mkdir()
        self.commits = {}  # by repository and revision
        self.blobs = {}
        self.intercept = lambda exchange: False

    def connect(self, site, storage, trap):
        self.site, self.storage = site, storage
        theirs = ("HF_", "HUGGING", "TRANSFORMERS_")
        self.env = {
            k: v for k, v in os.environ.items() if not k.startswith(theirs) and not k.lower().endswith("_proxy")
        }
        self.env |= {"HF_ENDPOINT": site.url + "/", "HF_HOME": str(self.cache.parent)}
        self.env["TMPDIR"] = str(self.temporary)
        # Whatever is meant for any other host lands in the trap, and fails the test.
        self.env |= {"http_proxy": trap, "https_proxy": trap, "no_proxy": "127.0.0.1,127.0.0.2"}

    def publish(self, repository, files, revision="main"):
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[repository, revision] = self.commits[repository, commit] = commit, files
        self.blobs |= {etag_of(name, data): data for name, data in files.items()}
        return self.cache / f"models--{repository.replace('/', '--')}" / "snapshots" / commit

    def blob(self, repository, name):
        data = self.commits[repository, "main"][1][name]
        return self.cache / f"models--{repository.replace('/', '--')}" / "blobs" / etag_of(name, data)

    def answer(self, exchange):
        if self.intercept(exchange):
            return
        match [unquote(part) for part in urlsplit(exchange.path).path.split("/")[1:]]:
            case ["blobs", etag, *commit]:
                headers = {"ETag": f'"{etag if commit else "f" * 64}"', "X-Repo-Commit": "".join(commit)}
                self.send(exchange, self.blobs[etag], headers)
            case ["api", "models", owner, name, "revision", revision] if (f"{owner}/{name}", revision) in self.commits:
                commit, files = self.commits[f"{owner}/{name}", revision]
                listing = {"sha": commit, "siblings": [{"rfilename": file} for file in files]}
                exchange.reply(200, json.dumps(listing).encode())
            case ["api", "models", owner, name, "revision", _] if (f"{owner}/{name}", "main") in self.commits:
                exchange.reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
            case [owner, name, "resolve", revision, *path]:
                commit, files = self.commits[f"{owner}/{name}", revision]
                self.redirect(exchange, commit, "/".join(path), files["/".join(path)])
            case _:
                exchange.reply(401, b'{"error": "Invalid username or password."}')

    def redirect(self, exchange, commit, name, data):
        etag = etag_of(name, data)
        headers = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{etag}"', "Location": f"/blobs/{etag}/{commit}"}
        if is_large(name):
            headers |= {"X-Linked-Size": str(len(data)), "Location": f"{self.storage.url}/blobs/{etag}"}
        exchange.reply(302 if is_large(name) else 307, b"Redirecting", headers)

    def send(self, exchange, data, headers):
        if wanted := exchange.headers["Range"]:
            first, last = wanted.removeprefix("bytes=").split("-")
            last = last or len(data) - 1
            exchange.reply(
                206, data[int(first) : int(last) + 1], {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
            )
        else:
            exchange.reply(200, data, headers)

    def start(self, *words, **env):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([self.program, *words], env=self.env | env, cwd=self.folder, text=True, **pipes)

    def run(self, *words, **env):
        process = self.start(*words, **env)
        output, self.log = process.communicate(timeout=60)
        assert process.returncode == 0, self.log
        return output

    def refusal(self, *words, **env):
        process = self.start(*words, **env)
        log = process.communicate(timeout=60)[1]
        assert process.returncode == 1, log
        return log

    def their_client(self, script):
        """Runs Python with huggingface_hub as `hf`, in a process of its own: it reads its variables on import."""
        opening = "import huggingface_hub as hf, huggingface_hub.constants\n"
        opening += f"assert hf.constants.ENDPOINT == {self.site.url!r}\n"
        return subprocess.check_output([sys.executable, "-c", opening + script], env=self.env, text=True, timeout=120)

    def plan(self, model, *words, **env):
        return json.loads(self.run("plan", "--json", "--target", "cpu", "--model", model, *words, **env))

    def pull(self, *words, **env):
        return Path(self.run("pull", *words, **env).strip())


@pytest.fixture
def hub(build_dir, tmp_path):
    hub = Hub(build_dir, tmp_path)
    with (
        mock_server(hub.answer) as site,
        mock_server(hub.answer, "127.0.0.2") as storage,
        mock_server(lambda exchange: exchange.reply(403)) as trap,
    ):
        hub.connect(site, storage, trap.url)
        hub.strays = trap.seen
        yield hub
        assert [exchange.path for exchange in hub.strays] == []
        assert list(hub.temporary.iterdir()) == []


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="session")
def demo(bundled_model):
    return files_of(bundled_model)


@pytest.fixture(scope="session")
def demo_drafter(bundled_model):
    return files_of(bundled_model.with_name("demo-drafter"))
