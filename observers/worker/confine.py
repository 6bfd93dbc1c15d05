"""A worker confining itself, for good, before it has any of a skill's code."""

import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from observers.errors import describe
from observers.worker.protocol import Policy
from observers.worker.syscalls import common_rules, install_filter

MAX_FILE_BYTES = 1 << 30
MAX_OPEN_FILES = 256

PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_SYSTEM_FILES = (
    *("/etc/ld.so.cache", "/etc/localtime", "/etc/timezone", "/etc/os-release", "/etc/mime.types"),
    *("/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/ssl/openssl.cnf", "/etc/fonts"),
    *("/etc/httpd/mime.types", "/etc/httpd/conf/mime.types", "/etc/apache2/mime.types"),
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/ca-trust"),
    *("/etc/ca-certificates", "/etc/crypto-policies", "/etc/gitconfig"),
    *("/etc/hosts", "/etc/host.conf", "/etc/resolv.conf", "/etc/gai.conf", "/etc/services"),
    *("/dev/zero", "/dev/random", "/dev/urandom", "/sys/devices/system/cpu"),
    *("/proc/self", "/proc/cpuinfo", "/proc/meminfo"),
)
_KERNEL_TREES = ("/proc", "/sys", "/dev")
_PR_SET_PDEATHSIG = 1
_CAPABILITY_VERSION = 0x20080522


class InForce(NamedTuple):
    """Which mechanisms took hold, and for each that did not, why."""

    landlock: bool
    seccomp: bool
    gaps: list[str]

    @property
    def level(self) -> str:
        if not self.gaps:
            return "kernel"
        return "partial" if self.landlock or self.seccomp else "process"


def prepare() -> None:
    """In the template: load what each worker will confine itself with.

    The bindings look for their libraries as they load, which confinement would prevent. What
    fails here fails again in `confine`, which reports it.
    """
    with suppress(Exception):
        from py_landlock import get_abi_version

        get_abi_version()
    with suppress(Exception):
        common_rules()


def confine(policy: Policy, template: int) -> InForce:
    """Apply all that this system offers. Call it while the process has one thread."""
    _limit_resources(policy)
    if sys.platform != "linux":
        threading.Thread(target=_follow_parent, args=(template,), daemon=True).start()
        return InForce(False, False, ["Landlock and seccomp need Linux"])
    _bind_to_parent_and_drop_privileges(template)
    gaps = []
    try:
        abi = _restrict_files(policy)
        if abi < 3:
            gaps.append("Landlock cannot stop truncation before Linux 6.2")
    except Exception as error:
        abi = 0
        gaps.append(f"no Landlock, so files are not protected ({describe(error)})")
    try:
        install_filter(policy, abi)
    except Exception as error:
        gaps.append(f"no seccomp, so sockets and file metadata are open ({describe(error)})")
        return InForce(abi > 0, False, gaps)
    return InForce(abi > 0, True, gaps)


def _limit_resources(policy: Policy) -> None:
    limits = {
        resource.RLIMIT_AS: policy.memory_mb << 20,
        resource.RLIMIT_FSIZE: MAX_FILE_BYTES,
        resource.RLIMIT_NOFILE: MAX_OPEN_FILES,
        resource.RLIMIT_CORE: 0,
    }
    # The kernel holds this against all of the user's threads, so the last tenth stays the host's.
    if (processes := resource.getrlimit(resource.RLIMIT_NPROC)[0]) != resource.RLIM_INFINITY:
        limits[resource.RLIMIT_NPROC] = processes * 9 // 10
    for name, limit in limits.items():
        with suppress(ValueError, OSError):  # It is lower already, or this system has none.
            resource.setrlimit(name, (limit, limit))
    with suppress(OSError):
        os.nice(10)


def _bind_to_parent_and_drop_privileges(parent: int) -> None:
    import ctypes

    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)
    # As root, in a container say, a worker would otherwise keep every capability.
    libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)())


def _follow_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _restrict_files(policy: Policy) -> int:
    """Apply Landlock, and return the kernel's version of it."""
    from py_landlock import AccessFs as Fs
    from py_landlock import Landlock, Scope

    read = Fs.READ_FILE | Fs.READ_DIR
    change = Fs.WRITE_FILE | Fs.TRUNCATE
    write = read | change | Fs.MAKE_REG | Fs.MAKE_DIR | Fs.MAKE_SYM | Fs.REFER
    write |= Fs.REMOVE_FILE | Fs.REMOVE_DIR
    hidden = [*policy.hidden, *_KERNEL_TREES]
    python = [*sys.path, f"{sys.prefix}/pyvenv.cfg", sys.executable]
    python += [f"{prefix}/lib" for prefix in (sys.prefix, sys.base_prefix)]
    python += [f"{prefix}/ssl" for prefix in (sys.prefix, sys.base_prefix)]
    readable = [*PROGRAMS, *_SYSTEM_FILES, *python, *policy.read, *policy.programs]
    if policy.packages:
        readable.append(policy.packages)

    rules = Landlock(strict=False)
    for paths, access in (
        (readable, (read | Fs.EXECUTE) if policy.exec else read),
        ([os.devnull, policy.state_dir, *policy.write], write),
    ):
        for path in (part for top in paths for part in _around(os.path.realpath(top), hidden)):
            of_file = Fs.READ_FILE | Fs.EXECUTE | change
            rules.add_path_rule(path, access=access if os.path.isdir(path) else access & of_file)
    if policy.network:
        rules.allow_all_network().allow_scope(Scope.ABSTRACT_UNIX_SOCKET)
    rules.apply()
    return int(rules.abi_version)


def _around(path: str, hidden: list[str]) -> Iterator[str]:
    """Yield `path`, or the parts of it around the hidden folders: a rule covers all below it."""
    if path in hidden or not os.path.exists(path):
        return
    if not any(folder.startswith(path.rstrip("/") + "/") for folder in hidden):
        yield path
        return
    with suppress(OSError):
        for entry in list(os.scandir(path)):
            if not entry.is_symlink():
                yield from _around(entry.path, hidden)
