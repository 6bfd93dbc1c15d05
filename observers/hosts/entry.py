"""Installed hooks name this module, so it stays. The work is in `observers.daemon.entry`."""

if __name__ == "__main__":
    from observers.daemon.entry import main

    main()
