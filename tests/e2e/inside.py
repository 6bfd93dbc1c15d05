"""Runs in a new network namespace: brings up loopback, serves the model, and runs one command.

It reads its job as a line of JSON from stdin and prints the result as JSON.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import tempfile
import time

from model import Model

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def main():
    job = json.loads(sys.stdin.readline())
    assert "lo" in dict(socket.if_nameindex()).values()
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    model = Model(job["script"], job["port"])
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        code = subprocess.run(
            job["command"],
            cwd=job["cwd"],
            env=job["env"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            timeout=150,
        ).returncode
        seconds = time.perf_counter() - started
        output.seek(0)
        result = {"code": code, "output": output.read(), "seconds": seconds}
    json.dump({**result, "requests": model.requests, "served": model.served}, sys.stdout)


if __name__ == "__main__":
    main()
