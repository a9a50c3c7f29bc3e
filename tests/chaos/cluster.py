"""A cluster of real processes, and the faults that can be done to it."""

import signal
import sys
import time
from contextlib import suppress

import psutil
import psycopg

from tests.support.commands import EXECUTABLE, Datatrans
from tests.support.redis_server import RedisServer

LEASE = 2
ROLES = ("scheduler", "scheduler", "worker", "worker")


class Cluster:
    def __init__(self, folder, store, chance, defect):
        self._store, self._chance = store, chance
        self.redis = RedisServer(folder / "redis")
        self.datatrans = Datatrans(
            folder,
            DATATRANS_BROKER=self.redis.url,
            DATATRANS_STORE=store.url(),
            DATATRANS_SECRET_KEY="chaos key",
        )
        self.datatrans.environment["DATATRANS_LEASE"] = f"{LEASE}s"
        self._program = (sys.executable, "-m", "tests.support.faulty", defect) if defect else (EXECUTABLE,)
        self._commands = [self._start(role) for role in ROLES]
        self._frozen = []
        self.faults = {
            "kill a pool process": lambda: self._signal(
                self._pick("worker").descendants()[:2], signal.SIGKILL
            ),
            "kill the idle pool processes": self._kill_idle_processes,
            "kill a worker": lambda: self._replace("worker"),
            "kill a scheduler": lambda: self._replace("scheduler"),
            "freeze a worker": lambda: self._freeze("worker"),
            "freeze a scheduler": lambda: self._freeze("scheduler"),
            "wipe Redis": self._wipe_redis,
            "restart the store": self._restart_store,
        }

    def tend(self, thaw_all=False):
        """Wake what has been frozen for long enough. No process may end by itself."""
        for entry in list(self._frozen):
            if thaw_all or entry[0] < time.monotonic():
                self._signal(entry[1], signal.SIGCONT)
                self._frozen.remove(entry)
        for command in self._commands:
            assert command.status is None, f"A process ended by itself:\n{command.output[-3000:]}"

    def kill(self, pid):
        self._signal(self._find(pid), signal.SIGKILL)

    def freeze(self, pid):
        """For longer than its lease."""
        self._signal(processes := self._find(pid), signal.SIGSTOP)
        self._frozen.append((time.monotonic() + 2 * LEASE, processes))

    def _find(self, pid):
        return [
            process for command in self._commands for process in command.descendants() if process.pid == pid
        ]

    def close(self):
        self.datatrans.close()
        self.redis.stop()

    def _start(self, role):
        flags = ["--concurrency=4"] if role == "worker" else []
        return self.datatrans.start(role, *flags, program=self._program)

    def _pick(self, role):
        return self._chance.choice(
            [command for command, its in zip(self._commands, ROLES, strict=True) if its == role]
        )

    def _kill_idle_processes(self):
        """All of one worker's, since any one of them may be the one that waits for the next task."""
        with psycopg.connect(self._store.url()) as store:
            running = store.execute("SELECT worker FROM tasks WHERE state = 'running'").fetchall()
        busy = {int(name.rpartition(":")[2]) for (name,) in running}
        idle = [process for process in self._pick("worker").descendants() if process.pid not in busy]
        self._signal(idle, signal.SIGKILL)
        return bool(idle)

    def _replace(self, role):
        victim = self._pick(role)
        victim.kill()
        self._commands[self._commands.index(victim)] = self._start(role)

    def _freeze(self, role):
        processes = self._pick(role).processes()
        self._signal(processes, signal.SIGSTOP)
        self._frozen.append((time.monotonic() + self._chance.uniform(0.5, 3) * LEASE, processes))

    def _signal(self, processes, number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def _wipe_redis(self):
        self.redis.client.flushall()
        if self._chance.random() < 0.5:
            self.redis.stop()
            self.redis.start()

    def _restart_store(self):
        self._store.stop()
        time.sleep(self._chance.uniform(0, LEASE))
        self._store.start()
