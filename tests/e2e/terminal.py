"""A coding agent's terminal interface, used as a person uses it.

    with Terminal(claude, {"@@a": [[claude.shell("touch x")]]}) as terminal:
        terminal.type("go @@a")
        terminal.answer("Do you want to proceed?", "Enter")
    terminal.run.served

The terminal is a tmux server of its own, which runs in the namespace beside the scripted model.
"""

import os
import shutil
import signal
import subprocess
import tempfile
import time

from tests.notify.shell import Shell
from tests.support import wait_until

#: What an agent shows before it takes a prompt, with the key that gets past each.
_QUESTIONS = {"codex": {"\u203a 1. Try new model": "Down", "Use existing model": "Enter"}}


class Terminal:
    """With `shell`, a shell runs the agent as its job. If `unasked`, tools need no permission."""

    def __init__(self, agent, script=None, *options, shell=False, unasked=False):
        assert shutil.which("tmux"), "the end-to-end tests need `tmux` on the PATH"
        self._agent, self._script, self._options = agent, script, options
        self._unasked = unasked
        self._shell = ["sh", "-mc", '"$@"; exit', "sh"] if shell else []
        #: The agent's process id and, once the terminal is closed, the `Run`.
        self.pid = self.run = None

    def __enter__(self):
        agent = self._agent
        # The path of a socket must be short, and a test's own folder is not.
        self._folder = tempfile.mkdtemp(dir="/tmp")
        socket = os.path.join(self._folder, "tmux")
        self._client = [shutil.which("tmux"), "-u", "-f", os.devnull, "-S", socket]
        self._wait = agent.start([*self._client, "-D"], self._script)
        try:
            wait_until(lambda: os.path.exists(socket), timeout=60)
            command = agent.unasked() if self._unasked else agent.interactive()
            command = [*self._shell, *command, *self._options]
            window = ["-x", "120", "-y", "50", "-c", agent.project, "-P", "-F", "#{pane_pid}"]
            self.pid = int(self._tmux("new-session", "-d", *window, *command))
            for question, key in _QUESTIONS.get(agent.host, {}).items():
                self.answer(question, key)
            self.wait_for(agent.ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        if self._is_open():
            self.kill()
        self._tmux("kill-server")
        self.run = self._wait()
        shutil.rmtree(self._folder)

    def screen(self):
        return self._tmux("capture-pane", "-p")

    def picture(self):
        """Return the screen with its colours, and where the cursor is."""
        cursor = self._tmux("display-message", "-p", "#{cursor_x} #{cursor_y} #{cursor_flag}")
        return self._tmux("capture-pane", "-p", "-e") + cursor

    def attach(self):
        """Return a `Shell` in which a user looks at this terminal, status line and all."""
        self._tmux("set-option", "-w", "window-size", "manual")
        user = Shell({"TMUX": ""}, command=[*self._client, "-N", "attach"])
        wait_until(lambda: self._tmux("list-clients"))
        return user

    def wait_for(self, text, *, times=1, timeout=60):
        """Wait until the screen shows `text` so many times."""
        deadline = time.monotonic() + timeout
        while (screen := self.screen()).count(text) < times:
            assert time.monotonic() < deadline, f"{text!r} is not on the screen:\n{screen}"
            time.sleep(0.1)

    def type(self, line):
        """Type a line and enter it."""
        shown = self.screen().count(line)
        self._tmux("send-keys", "-l", line)
        # An Enter that comes with the text is taken for part of a paste.
        self.wait_for(line, times=shown + 1)
        time.sleep(0.3)  # Codex and Gemini CLI go by the clock for that.
        self.press("Enter")

    def press(self, *keys):
        """Press keys by their names in tmux: `Enter`, `Escape`, `Down`, `C-c`."""
        self._tmux("send-keys", *keys)

    def answer(self, dialog, key):
        """Press a key until the dialog has gone. One that has just opened may ignore keys."""
        self.wait_for(dialog)
        for _ in range(12):
            self.press(key)
            for _ in range(50):
                time.sleep(0.1)
                if dialog not in (screen := self.screen()):
                    return
        raise AssertionError(f"{key} does not close the dialog:\n{screen}")

    def quit(self):
        self.type(self._agent.leave)
        wait_until(lambda: not self._is_open(), timeout=60)

    def close(self):
        """Close the window, which hangs up on what runs in it."""
        self._tmux("kill-session")

    def kill(self):
        # Some agents are a launcher and its child, which would see a hang-up and leave in order.
        os.killpg(self.pid, signal.SIGKILL)
        wait_until(lambda: not self._is_open(), timeout=60)

    def _is_open(self):
        return bool(self._tmux("list-sessions"))

    def _tmux(self, *arguments):
        # With -N, a client never starts a server, which would be outside the namespace.
        command = [*self._client, "-N", *arguments]
        return subprocess.run(command, env=self._agent.env, capture_output=True, text=True).stdout
