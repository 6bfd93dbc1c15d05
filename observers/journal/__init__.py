"""The journal: one SQLite file for each user, shared by every process that observes."""
