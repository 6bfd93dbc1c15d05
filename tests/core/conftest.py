import os
from functools import cache

import pytest

from observers.paths import Folders, Project
from observers.worker.supervisor import probe


@cache
def gaps():
    return probe(Project.find(".", Folders.find())).gaps


@pytest.fixture(autouse=True)
def kernel_confinement(request, home):
    """Tests marked `kernel` need Landlock and seccomp. CI may not go without them."""
    if request.node.get_closest_marker("kernel") and gaps():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("; ".join(gaps()))
