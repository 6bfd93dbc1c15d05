"""Showing a notification on a desktop."""

import html
import subprocess
import sys
from contextlib import closing

from observers.errors import ObserversError

_SERVICE = "org.freedesktop.Notifications"
# The text is an argument of the script, and never a part of it.
_APPLESCRIPT = """\
on run argv
display notification (item 2 of argv) with title (item 1 of argv)
end run"""


def send(address: str, title: str, text: str) -> None:
    if sys.platform == "darwin":
        subprocess.run([address, "-e", _APPLESCRIPT, "--", title, text], check=True, timeout=10)
    else:
        _send_over_dbus(address, title, text)


def _send_over_dbus(address: str, title: str, text: str) -> None:
    from jeepney import DBusAddress, DBusErrorResponse, new_method_call
    from jeepney.io.blocking import open_dbus_connection
    from jeepney.wrappers import unwrap_msg

    service = DBusAddress("/org/freedesktop/Notifications", _SERVICE, _SERVICE)
    with closing(open_dbus_connection(address, auth_timeout=10)) as bus:
        try:
            [can] = unwrap_msg(bus.send_and_get_reply(new_method_call(service, "GetCapabilities")))
            # A title is never markup. A service that reads none would show the escapes.
            body = html.escape(text, quote=False) if "body-markup" in can else text
            fields = ("observers", 0, "", title, body, list[str](), dict[str, object](), -1)
            call = new_method_call(service, "Notify", "susssasa{sv}i", fields)
            unwrap_msg(bus.send_and_get_reply(call))
        except DBusErrorResponse as error:
            raise ObserversError(f"no notification service took it ({error.name})") from None
