"""The keeper: a small process that holds one command's process tree, output and exit status.

It outlives the runner, so it uses the standard library alone, and shares with the runner only files:

    NAME.alive   a FIFO that the keeper holds open; end of file means that it is gone
    NAME.orders  a FIFO of single bytes for the keeper
    NAME.start   written before the command starts, so that it never starts twice
    NAME.exit    written when every process of the tree is dead
"""

STOP, HOLD_TIMERS, RUN_TIMERS = b"s", b"h", b"r"
MARK = "TILLDAWN_KEEPER"
"""In the environment of a keeper's processes, to find them by when the keeper itself is killed."""
