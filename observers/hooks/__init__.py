"""Host hooks: code that the host's owner puts on its path, where it may deny, delay or change."""

from observers.hooks.manager import HooksManager
from observers.hooks.ready_made import auto_format, quality_validation, rate_limit
from observers.hooks.types import Decision, Hook, HookContext, HookResult, HookType

__all__ = [
    "Decision",
    "Hook",
    "HookContext",
    "HookResult",
    "HookType",
    "HooksManager",
    "auto_format",
    "quality_validation",
    "rate_limit",
]
