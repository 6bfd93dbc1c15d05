"""Adding up a large journal before a report asks. The daemon starts this when it leaves, idle.

Usage: python -m observers.report.ahead HOME CONFIG STATE SITE
"""

import sys

from observers.config import load_config
from observers.daemon.environment import no_project
from observers.daemon.layout import Layout
from observers.journal.reader import Query
from observers.report.parts import read_figures

if __name__ == "__main__":
    folders = Layout.from_arguments(sys.argv[1:]).folders
    # Nobody waits for this, so it keeps to one core.
    read_figures(folders.journal_file, Query(), load_config(no_project(folders))[0], fork=False)
