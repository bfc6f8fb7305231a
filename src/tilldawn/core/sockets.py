"""Listening sockets."""

import socket

EVERY_ADDRESS = ("0.0.0.0", "::")


def listening_socket(host: str, port: int, backlog: int) -> socket.socket:
    family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    bound = socket.create_server(address[:2], family=family, backlog=backlog, dualstack_ipv6=host == "::")
    # asyncio turns Nagle's delay off only on sockets that name their protocol.
    return socket.socket(family, kind, protocol, bound.detach())
