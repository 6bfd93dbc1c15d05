"""A desktop of the test's own: a private D-Bus session, an X server, and dunst."""

import json
import os
import shutil
import subprocess
import tempfile
from collections import Counter
from contextlib import ExitStack

from tests.support import wait_until

# It names no folder of services, so this bus can start none of the machine's.
BUS = """<busconfig><type>session</type><listen>unix:path={folder}/bus</listen>
<policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
</policy></busconfig>"""
DUNST = "[global]\nmarkup = full\nstack_duplicates = false\n[urgency_normal]\ntimeout = 0\n"


class Desktop(ExitStack):
    """`env` is what a program of this session would have."""

    def __enter__(self):
        for program in ("dbus-daemon", "Xvfb", "dunst", "dunstctl"):
            assert shutil.which(program), f"the end-to-end tests need `{program}` on the PATH"
        with ExitStack() as self._stack:
            # The path of a socket must be short, and a test's own folder is not.
            folder = self._stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
            self._env = {"PATH": os.environ["PATH"], "HOME": folder, "LANG": "C.UTF-8"}
            for name, text in [("bus.conf", BUS.format(folder=folder)), ("dunstrc", DUNST)]:
                with open(f"{folder}/{name}", "w") as file:
                    file.write(text)
            bus = self._start("dbus-daemon", f"--config-file={folder}/bus.conf", "--print-address")
            screen = self._start("Xvfb", "-displayfd", "1", "-nolisten", "tcp")
            self.env = {
                "DBUS_SESSION_BUS_ADDRESS": bus.stdout.readline().strip(),
                "DISPLAY": f":{screen.stdout.readline().strip()}",
            }
            self._env |= self.env
            self._start_dunst()
            started = self._stack.pop_all()
        self._stack = self.enter_context(started)
        return self

    def shown(self):
        """Return the title and the body of each notification so far, oldest first."""
        self._ask("close-all")
        return self._history()

    def open(self):
        """Like `shown`, for those that are still on the screen."""
        closed = Counter(self._history())
        return list((Counter(self.shown()) - closed).elements())

    def _history(self):
        [history] = json.loads(self._ask("history").stdout)["data"]
        history.sort(key=lambda each: each["id"]["data"])
        return [(each["summary"]["data"], each["body"]["data"]) for each in history]

    def count(self):
        """Return how many notifications are on the screen."""
        return int(self._ask("count", "displayed").stdout)

    def restart_service(self):
        self.dunst.terminate()
        self.dunst.wait()
        self._start_dunst()

    def _start_dunst(self):
        self.dunst = self._start("dunst", "-config", f"{self._env['HOME']}/dunstrc")
        wait_until(lambda: self._ask("count").returncode == 0)

    def _ask(self, *command):
        return subprocess.run(["dunstctl", *command], env=self._env, capture_output=True)

    def _start(self, *command):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        process = self._stack.enter_context(subprocess.Popen(command, env=self._env, **streams))
        self._stack.callback(process.terminate)
        return process
