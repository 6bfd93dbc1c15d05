import asyncio

import pytest

from observers import events
from tests.frameworks.rigs import LangChain, OpenAIAgents, PydanticAI
from tests.frameworks.script import Script
from tests.frameworks.test_conformance import SHOUT, crash, shout, with_helper
from tests.frameworks.test_fields import CALL_A_TOOL, write_file
from tests.frameworks.test_pydantic_ai import compacting
from tests.hooks import pages
from tests.support import python, records, write_skill

COLUMNS = {"Pydantic AI": PydanticAI, "LangChain": LangChain, "OpenAI Agents": OpenAIAgents}
EXAMPLES = pages.examples("python-hosts.md", start="\n## Frameworks\n")


@pytest.mark.parametrize(("code", "output"), EXAMPLES, ids=[*COLUMNS, "own loop"])
def test_each_example_runs_and_one_skill_observes_them_all(home, project, code, output):
    observer = "def observe(event, skill):\n    skill.record('tool', result=event.result)\n"
    write_skill(home, "tools", "AfterToolExecution", observer)
    result = python(code)
    assert (result.stdout, result.returncode) == (output, 0), result.stderr
    assert records("tools", "tool")[0] == {"result": "sunny"}


@pytest.mark.parametrize("column", COLUMNS)
def test_the_coverage_table_says_what_each_framework_gives(runtime, seen, project, column):
    rig = COLUMNS[column](runtime)

    async def everything():
        await rig.run(rig.build(with_helper(("c1", "x"))), "go", "s1")
        asking = rig.build(Script([SHOUT, "done"], [shout], model="other", approve=("shout",)))
        await rig.run(asking, "go", "s1")
        await rig.resume(asking, True, "s1")
        with pytest.raises(Exception, match="boom"):
            await rig.run(rig.build(Script([[("c1", "crash", "x")]], [crash])), "go")
        if isinstance(rig, PydanticAI):
            await rig.run(compacting(rig), "go")

    asyncio.run(everything())
    CALL_A_TOOL[rig.host](runtime, write_file, {"path": "a.py", "content": "new"})
    runtime.close()
    seen = [event for event in seen if event.session_id]
    given = {type(event).__name__: "inferred" for event in seen}
    given |= {type(event).__name__: "direct" for event in seen if not event.inferred}
    table = {row["Event"]: row[column] for row in pages.table("events.md", column)}
    assert list(table) == [kind.__name__ for kind in events.ALL]
    assert {name: cell for name, cell in table.items() if cell not in ("", "ours")} == given
