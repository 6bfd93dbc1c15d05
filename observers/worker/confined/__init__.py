"""The code that runs in the template and in the workers that are forked from it."""
