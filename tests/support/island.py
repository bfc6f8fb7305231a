"""A network namespace with nothing but loopback, for programs that must reach no real host."""

import os
import subprocess

import pytest

from tests.support import need


class Island:
    def __init__(self, *argv):
        """It lasts as long as the program `argv`, which prints a line when it is ready."""
        ip, is_root = need("ip", f"{os.environ['PATH']}:/usr/sbin:/sbin"), os.geteuid() == 0
        alone = [
            need("unshare"),
            "--net",
            *(() if is_root else ("--map-current-user", "--keep-caps")),
            "sh",
            "-c",
            f'{ip} link set lo up && exec "$@"',
            "-",
        ]
        argv = argv or ("sh", "-c", "echo ready; exec cat")
        self._process = subprocess.Popen(
            [*alone, *argv], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.first_line = self._process.stdout.readline().strip()
        if not self.first_line:
            pytest.skip("needs the right to make network namespaces")
        self.prefix = [need("nsenter"), "-t", str(self._process.pid), "-n"]
        """Goes before a command to run it there."""
        self.prefix += [] if is_root else ["-U", "--preserve-credentials"]

    def close(self):
        self._process.kill()
        self._process.communicate()
