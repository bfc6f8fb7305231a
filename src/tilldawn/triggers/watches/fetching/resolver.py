"""DNS lookups, checked by the address guard."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address

from aiohttp.abc import AbstractResolver, ResolveResult

from tilldawn.triggers.watches.failure import PollFailure, Reason
from tilldawn.triggers.watches.fetching.address_guard import AddressGuard

_MAX_LOOKUPS = 500


class GuardedResolver(AbstractResolver):
    """Returns only checked addresses for aiohttp to connect to, which prevents DNS rebinding."""

    def __init__(self, guard: AddressGuard) -> None:
        self._guard = guard
        # A lookup cannot be cancelled, and slow ones must not fill the threads that the server shares.
        self._threads = ThreadPoolExecutor(_MAX_LOOKUPS, "dns")

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        lookup = self._threads.submit(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
        try:
            found = await asyncio.wrap_future(lookup)
        except socket.gaierror as error:
            raise PollFailure(Reason.DNS, f"{host} cannot be looked up: {error.strerror}.") from None
        except UnicodeError:
            raise PollFailure(Reason.INVALID_URL, "The URL's host is not a valid name.") from None
        addresses = [(kind, str(address[0])) for kind, *_, address in found]
        self._guard.check_addresses(host, [ip_address(address) for _, address in addresses])
        return [
            ResolveResult(
                hostname=host, host=address, port=port, family=kind, proto=0, flags=socket.AI_NUMERICHOST
            )
            for kind, address in addresses
        ]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
