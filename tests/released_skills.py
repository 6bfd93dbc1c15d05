"""Lists today's optional skills in `released.txt`, so that later versions upgrade their copies.

Run `python -m tests.released_skills` after changing one. A test fails until then.
"""

import hashlib

from observers.manifests.added import FILES
from observers.paths import ready_made_skills
from tests.support import ROOT

LIST = ROOT / "observers/optional_skills/released.txt"


def unlisted():
    lines = (
        f"{hashlib.sha256((folder / file).read_bytes()).hexdigest()}  {name}/{file}"
        for name, folder in ready_made_skills().items()
        for file in FILES
    )
    listed = LIST.read_text().splitlines()
    return [line for line in lines if line not in listed]


if __name__ == "__main__":
    new = unlisted()
    with LIST.open("a") as file:
        file.writelines(f"{line}\n" for line in new)
