"""The code that runs in the host: starting workers, sending them events, and limiting them."""
