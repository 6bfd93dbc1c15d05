"""The first release, built from this repository's history, to measure beside today's code."""

import shutil
import subprocess
import sys
import tempfile

from tests.support import ROOT

COMMIT = "1a296e3"
_VENV = ROOT / ".e2e" / f"release-{COMMIT}-{sys.implementation.cache_tag}"
#: Its Python. Run its commands as `PYTHON -I -m observers ...`.
PYTHON = _VENV / "bin/python"


def prepare():
    """Install it, once. Call this outside the sandbox, which hides pip's settings."""
    installed = _VENV / ".installed"
    if installed.exists():
        return
    shutil.rmtree(_VENV, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        source = f"{folder}/release.tar"
        archive = ["git", "-C", ROOT, "archive", "--prefix=release/", "-o", source, COMMIT]
        if subprocess.run(archive, check=False).returncode:
            sys.exit(f"This benchmark needs a clone that has the release's commit, {COMMIT}.")
        subprocess.run([sys.executable, "-m", "venv", _VENV], check=True)
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", source], check=True)
    installed.touch()
