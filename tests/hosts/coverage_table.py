"""Writes the coding agents' columns in docs/events.md from the registry."""

from observers import events
from observers.hosts import DIALECTS
from tests.support import ROOT

PAGE = ROOT / "docs/events.md"
AGENTS = [agent for name, agent in DIALECTS.items() if name != "unknown"]


def refreshed(page):
    """Return the page with a column for each agent, before those of the frameworks."""
    start = page.index("| Event |", page.index("## Which host gives which event"))
    end = page.index("\n\n", start)
    head, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in page[start:end].splitlines()
    )
    first = head.index("Pydantic AI")
    frameworks = {row[0].strip("`"): row[first:] for row in rows}
    table = [["Event", *(host.title for host in AGENTS), *head[first:]]]
    for name in (event.__name__ for event in events.ALL):
        otherwise = "ours" if set(frameworks[name]) == {"ours"} else ""
        agents = [host.gives(name) or otherwise for host in AGENTS]
        table.append([f"`{name}`", *agents, *frameworks[name]])
    lines = ["|" + "".join(f" {cell} |" if cell else " |" for cell in row) for row in table]
    lines.insert(1, "|" + "---|" * len(table[0]))
    return page[:start] + "\n".join(lines) + page[end:]


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text()))
