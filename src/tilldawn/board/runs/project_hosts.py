"""The hosts that each project's setups have used on the user's own commits. The list only grows."""

from sqlalchemy import Connection, select

from tilldawn.db.tables.board import project_hosts
from tilldawn.journal import Tx
from tilldawn.protocol.messages import MAX_HOSTS


def of(db: Connection, project: str) -> list[str]:
    return sorted(db.scalars(select(project_hosts.c.host).where(project_hosts.c.project == project)))


def add(tx: Tx, project: str, hosts: list[str]) -> None:
    known = of(tx.db, project) if hosts else []
    if new := sorted(set(hosts) - set(known))[: MAX_HOSTS - len(known)]:
        tx.db.execute(project_hosts.insert(), [{"project": project, "host": host} for host in new])
        tx.emit("project.hosts_added", project, hosts=new)
