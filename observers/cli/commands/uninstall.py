from pathlib import Path
from typing import Annotated

import typer

from observers.cli import options
from observers.cli.connecting import DRY_RUN, DryRunOption, HostArgument, parse_host, show
from observers.cli.output import say, say_stderr
from observers.cli.steps import collect_errors
from observers.daemon import control
from observers.daemon.layout import Layout
from observers.errors import ObserversError
from observers.hosts import Host
from observers.install import added_skills, erase, leave, settings
from observers.install.connect import installed_file, settings_files, uninstall
from observers.manifests.added import Copy, find_copies
from observers.paths import Folders


def command(
    host: HostArgument = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Take out every hook, backup, added skill and link.")
    ] = False,
    purge: Annotated[
        bool, typer.Option("--purge", help="With --all, also erase our config and state folders.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before erasing.")] = False,
    dry_run: DryRunOption = False,
) -> None:
    """Take our hooks out of a coding agent's settings, or with --all leave altogether."""
    if everything == (host is not None):
        raise typer.BadParameter("Give either a HOST or --all.")
    if purge and not everything:
        raise typer.BadParameter("--purge erases what all agents share, so it needs --all.")
    folders = Folders.find()
    if host is not None:
        _disconnect(parse_host(host), folders, dry_run)
        return
    if purge:
        erase.refuse_projects_folders(options.find_project(None))
        _confirm_purge(folders, ask=not (yes or dry_run))
    _Leaving(folders, dry_run).run(purge=purge)


def _disconnect(host: Host, folders: Folders, dry_run: bool) -> None:
    change = uninstall(host, settings.locate(host, folders), folders, dry_run=dry_run)
    if change.before == change.after:
        say(f"Not installed for {host.title} in {change.path}. Nothing changed.")
    else:
        show(change, dry_run, f"Uninstalled for {host.title}, from {change.path}.")
        if host.settings.after_removal and not dry_run and change.after is not None:
            say(host.settings.after_removal)
    other = installed_file(host, folders)
    if other and other != change.path:
        say(f"It is still installed in {other}. Set {host.settings.variable} to reach that file.")


def _confirm_purge(folders: Folders, *, ask: bool) -> None:
    doomed = erase.folders_to_erase(folders)
    if not doomed:
        return
    say("--purge erases the journal, trust, grants, settings and skills' state, which are in:")
    for folder in doomed:
        say(f"  {folder}")
    if own := erase.users_own(folders):
        say("These skills and files in there are your own, and are erased too:", "yellow")
        for path in own:
            say(f"  {path}{' (only the link is erased)' if path.is_symlink() else ''}", "yellow")
    if ask and not options.confirm("Erase them?", "nothing was changed. To go ahead, add --yes."):
        raise ObserversError("Nothing was changed.")


class _Leaving:
    """The steps of `--all`. One that fails stops no other, but our folders are then kept."""

    def __init__(self, folders: Folders, dry_run: bool) -> None:
        self._folders, self._dry_run = folders, dry_run
        self._errors: list[str] = []
        self._found_any = False

    def run(self, *, purge: bool) -> None:
        folders = self._folders
        # The skills come first: the record of the hooks also says where their links may be.
        for copy in find_copies(folders).values():
            with collect_errors(self._errors):
                self._remove_skill(copy, purge)
        for host, path in list(settings_files(folders)):
            with collect_errors(self._errors):
                self._remove_hooks(host, path)
        if self._errors:
            kept = " Our folders are not erased." if purge else ""
            again = f"The rest is done.{kept} Mend that, and run this command again."
            raise ObserversError("\n".join([*self._errors, again]))
        if not self._dry_run:
            leave.remove_scripts(folders)
        if purge:
            self._erase_folders()
        elif not self._dry_run:
            control.stop(Layout(folders), control.PAUSE_TIMEOUT)
        self._conclude(purge)

    def _remove_skill(self, copy: Copy, purge: bool) -> None:
        if copy.state == "edited":
            erased = erase.folders_to_erase(self._folders) if purge else []
            if not any(map(copy.folder.is_relative_to, erased)):
                remove = f"observers remove {copy.name}"
                say_stderr(f"{copy.folder} has your edits, and is kept. To remove it: {remove}")
        elif copy.is_unedited or copy.state == "absent":
            for path in added_skills.paths_of(copy, self._folders):
                kind = "link" if path.is_symlink() else "skill"
                if not self._dry_run:
                    added_skills.remove_path(path, copy, self._folders)
                self._say_removed(f"the {kind} {path}")

    def _remove_hooks(self, host: Host, path: Path) -> None:
        change = leave.remove_hooks(host, path, self._folders, dry_run=self._dry_run)
        if change:
            self._say_removed(f"our hooks for {host.title} from {path}")
            if host.settings.after_removal and change.after is not None:
                say(f"  {host.settings.after_removal}")
        try:
            if config := leave.remove_approvals(host, path, dry_run=self._dry_run):
                self._say_removed(f"their approvals from {config}")
        except ObserversError as error:  # With the hooks gone, these do nothing.
            say_stderr(f"{host.title} may still list our hooks as approved. {error}")
        backup = leave.remove_backup(host, path, self._folders, dry_run=self._dry_run)
        # Removing the hooks has just made one, of which the user need not hear.
        if backup and not change:
            self._say_removed(f"the backup {backup}")

    def _erase_folders(self) -> None:
        kept = erase.kept_in_state(self._folders)
        for folder in erase.folders_to_erase(self._folders):
            if not self._dry_run:
                erase.erase(folder, self._folders)
            self._say_removed(f"all of ours in {folder}" if kept else folder)
        for path in kept:
            say_stderr(f"{path} is not ours, and is kept.")
        if link := erase.linked_config(self._folders):
            say_stderr(f"{link} is your link to {self._folders.config}, and both are kept.")

    def _say_removed(self, what: object) -> None:
        self._found_any = True
        say(f"{'Would remove' if self._dry_run else 'Removed'} {what}")

    def _conclude(self, purge: bool) -> None:
        if not self._found_any:
            say("Found no hook, backup, added skill or link of ours.")
        if self._dry_run:
            say(DRY_RUN)
        elif purge:
            say("You can now remove the package, as with: pipx uninstall skill-observers")
        elif self._folders.state.is_dir():
            say(
                f"The journal and skills' stores, which hold prompts, stay in {self._folders.state}"
            )
            say("To erase them and your settings, run: observers uninstall --all --purge")
