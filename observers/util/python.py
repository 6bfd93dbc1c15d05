"""Starting a module of ours in a Python that processes no `.pth` file and no `sitecustomize`.

Those can belong to a project, as when we are installed in its virtual environment. So the new
Python runs this file by its path, with `site` off, and is told where the libraries are.
"""

import os
import site
import sys

_inherited: list[str] = []


def command(module: str, *arguments: str, options: tuple[str, ...] = ()) -> list[str]:
    """Return what to run in place of `python -I OPTIONS -m MODULE ARGUMENTS`.

    Every path in it is absolute, so it can be written into a script.
    """
    python = [sys.executable, "-I", "-S", *options]
    return [*python, os.path.abspath(__file__), sys.prefix, *libraries(), "-m", module, *arguments]


def libraries() -> list[str]:
    """Return the folders that packages are installed in, without those that `.pth` files add."""
    if _inherited:
        return list(_inherited)
    import msgspec

    folders = {*site.getsitepackages(), site.ENABLE_USER_SITE and site.getusersitepackages()}
    # Our own libraries may lie elsewhere, as after `pip install --target`.
    ours = os.path.dirname(os.path.dirname(os.path.abspath(msgspec.__file__)))
    return list(dict.fromkeys([*(folder for folder in sys.path if folder in folders), ours]))


def _run() -> None:
    import importlib.util
    import runpy

    end = sys.argv.index("-m")
    prefix, *folders = sys.argv[1:end]
    del sys.argv[: end + 1]
    # Entering a virtual environment, and defining `exit`, are jobs of `site` too.
    sys.prefix = sys.exec_prefix = prefix
    site.setquit()
    sys.path += folders

    # The folder around our package stays off the path: in a checkout it holds much else.
    package = os.path.dirname(os.path.dirname(__file__))
    spec = importlib.util.spec_from_file_location("observers", f"{package}/__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules["observers"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["observers"])
    importlib.import_module("observers.util.python")._inherited.extend(folders)
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _run()
