"""Fetching a crate's files with cargo, so that its mirrors, proxies and offline cache all apply."""

from __future__ import annotations

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from commands import WORK, Failure, output

MANIFEST = """\
[workspace]
[package]
name = "fetch"
version = "0.0.0"
[lib]
path = "lib.rs"
[dependencies]
{name} = {{ version = "={version}", default-features = false }}
"""


@dataclass(frozen=True)
class Crate:
    name: str
    version: str
    # Of the `.crate` file, as in a `Cargo.lock`.
    sha256: str

    def files(self) -> Path:
        folder = WORK / "crates" / f"{self.name}-{self.version}"
        if folder.exists():
            return folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as name:
            project = Path(name)
            (project / "Cargo.toml").write_text(MANIFEST.format(name=self.name, version=self.version))
            (project / "lib.rs").touch()
            output("cargo vendor --quiet --respect-source-config", project)
            fetched = project / "vendor" / self.name
            # Cargo has checked the download against this figure.
            found = json.loads((fetched / ".cargo-checksum.json").read_text())["package"]
            if found != self.sha256:
                raise Failure(f"the SHA-256 of {folder.name} is {found}, and should be {self.sha256}")
            fetched.rename(folder)
        return folder
