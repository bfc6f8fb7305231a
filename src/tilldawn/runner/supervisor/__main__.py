"""The fork server: finds a supervisor for each request. Forking one is cheaper than starting Python."""

import gc
import os
import signal
import socket
import traceback

from tilldawn.runner.supervisor import reuse
from tilldawn.runner.supervisor.supervisor import supervise


def main() -> None:
    requests = socket.socket(fileno=0)
    offers, offering = socket.socketpair(type=socket.SOCK_DGRAM)
    offers.setblocking(False)
    offering.setblocking(False)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for a supervisor; it reports through files
    gc.freeze()
    while descriptors := reuse.receive(requests):
        if not reuse.pass_to_idle(offers, descriptors) and os.fork() == 0:
            try:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                os.setsid()
                requests.close()
                offers.close()
                while descriptors:
                    seconds = supervise(*descriptors[:4])
                    _close(descriptors)
                    descriptors = reuse.wait_for_request(offering, seconds)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        _close(descriptors)


def _close(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


main()
