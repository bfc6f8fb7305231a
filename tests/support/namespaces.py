"""Network namespaces with nothing but loopback, for programs that must reach no real host."""

import os
import socket
import subprocess
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from tests.support import need


def _ip():
    return need("ip", f"{os.environ['PATH']}:/usr/sbin:/sbin")


class NetworkNamespace:
    def __init__(self, *argv, beside=None, as_root=False):
        """It lasts as long as the program `argv`, which prints a line when it is ready.

        A cable can join it to the namespace that it is `beside`, if commands run there `as_root`.
        """
        is_root = os.geteuid() == 0
        user = "--map-root-user" if as_root else "--map-current-user"
        rights = () if is_root or beside else (user, "--keep-caps")
        alone = [need("unshare"), "--net", *rights, "sh", "-c", f'{_ip()} link set lo up && exec "$@"', "-"]
        argv = [*(beside.prefix if beside else ()), *alone, *(argv or ("sh", "-c", "echo ready; exec cat"))]
        self._process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.pid, self.first_line = self._process.pid, self._process.stdout.readline().strip()
        if not self.first_line:
            pytest.skip("needs the right to make network namespaces")
        self.prefix = [need("nsenter"), "-t", str(self.pid), "-n"]
        """Goes before a command to run it there."""
        self.prefix += [] if is_root else ["-U", "--preserve-credentials"]

    def ip(self, command):
        subprocess.run([*self.prefix, _ip(), *command.split()], check=True)

    def close(self):
        self._process.kill()
        self._process.communicate()


class VethPair:
    """Two namespaces that are joined to each other and to nothing else."""

    NEAR, FAR = "10.77.0.1", "10.77.0.2"

    def __init__(self):
        self.near = NetworkNamespace(as_root=True)
        self.far = NetworkNamespace(beside=self.near)
        self.near.ip(f"link add cable type veth peer name cable netns {self.far.pid}")
        for namespace, address in ((self.near, self.NEAR), (self.far, self.FAR)):
            namespace.ip(f"address add {address}/24 dev cable")
            namespace.ip("link set cable up")

    def pull(self):
        self.near.ip("link set cable down")

    def plug_in(self):
        self.near.ip("link set cable up")

    def close(self):
        self.far.close()
        self.near.close()


class PortForwarder(ThreadingTCPServer):
    """Carries the test's connections to one port on a namespace. Nothing there can call back."""

    daemon_threads = True

    def __init__(self, prefix, port):
        self.argv = [*prefix, need("socat"), "-", f"TCP:127.0.0.1:{port},nodelay"]
        super().__init__(("127.0.0.1", 0), _ForwardedConnection)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"


class _ForwardedConnection(BaseRequestHandler):
    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        subprocess.run(self.server.argv, stdin=self.request, stdout=self.request, env={})
