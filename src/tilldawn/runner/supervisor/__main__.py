"""The fork server: forks a supervisor for each request, which is cheaper than starting Python."""

import gc
import os
import signal
import socket
import traceback

from tilldawn.runner.supervisor.supervisor import supervise


def main() -> None:
    requests = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for a supervisor; it reports through files
    gc.freeze()
    while descriptors := socket.recv_fds(requests, 1, 5)[1]:
        if os.fork() == 0:
            try:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                os.setsid()
                requests.close()
                supervise(*descriptors[:4])
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


main()
