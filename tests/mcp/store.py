"""A local store in a directory of its own, used through the command line."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Store:
    countersign: str
    dir: Path

    def attempt(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command = [self.countersign, "--json", "--data", "data", *arguments]
        return subprocess.run(
            command, cwd=self.dir, input=stdin, text=True, capture_output=True, timeout=60, check=False
        )

    def do(self, *arguments: str, stdin: str = "") -> Any:
        done = self.attempt(*arguments, stdin=stdin)
        assert done.returncode == 0, done
        return json.loads(done.stdout)

    def write(self, name: str, document: object) -> str:
        (self.dir / f"{name}.json").write_text(json.dumps(document))
        return f"{name}.json"
