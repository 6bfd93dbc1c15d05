"""What events call a host, its model provider and its tools."""

from collections.abc import Mapping

from msgspec import Struct


class Labels(Struct, frozen=True, kw_only=True):
    """The part of a host's record that making an event needs."""

    name: str
    provider: str
    tool_kinds: Mapping[str, str]
    #: The kinds of tool that ask a model, and whose tokens the host reports nowhere.
    uncounted: tuple[str, ...] = ()

    def tool_kind(self, tool_name: str) -> str:
        """Return the host-neutral kind of a tool."""
        return self.tool_kinds.get(tool_name, "mcp" if tool_name.startswith("mcp_") else "other")
