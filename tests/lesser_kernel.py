"""Run a command under a filter that makes the kernel answer as a lesser one would.

Usage: python tests/lesser_kernel.py LACKS COMMAND...

LACKS holds any of `landlock` and `seccomp`, or `abi=N` for an older Landlock. A ruleset that
handles only the rights of ABI N is enforced as that kernel would enforce it.
"""

import errno
import os
import sys
import threading

import pyseccomp as seccomp

_PR_SET_SECCOMP, _ASK_VERSION = 22, 1


def answer_version(rules, abi):
    while True:
        try:
            request = rules.receive_notify()
            rules.respond_notify(seccomp.NotificationResponse(0, 0, request.id, abi))
        except OSError:  # The process that asked has been killed.
            continue


def main(lacks, *command):
    rules, missing = seccomp.SyscallFilter(seccomp.ALLOW), seccomp.ERRNO(errno.ENOSYS)
    abi = lacks.partition("abi=")[2]
    if abi:
        asks = seccomp.Arg(2, seccomp.EQ, _ASK_VERSION)
        rules.add_rule(seccomp.NOTIFY, "landlock_create_ruleset", asks)
    if "landlock" in lacks:
        rules.add_rule(missing, "landlock_create_ruleset")
    if "seccomp" in lacks:
        rules.add_rule(missing, "seccomp")
        rules.add_rule(missing, "prctl", seccomp.Arg(0, seccomp.EQ, _PR_SET_SECCOMP))
    rules.load()
    if not abi:
        os.execvp(command[0], command)
    threading.Thread(target=answer_version, args=(rules, int(abi)), daemon=True).start()
    _, status = os.waitpid(os.posix_spawnp(command[0], command, os.environ), 0)
    os._exit(os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    main(*sys.argv[1:])
