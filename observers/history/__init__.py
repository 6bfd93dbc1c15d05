"""Importing past sessions into the journal, from agents' transcripts and from exports."""
