"""Carrying events from the host's thread to each observer, so that none can hold up another.

emit -> route -> the intake's lane -+-> a lane for each observer
                                    +-> the recorder's lane -> journal
"""
