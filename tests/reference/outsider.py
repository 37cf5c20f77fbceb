"""A shell in which someone outside the project builds plugins against a build folder or an installation."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
GREETING = "I am a tiny demo model"


def manual_commands(section: str) -> str:
    """The shell blocks under one heading of the plugin manual."""
    text = (ROOT / "docs/writing-a-plugin.md").read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    return "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))


def folders_of(prefix: Path) -> dict[str, Path]:
    """The manual's variables, for an installation."""
    return {
        "TF_INCLUDE": prefix / "include/tf-host",
        "TF_EXAMPLES": prefix / "share/tf-host/examples",
        "TF_DEMO": prefix / "lib/tf-host/models/demo",
    }


class Outsider:
    def __init__(self, folder: Path, programs: Path, **variables: object) -> None:
        self.folder = folder
        self.env = os.environ | {name: str(value) for name, value in variables.items()}
        self.env["PATH"] = f"{programs}:{self.env['PATH']}"

    @classmethod
    def of_installation(cls, folder: Path, prefix: Path) -> "Outsider":
        return cls(folder, prefix / "bin", **folders_of(prefix))

    def run(self, commands: str) -> str:
        """All that they print. The first failure fails the test, and ends what they started."""
        script = f"trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{commands.replace(' && ', '; ')}"
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
        assert done.returncode == 0, done.stdout[-6000:]
        return done.stdout
