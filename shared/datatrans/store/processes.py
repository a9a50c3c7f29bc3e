"""Which schedulers, workers and commands are alive."""

import os
import secrets
import socket
from dataclasses import dataclass, field
from enum import StrEnum

import sqlalchemy as sa

from datatrans.store.database import Db, insert
from datatrans.store.schema import now, processes


class Role(StrEnum):
    SCHEDULER = "scheduler"
    WORKER = "worker"
    COMMAND = "command"
    """A scheduler with workers of its own, for one run."""


def name_process() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


@dataclass(frozen=True)
class Process:
    role: Role
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    name: str = field(default_factory=name_process)


@dataclass(frozen=True)
class Presence:
    role: Role
    name: str
    is_alive: bool


ALIVE = sa.select(processes.c.id).where(processes.c.alive_until > now())


def beat(db: Db, process: Process, lease: float) -> None:
    new = insert(db, processes).values(
        id=process.id, role=process.role.value, name=process.name, started_at=now(), alive_until=now() + lease
    )
    db.execute(new.on_conflict_do_update(index_elements=["id"], set_={"alive_until": now() + lease}))


def leave(db: Db, process_id: str) -> None:
    db.execute(processes.delete().where(processes.c.id == process_id))


def is_alive(db: Db, process_id: str) -> bool:
    return db.scalar(ALIVE.where(processes.c.id == process_id)) is not None


def find_missing_roles(db: Db) -> list[Role]:
    """What the shared runs need and no live process does."""
    alive = set(db.scalars(sa.select(processes.c.role).where(processes.c.alive_until > now())))
    return [role for role in (Role.SCHEDULER, Role.WORKER) if role not in alive]


def list_presences(db: Db) -> list[Presence]:
    """A process that stopped well is gone at once; one that was killed shows as silent until it is pruned."""
    found = sa.select(processes.c.role, processes.c.name, processes.c.alive_until > now())
    return [
        Presence(Role(role), name, alive)
        for role, name, alive in db.execute(found.order_by(processes.c.role, processes.c.name))
    ]


def prune_processes(db: Db) -> None:
    db.execute(processes.delete().where(processes.c.alive_until < now() - 3600))
