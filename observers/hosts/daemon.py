"""Installed hooks name this module, so it stays. The work is in `observers.daemon.server`."""

if __name__ == "__main__":
    from observers.daemon.server import main

    main()
