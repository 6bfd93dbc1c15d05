"""Pinned npm packages, each in a folder of its own, so that one install never prunes another."""

import platform
import subprocess
from pathlib import Path

from filelock import FileLock

from tests.support import ROOT

FOLDER = ROOT / ".e2e"
PLATFORM = "linux-" + {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
#: Some agents need a newer Node than Debian's.
NODE = (f"node-{PLATFORM}", "22.22.3")


def modules(package, version):
    """Return the `node_modules` that holds a package once it is installed."""
    return FOLDER / f"{Path(package).name}-{version}/node_modules"


def install(package, version):
    """Install a package unless it is there, and return its `modules`."""
    folder = modules(package, version).parent
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "install.lock"):
        if not (folder / "installed").exists():
            options = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"]
            command = ["npm", "install", *options, "--prefix", folder, f"{package}@{version}"]
            subprocess.run(command, check=True)
            (folder / "installed").touch()
    return modules(package, version)
