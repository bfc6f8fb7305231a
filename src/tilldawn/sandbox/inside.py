"""The first program in every sandbox, and the client of its command server.

    inside.py run FOLDER PORTS COMMAND...    opens the proxy and the granted ports, then becomes COMMAND
    inside.py serve FOLDER PORTS             the same, then runs each command that arrives on standard input
    inside.py call SOCKET COMMAND...         runs COMMAND through such a server, as if it were a child
    inside.py connect SOCKET                 joins standard input and output to an MCP server outside

It runs before every sandboxed command, so it imports only what loads in a millisecond.
"""

import _socket
import _thread
import marshal
import os
import select
import sys

Socket = _socket.socket
_SIGKILL, _SIGPIPE, _SIGXFSZ = 9, 13, 25


def splice(one: Socket, other: Socket) -> None:
    """Copies both ways, until both directions have ended."""
    finished = _thread.allocate_lock()
    finished.acquire()

    def backwards() -> None:
        _copy(other.fileno(), one)
        finished.release()

    _thread.start_new_thread(backwards, ())
    _copy(one.fileno(), other)
    finished.acquire()


def _copy(source: int, target: Socket) -> None:
    try:
        while data := os.read(source, 1 << 16):
            target.sendall(data)
        target.shutdown(_socket.SHUT_WR)
    except OSError:
        _shut_down(target)


def _shut_down(connection: Socket) -> None:
    try:
        connection.shutdown(_socket.SHUT_RDWR)
    except OSError:
        return


def _connect(path: str) -> Socket:
    connection = Socket(_socket.AF_UNIX)
    connection.connect(path)
    return connection


def accept(listener: Socket) -> Socket:
    return Socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]


def _open_ports(folder: str, ports: str) -> None:
    """`ports` is "-" for no proxy, or else a list in which 0 stands for the proxy's own."""
    listeners: dict[Socket, int] = {}
    for port in map(int, ports.split(",") if ports != "-" else ()):
        listener = Socket()
        try:
            listener.bind(("127.0.0.1", port))
        except OSError:
            continue  # the sandbox shares the machine's loopback, where the port is reached directly
        listener.listen(128)
        listeners[listener] = port
        if port == 0:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            os.environ.update(dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), url))
    if listeners and _detach():
        while True:
            for listener in select.select(list(listeners), [], [])[0]:
                _thread.start_new_thread(_pass_on, (accept(listener), f"{folder}/proxy", listeners[listener]))


def _detach() -> bool:
    """Returns True in a grandchild, which no command can wait for and which holds none of its pipes."""
    if child := os.fork():
        os.waitpid(child, 0)
        return False
    if os.fork():
        os._exit(0)
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(nothing, descriptor)
    return True


def _pass_on(client: Socket, proxy: str, port: int) -> None:
    server = _connect(proxy)
    if port:
        server.sendall(b"CONNECT localhost:%d HTTP/1.1\r\nHost: localhost\r\n\r\n" % port)
        if server.recv(19, _socket.MSG_WAITALL) != b"HTTP/1.1 200 OK\r\n\r\n":
            return
    splice(client, server)


def execute(argv: list[str], env: dict[str, str] | None = None) -> None:
    """Like a shell, it exits with 127 or 126 if the program is missing or cannot be run."""
    import _signal  # type: ignore[import-not-found]

    for number in (_SIGPIPE, _SIGXFSZ):  # Python ignores them, and programs would inherit that
        _signal.signal(number, _signal.SIG_DFL)
    try:
        os.execvpe(argv[0], argv, os.environ if env is None else env)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def _serve() -> None:
    """One sandbox for all of an agent's commands, so that they share /tmp and their loopback."""
    listener = Socket(fileno=0)
    os.write(1, b".")
    while True:
        caller = accept(listener)
        if _detach():
            _run_for(caller)
            os._exit(0)
        caller.close()


def _run_for(caller: Socket) -> None:
    size, [(_, _, packed)], _, _ = caller.recvmsg(10, _socket.CMSG_SPACE(12))
    descriptors = memoryview(packed).cast("i")
    cwd, argv = marshal.loads(caller.recv(int(size), _socket.MSG_WAITALL))
    if (child := os.fork()) == 0:
        os.setsid()
        for number, descriptor in enumerate(descriptors):
            os.dup2(descriptor, number)
            os.close(descriptor)
        if os.path.isdir(cwd):
            os.chdir(cwd)
        execute(argv)

    def kill_with_caller() -> None:
        try:
            caller.recv(1)
        finally:
            os.killpg(child, _SIGKILL)

    _thread.start_new_thread(kill_with_caller, ())
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    caller.sendall(b"%d\n" % (code if code >= 0 else 128 - code))


def _call(path: str, argv: list[str]) -> None:
    server, request = _connect(path), marshal.dumps((os.getcwd(), argv))
    standard = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
    server.sendmsg([b"%10d" % len(request)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, standard)])
    server.sendall(request)
    os.dup2(server.fileno(), 0)
    # A shell waits in a tenth of the memory. It exits only once the server has hung up, which would
    # otherwise take that for a kill, and end background jobs.
    execute(["/bin/sh", "-c", 'read -r code || code=137; read -r _; exit "$code"'], {})


def _bridge(path: str) -> None:
    server = _connect(path)
    _thread.start_new_thread(_copy, (0, server))
    while data := server.recv(1 << 16):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def main(mode: str, path: str, *rest: str) -> None:
    if mode == "call":
        _call(path, list(rest))
    elif mode == "connect":
        _bridge(path)
    else:
        _open_ports(path, rest[0])
        _serve() if mode == "serve" else execute(list(rest[1:]))


if __name__ == "__main__":
    main(*sys.argv[1:])
