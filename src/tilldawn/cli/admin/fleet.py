"""Commands for runners on other machines, and for a standalone relay."""

from typing import Annotated
from urllib.parse import quote

import typer

from tilldawn.cli.admin.invites import InviteText, read_invite
from tilldawn.cli.admin.logging import LogLevel, log_to_stderr
from tilldawn.cli.output import AsJson, moment, print_json, print_list, print_table, say, tell, warn
from tilldawn.client import Client
from tilldawn.core.clock import parse_duration
from tilldawn.core.home import Home

app = typer.Typer()
runner = typer.Typer(no_args_is_help=True, help="Runners on other machines.")
relay = typer.Typer(no_args_is_help=True, help="A standalone relay, for a server that runners cannot reach.")
app.add_typer(runner, name="runner", rich_help_panel="Fleet")
app.add_typer(relay, name="relay", rich_help_panel="Fleet")

_COLOURS = {"online": "green", "offline": "red", "unknown": "yellow"}


@runner.command()
def invite(
    name: Annotated[str, typer.Argument(help="The runner's name, which is also one of its labels.")],
    label: Annotated[list[str] | None, typer.Option(help="A label for `add --on`.")] = None,
    pool: Annotated[
        bool, typer.Option("--pool", help="Any number of machines can use it; NAME is then the pool's.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print an invite with which one machine, or a pool of them, can join."""
    made = Client().post("/api/runners/invites", {"name": name, "labels": label or [], "pool": pool})
    if as_json:
        print_json(made)
        return
    if pool:
        warn(f"Run this on each machine. It is a secret, and works until `tilldawn runner revoke {name}`.")
    else:
        warn(f"Run this on the other machine. It works once, until {moment(made['expires_at'])}.")
    say(f"tilldawn runner up --invite {made['invite']}")
    warn(f"That machine must reach one of: {', '.join(made['relays'])}")


@runner.command("up")
def runner_up(
    invite: InviteText = None,
    slots: Annotated[int | None, typer.Option(min=0, max=1000, help="Runs at once; 4 by default.")] = None,
    exit_when_idle: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Leave the pool after this long without a job.")
    ] = None,
    log_level: LogLevel = "info",
) -> None:
    """Run a runner in the foreground. It only dials out."""
    import asyncio

    from tilldawn import config
    from tilldawn.core.clock import Clock
    from tilldawn.server.standalone_runner import serve

    log_to_stderr(log_level)
    home, max_idle = Home.locate(), None if exit_when_idle is None else _idle_time(exit_when_idle)
    asyncio.run(serve(home, config.load(home, slots=slots), Clock(), read_invite(invite), say, max_idle))


def _idle_time(text: str) -> float:
    try:
        if (seconds := parse_duration(text)) >= 1:
            return seconds
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--exit-when-idle") from None
    raise typer.BadParameter("give at least 1s", param_hint="--exit-when-idle")


@runner.command()
def ls(as_json: AsJson = False) -> None:
    """List the runners."""
    found = list(Client().each("/api/runners"))
    if as_json:
        print_list(found)
        return
    rows = [
        (
            r["name"],
            (f"invited until {moment(r['invited_until'])}", "dim")
            if r["invited_until"]
            else (
                r["presence"] + ", draining" * r["draining"] + ", needs an upgrade" * r["needs_upgrade"],
                _COLOURS[r["presence"]],
            ),
            r["slots"],
            *(", ".join(map(str, r[key])) for key in ("labels", "agents", "ports")),
        )
        for r in found
    ]
    print_table(("NAME", "PRESENCE", "SLOTS", "LABELS", "AGENTS", "PORTS"), rows)
    if pools := Client().get("/api/runners/pools")["items"]:
        say()
        sizes = [
            (each["name"], each["runners"], each["waiting"], ", ".join(each["labels"])) for each in pools
        ]
        print_table(("POOL", "RUNNERS", "WAITING", "LABELS"), sizes)


@runner.command()
def drain(name: str, as_json: AsJson = False) -> None:
    """Give a runner no more cards. Its runs go on."""
    drained = Client().post(f"/api/runners/{quote(name, safe='')}/drain")
    message = f"The runner {name} gets no more cards, until `tilldawn runner resume {name}`."
    tell(drained, as_json, message)


@runner.command()
def resume(name: str, as_json: AsJson = False) -> None:
    """Give a drained runner cards again."""
    resumed = Client().post(f"/api/runners/{quote(name, safe='')}/resume")
    tell(resumed, as_json, f"The runner {name} gets cards again.")


@runner.command()
def revoke(name: str, as_json: AsJson = False) -> None:
    """Stop a runner's runs and cut it off, or end its invite. A pool's name does so for all of it."""
    revoked = Client().post(f"/api/runners/{quote(name, safe='')}/revoke")
    tell(revoked, as_json, f"The {'pool' if revoked['pool'] else 'runner'} {name} is revoked.")


@app.command(rich_help_panel="Fleet")
def forward(
    card: int,
    port: Annotated[int, typer.Argument(min=1, max=65535, help="On the card's runner.")],
    local: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The port here; the same by default, 0 for a free one."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Open a card's dev server on this machine, until Ctrl-C."""
    import asyncio

    from tilldawn.cli.admin.tunnel import serve
    from tilldawn.server.signals import until_signalled

    route = f"/api/cards/{card}/ports"
    found = Client().get(route)

    def announce(here: int) -> None:
        url = f"http://127.0.0.1:{here}"
        tell({"url": url}, as_json, f"{url} leads to port {port} on {found['runner']}.")
        if port not in found["ports"]:
            warn(f"No process in the folder of card {card} listens on port {port} yet.")

    asyncio.run(until_signalled(serve(f"{route}/{port}", port if local is None else local, announce)))


@relay.command("up")
def relay_up(
    host: Annotated[str | None, typer.Option(help="The address to listen on; all by default.")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="7374 by default; 0 picks a free one.")
    ] = None,
    advertise: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="How others reach it, as wss://HOST:PORT.")
    ] = None,
    as_json: AsJson = False,
    log_level: LogLevel = "info",
) -> None:
    """Run a relay in the foreground, and print the URL to give to `tilldawn up --relay`."""
    import asyncio

    from tilldawn import config
    from tilldawn.core.clock import Clock
    from tilldawn.server.signals import until_signalled
    from tilldawn.server.standalone_relay import serve

    log_to_stderr(log_level)

    def announce(urls: list[str]) -> None:
        lines = "".join(f"\n  tilldawn up --relay '{url}'" for url in urls)
        message = (
            f"The relay is up. Give servers a URL that their runners can reach too; it is a secret.{lines}"
        )
        tell({"urls": urls}, as_json, message)

    home = Home.locate()
    settings = config.load(home)
    flags = {"host": host, "port": port, "advertise": advertise}
    own = settings.relay.model_copy(update={key: value for key, value in flags.items() if value is not None})
    asyncio.run(until_signalled(serve(home, settings.model_copy(update={"relay": own}), Clock(), announce)))
