"""Telling the user: what becomes of a record of kind `notification` in a live runtime."""
