"""Connecting a coding agent to observers, and finding out why one is not connected."""
