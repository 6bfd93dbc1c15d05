# /// script
# [tool.observers.settings]
# test_commands = [
#     "pytest", "unittest", "tox", "nox", "jest", "vitest", "mocha", "rspec", "phpunit", "ctest",
#     "make test", "make check", "just test", "go test", "cargo test", "cargo nextest",
#     "npm test", "npm run test", "pnpm test", "pnpm run test", "yarn test", "bun test",
#     "deno test", "node --test", "dotnet test", "mvn test", "mvn verify", "gradle test",
#     "gradlew test", "mix test", "swift test", "rails test", "manage.py test",
# ]
# not_code = [".md", ".rst", ".txt", ".json", ".yml", ".yaml", ".toml", ".lock", ".csv", ".svg", ""]
# ///
"""Tells you when a turn edited code and ran no test command afterwards."""

import re
from pathlib import PurePath

from observers import SkillContext, events

#: Programs that name a test command without running it, as in `pip install pytest`.
MENTION = re.compile(r"\s*(cat|echo|printf|grep|rg|ls|which|git)\s|.* (install|add) ")


def on_after_file_edit(event: events.AfterFileEdit, skill: SkillContext) -> None:
    file, names = PurePath(event.path), skill.store.get(str(event.session_id), [])
    if file.name and file.name not in names and file.suffix not in skill.settings["not_code"]:
        skill.store.set(str(event.session_id), [*names, file.name], keep=86_400)


def on_after_tool_execution(event: events.AfterToolExecution, skill: SkillContext) -> None:
    if event.command and event.status != "denied" and runs_tests(event.command, skill):
        skill.store.pop(str(event.session_id), None)


def on_after_conversation_turn(event: events.AfterConversationTurn, skill: SkillContext) -> None:
    names = skill.store.pop(str(event.session_id), [])
    if names and event.status != "interrupted":
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        skill.notify(f"The agent edited {', '.join(names[:5])}{more}, and ran no tests afterwards.")


def runs_tests(command: str, skill: SkillContext) -> bool:
    known = "|".join(map(re.escape, skill.settings["test_commands"]))
    parts = [part for part in re.split(r"[;&|\n]", command) if not MENTION.match(part)]
    return any(re.search(rf"(?<![\w.-])({known})(?![\w./-])", part) for part in parts)
