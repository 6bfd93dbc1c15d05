"""Installed hooks name this module, so it stays. The work is in `observers.daemon.launch`."""

if __name__ == "__main__":
    from observers.daemon.launch import main

    main()
