"""How a coding agent is connected to observers."""

from msgspec import Struct


class Settings(Struct, frozen=True, kw_only=True):
    """Where a host's user settings are, and what may be written there."""

    #: The folder below the home folder, and the variable that moves it.
    folder: str
    variable: str
    #: What lies between the variable's value and the file.
    below_variable: str = ""
    file: str
    comments: bool = False
    #: Units of `timeout` in a second.
    per_second: int = 1
    #: What the user must still do after `install`, and after `uninstall`.
    next_step: str
    after_removal: str = ""
