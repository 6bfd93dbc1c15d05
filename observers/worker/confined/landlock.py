"""The Landlock rules: the files that a worker may read, run and change."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from observers.worker.protocol import Policy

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
KERNEL_TREES = ("/proc", "/sys", "/dev")
_SOURCE_TREES = ("/usr/src", "/usr/local/src")


def restrict_files(policy: Policy) -> int:
    """Apply Landlock, and return the kernel's version of it."""
    # Not the library's builder, whose work on each path would be most of a worker's start.
    import py_landlock as landlock
    from py_landlock import AccessFs as Fs
    from py_landlock.abi import get_supported_fs, get_supported_net, get_supported_scope
    from py_landlock.prctl import set_no_new_privs

    read = Fs.READ_FILE | Fs.READ_DIR
    change = Fs.WRITE_FILE | Fs.TRUNCATE
    write = read | change | Fs.MAKE_REG | Fs.MAKE_DIR | Fs.MAKE_SYM | Fs.REFER
    write |= Fs.REMOVE_FILE | Fs.REMOVE_DIR
    of_file = Fs.READ_FILE | Fs.EXECUTE | change
    python = [*sys.path, f"{sys.prefix}/pyvenv.cfg", sys.executable]
    python += [f"{prefix}/lib" for prefix in (sys.prefix, sys.base_prefix)]
    python += [f"{prefix}/ssl" for prefix in (sys.prefix, sys.base_prefix)]
    readable = [*_SYSTEM_FILES, *python, *policy.own, *policy.read]
    if policy.packages:
        readable.append(policy.packages)

    set_no_new_privs()
    abi = landlock.get_abi_version()
    known = get_supported_fs(abi)
    refused = landlock.RulesetAttr(handled_access_fs=known)
    refused.scoped = get_supported_scope(abi)
    if not policy.network:
        refused.handled_access_net = get_supported_net(abi)
    hidden = [*policy.hidden, *KERNEL_TREES]
    # In a container, a project often lies below /usr.
    marked = [policy.project] if os.path.lexists(f"{policy.project}/.git") else []
    sources = [*_SOURCE_TREES, *policy.denied, *marked]
    reading = (read | Fs.EXECUTE) if policy.exec else read
    rules = landlock.create_ruleset(refused)
    try:
        for paths, access, closed in (
            (PROGRAMS, reading, [*hidden, *sources]),
            (readable, reading, hidden),
            (policy.projects, reading, [*hidden, *policy.denied]),
            ([os.devnull, policy.state_dir, *policy.write], write, hidden),
        ):
            for_folder, for_file = access & known, access & known & of_file
            for descriptor, is_folder in _open_for_rules(paths, closed, _enclosing_inodes(closed)):
                allowed = for_folder if is_folder else for_file
                rule = landlock.PathBeneathAttr(allowed_access=allowed, parent_fd=descriptor)
                landlock.add_rule(rules, rule)
        landlock.restrict_self(rules, None)
    finally:
        os.close(rules)
    return int(abi)


def _enclosing_inodes(hidden: list[str]) -> set[tuple[int, int]]:
    """Return the device and inode of each hidden folder, and of each folder above one."""
    folders = set()
    for folder in hidden:
        while folder not in folders:
            folders.add(folder)
            folder = os.path.dirname(folder)
    found = set()
    for folder in folders:
        with suppress(OSError):
            status = os.stat(folder)
            found.add((status.st_dev, status.st_ino))
    return found


def _open_for_rules(
    paths: Iterable[str], hidden: list[str], enclosing: set[tuple[int, int]]
) -> Iterator[tuple[int, bool]]:
    """Yield a descriptor for each place that gets a rule, and whether it is a folder."""
    for path in paths:
        try:
            descriptor = os.open(path, os.O_PATH)
        except OSError:
            continue
        try:
            status = os.fstat(descriptor)
            if (status.st_dev, status.st_ino) in enclosing:
                yield from _open_for_rules(
                    _paths_around(os.path.realpath(path), hidden), hidden, set()
                )
            else:
                yield descriptor, stat.S_ISDIR(status.st_mode)
        finally:
            os.close(descriptor)


def _paths_around(path: str, hidden: list[str]) -> Iterator[str]:
    """Yield `path`, or the parts of it around the hidden folders: a rule covers all below it."""
    if path in hidden or not os.path.exists(path):
        return
    if not any(folder.startswith(path.rstrip("/") + "/") for folder in hidden):
        yield path
        return
    with suppress(OSError):
        for entry in list(os.scandir(path)):
            if not entry.is_symlink():
                yield from _paths_around(entry.path, hidden)
