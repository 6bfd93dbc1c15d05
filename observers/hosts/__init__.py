"""Coding agents as hosts: what each one's hooks say, and how that reaches observers."""

from observers.hosts import claude_code, codex, gemini_cli, opencode
from observers.hosts.host import Host
from observers.hosts.translate import Translator

#: The registry. Its order is that in which their skills take precedence.
HOSTS: dict[str, Host] = {h.name: h for h in (claude_code.HOST, codex.HOST, gemini_cli.HOST)}
SKILL_FOLDERS = (*(host.skills for host in HOSTS.values()), opencode.SKILLS)

__all__ = ["HOSTS", "SKILL_FOLDERS", "Host", "Translator", "find_host", "translator"]


def find_host(name: str) -> Host:
    """Return the host of that name, or raise `ValueError` with the choices."""
    if name not in HOSTS:
        from observers.util.text import suggestion

        hint = suggestion(name, HOSTS)
        raise ValueError(f"{name[:100]!r} is not a host.{hint} Choose from: {', '.join(HOSTS)}.")
    return HOSTS[name]


def translator(name: str) -> Translator:
    """Return a new translator for the payloads of the host of that name."""
    return Translator(find_host(name))
