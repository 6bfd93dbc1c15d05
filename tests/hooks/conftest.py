import pytest

from tests.support import write


@pytest.fixture
def hooks_file(home):
    """Writes the user's hooks.yml, and returns its path."""
    return lambda text: write(home / ".config/observers/hooks.yml", text)
