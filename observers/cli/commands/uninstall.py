from observers.cli.connecting import DryRunOption, HostArgument, parse_host, show
from observers.cli.output import say
from observers.install.connect import installed_file, uninstall
from observers.paths import Folders


def command(host: HostArgument, dry_run: DryRunOption = False) -> None:
    """Take our hooks, and nothing else, out of a coding agent's settings."""
    chosen, folders = parse_host(host), Folders.find()
    change = uninstall(chosen, folders, dry_run=dry_run)
    if change.before == change.after:
        say(f"Not installed for {chosen.title} in {change.path}. Nothing changed.")
    else:
        show(change, dry_run, f"Uninstalled for {chosen.title}, from {change.path}.")
        if chosen.settings.after_removal and not dry_run and change.after is not None:
            say(chosen.settings.after_removal)
    other = installed_file(chosen, folders)
    if other and other != change.path:
        say(f"It is still installed in {other}. Set {chosen.settings.variable} to reach that file.")
