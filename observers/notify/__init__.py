"""Delivering a live runtime's records of kind `notification` to the user."""
