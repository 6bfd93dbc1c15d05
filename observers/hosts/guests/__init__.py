"""The programs that run hooks which we installed for another agent. None has been run by us."""
