"""A file for each command. What several commands share is one folder up."""
