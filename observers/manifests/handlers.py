"""Checking a skill's code against its declaration by reading it, never by running it."""

import ast
import warnings
from collections.abc import Iterator

from observers import events
from observers.events.taxonomy import snake_case
from observers.manifests.model import ENTRY_POINT, Problem, Skill
from observers.text import suggestion

_HANDLERS = {f"on_{snake_case(event)}": event for event in events.ALL}
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def check_code(skill: Skill) -> list[Problem]:
    """Return syntax errors, and each handler that would never be called or could not be."""
    problems = []
    for name, source in skill.sources.items():
        file = str(skill.manifest.parent / name)
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source, file)
                compile(tree, file, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
            problems.append(Problem(line, f"syntax error: {cause}.", file=file))
            continue
        if name == ENTRY_POINT:
            problems += [Problem(line, said, file=file) for line, said in _check(tree, skill)]
    return problems


def _check(tree: ast.Module, skill: Skill) -> Iterator[tuple[int, str]]:
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    answers = ["observe", *(f"on_{snake_case(event)}" for event in skill.hooks)]
    if not any(f"'{name}'" in ast.dump(tree) for name in (*answers, "*")):
        yield 1, f"no function handles a declared event. Define {answers[-1]} or observe."
    for function in tree.body:
        if not isinstance(function, _Function):
            continue
        name, line = function.name, function.lineno
        event = _HANDLERS.get(name)
        if event is not None and event not in skill.hooks:
            yield line, f"{name} is never called: add {event.__name__} to `runtime_hooks`."
        elif event is not None or name == "observe":
            if not function.decorator_list and not _takes_an_event(function.args):
                yield line, f"{name} must take `(event)` or `(event, skill)`."
        elif name not in used and (hint := _meant(name)) is not None:
            yield line, f"{name} is not a handler's name, so it is never called.{hint}"


def _meant(name: str) -> str | None:
    """Return a hint for a function that looks like an attempt at a handler."""
    if name.lower() in {"observer", "observes", "obsrve", "on_event"}:
        return " Did you mean observe?"
    try:
        return f" Did you mean on_{snake_case(events.resolve(name.removeprefix('on')))}?"
    except ValueError:
        return suggestion(name, _HANDLERS) if name.startswith("on_") else None


def _takes_an_event(arguments: ast.arguments) -> bool:
    positional = len(arguments.posonlyargs) + len(arguments.args)
    return (positional > 0 or bool(arguments.vararg)) and positional - len(arguments.defaults) <= 2
