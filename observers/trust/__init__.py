"""What the user has approved, and the one decision that follows from it."""
