"""The fleet checks rights itself, so they hold for a caller that does not come through a route."""

import pytest

from tilldawn.core.errors import Forbidden
from tilldawn.core.principal import Principal
from tilldawn.fleet import members, pools


@pytest.mark.parametrize(
    "guest", [Principal("guest", frozenset({"shop"})), Principal("guest", read_only=True)]
)
def test_only_the_owner_invites_revokes_and_reaches_ports(night, guest):
    fleet, card = night.server.fleet, night.add(run="work")

    async def write(job):
        await night.journal.write(job, guest)

    for call in (
        lambda: fleet.invite(guest, "box", []),
        lambda: write(lambda tx: pools.invite(tx, "cloud", [], "key")),
        lambda: fleet.revoke(guest, "box"),
        lambda: fleet.workspaces.ports(guest, card),
        lambda: fleet.workspaces.open_port(guest, card, 3000),
        lambda: write(lambda tx: members.invite(tx, "box", [], "key", 60)),
        lambda: write(lambda tx: members.revoke(tx, "box", night.settings)),
    ):
        with pytest.raises(Forbidden, match="Only a token without limits"):
            night.do(call())
    assert fleet.network is None
