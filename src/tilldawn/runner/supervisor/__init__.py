"""The supervisor: a small process that holds one command's process tree, output and exit status.

It outlives the runner, so it imports little, and shares with the runner only files:

    NAME.alive   a FIFO that the supervisor holds open; a byte or end of file means that it is gone
    NAME.orders  a FIFO of single bytes for the supervisor
    NAME.start   written before the command starts, so that it never starts twice
    NAME.exit    written when every process of the tree is dead

Every release keeps these files and the byte STOP, so that it can end the runs of any other.
"""

STOP, HOLD_TIMERS, RUN_TIMERS = b"s", b"h", b"r"
READ_ALLOWANCE = b"a"
"""A lower allowance is in NAME.allowance."""
MARK = "TILLDAWN_KEEPER"
"""In the environment of a supervisor's processes, to find them by when the supervisor itself is killed."""
