"""The worker's entry point, run by path under `python -I`.

It loads the very package that the host uses without putting the folder around that package on
`sys.path`. The arguments are further folders in which the host found its libraries.
"""

import importlib.util
import os
import sys

if __name__ == "__main__":
    sys.path += [folder for folder in sys.argv[1:] if folder not in sys.path]
    del sys.argv[1:]
    package = os.path.dirname(os.path.dirname(__file__))
    spec = importlib.util.spec_from_file_location("observers", f"{package}/__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules["observers"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["observers"])

    from observers.worker.child import main

    main()
