"""Runs the installed `datatrans` command as users do."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
EXECUTABLE = str(Path(sys.executable).with_name("datatrans"))


class Command:
    def __init__(self, arguments, environment, log):
        self._out, self._err = log.with_suffix(".out"), log.with_suffix(".err")
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                arguments,
                env=environment,
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def status(self):
        return self.process.poll()

    def json(self):
        return json.loads(self.stdout)

    def wait(self, expected=None):
        wait_for(lambda: self.status is not None, lambda: f"the command to end:\n{self.output}", seconds=120)
        assert expected is None or self.status == expected, self.output
        return self

    def wait_for_output(self, text):
        wait_for(
            lambda: text in self.output or self.status is not None, lambda: f"{text!r} in:\n{self.output}"
        )
        assert text in self.output

    def signal(self, number=signal.SIGINT):
        """To its process group, as a terminal sends Ctrl-C."""
        os.killpg(self.process.pid, number)

    def descendants(self):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def processes(self):
        return [psutil.Process(self.process.pid), *self.descendants()]

    def kill(self):
        """kill -9 of it and of everything that it started."""
        if self.status is None:
            descendants = self.descendants()
            self.process.kill()
            for process in descendants:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()


class Datatrans:
    """One installation: a home, and the environment of its commands."""

    def __init__(self, folder, **variables):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.environment = {
            key: value for key, value in os.environ.items() if not key.startswith("DATATRANS_")
        }
        self.environment.update(DATATRANS_HOME=str(folder / "home"), DATATRANS_LEASE="4s", **variables)
        self.commands = []

    def start(self, *words, program=(EXECUTABLE,), environment=None, **parameters):
        """Keywords become key=value words; a database stands for its URL."""
        pairs = [f"{key}={getattr(value, 'url', value)}" for key, value in parameters.items()]
        arguments = [*program, *map(str, words), *pairs]
        log = self.folder / f"command-{len(self.commands)}"
        self.commands.append(Command(arguments, {**self.environment, **(environment or {})}, log))
        return self.commands[-1]

    def run(self, *words, status=0, **parameters):
        return self.start(*words, **parameters).wait(status)

    def wait_for_report(self, run, text):
        """Until `status` says this of the run. Returns its report."""

        def find():
            shown = self.start("status", run, "--json").wait()
            return text in shown.stdout and shown.json()

        return wait_for(find, lambda: f"{text!r} in:\n{self.commands[-1].output}")

    def find_worker(self, run, table):
        """The process that is copying the table."""

        def find():
            transfers = self.run("status", run, "--json").json()["transfers"]
            return [t["worker"] for t in transfers if t["table"] == table and t["state"] == "running"]

        return psutil.Process(int(wait_for(find, f"a worker on {table}")[0].rpartition(":")[2]))

    def close(self):
        for command in self.commands:
            command.kill()


def is_alive(process):
    return process.is_running() and process.status() != "zombie"
