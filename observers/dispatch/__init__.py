"""Carrying events from the host's thread to each observer, so that none can block another.

An event passes through these modules in order. Each queue is a `lane`.

1. `emit`, on the host's thread, looks up the route that `dispatcher` built and queues a snapshot.
2. `intake`, on its own thread, decodes it and queues it for the `recorder` and for each observer.
3. `observer` calls a host's function. For a skill, `observers.worker` continues from here.
4. `recorder` writes the event, and then the records that it caused, to the journal.
"""
