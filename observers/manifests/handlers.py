"""Checking a skill's code against its declaration by reading it, never by running it."""

import ast
import difflib
import warnings
from collections.abc import Iterator

from observers import events
from observers.events.taxonomy import snake_case
from observers.manifests.compile_cost import MAX_MEMORY_MB, too_costly_file
from observers.manifests.misnamed import check_misnamed
from observers.manifests.model import ENTRY_POINT, Problem, Skill
from observers.util.text import suggestion

_HANDLERS = {f"on_{snake_case(event)}": event for event in events.ALL}
_Function = ast.FunctionDef | ast.AsyncFunctionDef
# With one of these, a module may have handlers that no reading of it can find.
_DYNAMIC = {"*", "__getattr__", "globals", "vars", "setattr", "exec"}
# Comparing a name with every handler's takes milliseconds.
_MAX_NAMES_COMPARED = 200


def check_code(skill: Skill) -> list[Problem]:
    """Return syntax errors, and each file or handler that would never run or could not."""
    costly = too_costly_file(skill)
    if costly is not None:
        message = (
            "the skill's code was not checked: this file is nested too deeply, or takes too long "
            f"or over {MAX_MEMORY_MB} MiB to compile. Simplify it, or split it."
        )
        return [Problem(1, message, file=str(skill.manifest.parent / costly))]
    problems = check_misnamed(skill)
    for name, source in skill.sources.items():
        file = str(skill.manifest.parent / name)
        try:
            with warnings.catch_warnings(action="ignore"):
                # Only compiling finds the likes of a `return` outside a function.
                compile(source, file, "exec", dont_inherit=True)
                tree = ast.parse(source, file)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
            problems.append(Problem(line, f"syntax error: {cause}.", file=file))
            continue
        if name == ENTRY_POINT:
            problems += [Problem(line, said, file=file) for line, said in _check(tree, skill)]
    return problems


def _check(tree: ast.Module, skill: Skill) -> list[tuple[int, str]]:
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    used = {node.id for node in names if isinstance(node.ctx, ast.Load)}
    bindings = list(_bindings(tree))
    found = sorted(_redefined(tree))
    compared = 0
    for name, line, node in bindings:
        event = _HANDLERS.get(name)
        if name == "observe" or event in skill.hooks:
            if isinstance(node, _Function) and (fault := _uncallable(node)):
                found.append((line, f"{name} {fault}."))
        elif name in used:
            continue
        elif event is not None:
            found.append(
                (line, f"{name} is never called: add {event.__name__} to `runtime_hooks`.")
            )
        elif _may_be_meant(name, node) and compared < _MAX_NAMES_COMPARED:
            compared += 1
            hint = _meant(name[:100])
            if hint is not None:
                cause = f"{name} is not a handler's name, so it is never called."
                found.append((line, cause + hint))
    answers = [f"on_{snake_case(event)}" for event in skill.hooks]
    bound = {name for name, _, _ in bindings}
    if not (found or bound & {"observe", *answers} or (bound | used) & _DYNAMIC):
        advice = f"Define {' or '.join([*answers[:1], 'observe'])} at the top level."
        return [(1, f"no function handles a declared event. {advice}")]
    return sorted(found)


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Yield what lies in a module or function, but not inside the functions and classes in it."""
    pending = list(ast.iter_child_nodes(scope))
    for node in pending:
        yield node
        if not isinstance(node, _Function | ast.ClassDef | ast.Lambda):
            pending += ast.iter_child_nodes(node)


def _bindings(tree: ast.Module) -> Iterator[tuple[str, int, ast.AST]]:
    """Yield each name that the module defines, assigns or imports, with its line and node."""
    for node in _own_nodes(tree):
        if isinstance(node, _Function):
            yield node.name, node.lineno, node
        elif isinstance(node, ast.alias):
            yield node.asname or node.name, node.lineno, node
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id, node.lineno, node


def _redefined(tree: ast.Module) -> Iterator[tuple[int, str]]:
    lines: dict[str, int] = {}
    for node in tree.body:
        if isinstance(node, _Function) and (node.name in _HANDLERS or node.name == "observe"):
            if earlier := lines.pop(node.name, None):
                yield earlier, f"{node.name} is never called: line {node.lineno} defines it again."
            if not node.decorator_list:
                lines[node.name] = node.lineno


def _may_be_meant(name: str, node: ast.AST) -> bool:
    """A variable may have any name, and a decorator may be what calls its function."""
    if isinstance(node, _Function) and not node.decorator_list:
        return not name.startswith("_")
    return name.startswith(("on_before", "on_after"))


def _meant(name: str) -> str | None:
    """Return a hint for a function that looks like an attempt at a handler."""
    if name == "on_event" or difflib.get_close_matches(name.lower(), ["observe"], cutoff=0.8):
        return " Did you mean observe?"
    for spelling in (name, name.removeprefix("on")):
        try:
            return f" Did you mean on_{snake_case(events.resolve(spelling))}?"
        except ValueError:
            continue
    close = name.startswith("on_") or difflib.get_close_matches(name.lower(), _HANDLERS, cutoff=0.9)
    return suggestion(name, _HANDLERS) if close else None


def _uncallable(function: _Function) -> str | None:
    """Say why calling a handler with an event would fail, or would do nothing."""
    if function.decorator_list:
        return None
    given = function.args
    positional = [argument.arg for argument in (*given.posonlyargs, *given.args)]
    required = positional[: len(positional) - len(given.defaults)]
    keywords = zip(given.kwonlyargs, given.kw_defaults, strict=True)
    unfilled = [argument.arg for argument, default in keywords if default is None]
    if (
        not (positional or given.vararg)
        or positional[:1] in (["skill"], ["self"])
        or len(required) + len(unfilled) > 2
        or set(unfilled) - {"skill"}
    ):
        return "must take `(event)` or `(event, skill)`"
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in _own_nodes(function)):
        return "is a generator, so its body never runs. Remove `yield`"
    return None
