"""A throwaway PostgreSQL."""

import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

from tests.support import eventually, need
from tests.support.ports import reserved_port
from tilldawn.db import Database


class Postgres:
    PASSWORD = "made-up-database-password"

    def __init__(self):
        debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        self._bin = Path(need("initdb", os.pathsep.join([*debian, os.environ["PATH"]]))).parent
        self._folder = Path(tempfile.mkdtemp(prefix="tilldawn-pg-"))
        self._as_user = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            user = pwd.getpwnam("nobody")
            os.chown(self._folder, user.pw_uid, user.pw_gid)
            self._as_user = {"user": user.pw_uid, "group": user.pw_gid}
        self._names = (f"board_{number}" for number in itertools.count())
        self._held = ExitStack()
        self.port = self._held.enter_context(reserved_port())
        self._run("initdb", "--no-sync", "-A", "trust", "-U", "tilldawn", "-E", "UTF8", "--no-locale")
        self.start()
        self._template = self.new_database(template="template0").rpartition("/")[2]
        Database(self.url(self._template)).close()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-l", f"{self._folder}/log", "-o", options)

    def kill(self):
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def remove(self):
        self.kill()
        self._held.close()
        shutil.rmtree(self._folder)

    def url(self, name):
        return f"postgresql://tilldawn:{self.PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self, template=None):
        """Returns its URL. By default it has tilldawn's tables."""
        name = next(self._names)
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template or self._template}")
        return self.url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    @contextmanager
    def pgbouncer(self, url, pool_mode):
        """Yields a URL that leads through a PgBouncer with its default settings."""
        program = need("pgbouncer", os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
        with reserved_port() as port:
            (settings := self._folder / f"pgbouncer-{port}.ini").write_text(
                f"[databases]\n* = host=127.0.0.1 port={self.port} user=tilldawn\n"
                f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
                f"auth_type = any\npool_mode = {pool_mode}\n"
            )
            argv, said = [program, settings], self._folder / f"pgbouncer-{port}.log"
            with said.open("w") as log, subprocess.Popen(argv, stderr=log, **self._as_user) as process:
                try:
                    eventually(lambda: "process up" in said.read_text())
                    yield url.replace(f":{self.port}/", f":{port}/")
                finally:
                    process.kill()

    def _execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *args):
        argv = [self._bin / program, "-D", self._folder / "data", *args]
        subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, cwd=self._folder, **self._as_user)
