"""A parsing process: it does the jobs that arrive on standard input, until that is closed."""

import pickle
import resource
import signal
import sys

from tilldawn.triggers.watches.failure import PollFailure, Reason
from tilldawn.triggers.watches.parsing import compare

MAX_MEMORY = 2 << 30


def main(budget: float) -> None:
    if sys.platform == "linux":  # macOS does not enforce it
        limits = {MAX_MEMORY, *resource.getrlimit(resource.RLIMIT_AS)} - {resource.RLIM_INFINITY}
        resource.setrlimit(resource.RLIMIT_AS, (min(limits), min(limits)))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # if the server is killed, there is nobody to tell
    jobs, results = sys.stdin.buffer, sys.stdout.buffer
    while size := int.from_bytes(jobs.read(8)):
        name, arguments = pickle.loads(jobs.read(size))
        # The signal ends the process even inside C code, and even if the server is gone.
        signal.setitimer(signal.ITIMER_PROF, budget)
        result = pickle.dumps(_do(name, arguments))
        results.write(len(result).to_bytes(8) + result)
        results.flush()


def _do(name: str, arguments: tuple[object, ...]) -> object:
    try:
        return getattr(compare, name)(*arguments)
    except PollFailure as failure:
        return failure
    except (MemoryError, RecursionError):
        return PollFailure(Reason.TOO_LARGE, "The answer is too large or too deeply nested to be read.")


if __name__ == "__main__":
    main(float(sys.argv[1]))
