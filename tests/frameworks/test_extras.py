import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "package", "extra"),
    [
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("langchain", "langchain_core", "langchain"),
        ("openai_agents", "agents", "openai-agents"),
    ],
)
def test_a_missing_extra_names_the_install_command(module, package, extra):
    code = f"import sys; sys.modules[{package!r}] = None; import observers.frameworks.{module}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    error = result.stderr.splitlines()[-1]
    assert error.startswith("ImportError")
    assert error.endswith(f"Run: pip install 'skill-observers[{extra}]'")
