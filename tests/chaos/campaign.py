"""The fault campaign: python -m tests.chaos.campaign --faults 200 --seed 1"""

import argparse
import random
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from datatrans_console.demo.private_postgres import PrivatePostgres
from tests.chaos.cluster import Cluster
from tests.chaos.workload import ACTIONS, TABLES, Workload

SCHEDULES = (
    "schedules: {tick: {function: 'time:time', trigger: {cron: '* * * * * *'}, missed: all, overlap: skip}}"
)
CALM_SECONDS = 150


class Campaign:
    def __init__(self, stack, seed, lease_check):
        self._chance = random.Random(seed)
        folder = Path(stack.enter_context(TemporaryDirectory()))
        self._store, data = (
            stack.enter_context(PrivatePostgres({"fsync": "off", "max_connections": "300"})) for _ in range(2)
        )
        self.workload = stack.enter_context(closing(Workload(data, self._chance)))
        self._cluster = stack.enter_context(closing(Cluster(folder, self._store, self._chance, lease_check)))
        self.done, self.violations = Counter(), self.workload.violations
        self._ended = {}
        self.firings = 0
        (folder / "schedules.yaml").write_text(SCHEDULES)
        self._cluster.datatrans.run("apply", folder / "schedules.yaml")
        for schema in ACTIONS:
            self._cluster.datatrans.run("submit", **self.workload.describe_job(schema))

    def run(self, faults):
        """Stops at the first broken promise."""
        kinds, deck = {**self._cluster.faults, **self.workload.faults}, []
        self._tend_for(3)
        while self.done.total() < faults and not self.violations:
            deck = deck or self._chance.sample(list(kinds), len(kinds))
            name = deck.pop()
            # A fault that found nothing to hit does not count.
            if kinds[name]() is not False:
                self.done[name] += 1
            self._tend_for(self._chance.uniform(0.3, 2.5))
        if not self.violations:
            self._check_the_end()
        return self.violations

    def _tend_for(self, seconds):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self._cluster.tend()
            self.workload.tend()
            time.sleep(0.15)
        self._check_history()

    def _ask_store(self, sql):
        with psycopg.connect(self._store.url()) as store:
            return store.execute(sql).fetchall()

    def _check_history(self):
        """What `datatrans status` has once shown as the end of a transfer must stay so."""
        columns = "id, label, state, attempt, rows, finished_at"
        for task, *facts in self._ask_store(f"SELECT {columns} FROM tasks WHERE finished_at IS NOT NULL"):
            if self._ended.setdefault(task, facts) != facts:
                self.violations.append(f"An ended task changed from {self._ended[task]} to {facts}")
                self._ended[task] = facts

    def _check_the_end(self):
        self._cluster.tend(thaw_all=True)
        deadline = time.monotonic() + CALM_SECONDS
        while not self.workload.tend(go_on=False) or self.workload.list_staging():
            if time.monotonic() > deadline:
                left = self._ask_store(
                    "SELECT label, state, attempt, faults, message FROM tasks WHERE finished_at IS NULL"
                )
                self.violations.append(
                    f"Not at rest: {self.workload.repository.statuses()} {self.workload.list_staging()} {left}"
                )
                break
            time.sleep(0.2)
        self._check_history()
        if self.workload.count_indexes() != len(TABLES):
            self.violations.append("An index is missing")
        history = self._cluster.datatrans.run(
            "schedule", "history", "tick", "--limit=100000", "--json"
        ).json()
        instants = [instant for (instant,) in self._ask_store("SELECT instant FROM firings ORDER BY 1")]
        started = [firing["run_id"] for firing in history if firing["outcome"] == "started"]
        self.firings = len(instants)
        if instants != [instants[0] + second for second in range(len(instants))] or len(started) != len(
            set(started)
        ):
            self.violations.append("An instant is missing or doubled")
        if extra := self._ask_store(
            "SELECT id FROM runs WHERE schedule = 'tick' EXCEPT SELECT run_id FROM firings"
        ):
            self.violations.append(f"Runs without a firing: {extra}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--no-lease-check", action="store_true", help="break the product, to see the campaign fail"
    )
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        campaign = Campaign(stack, options.seed, lease_check=not options.no_lease_check)
        violations = campaign.run(options.faults)
        for name, number in sorted(campaign.done.items()):
            print(f"{number:5}  {name}")
        workload = campaign.workload
        print(
            f"{campaign.done.total()} faults, {workload.loads} loads, {workload.split_loads} split attempts, {campaign.firings} firings"
        )
        print("\n".join(f"BROKEN: {violation}" for violation in violations) or "Every promise held.")
        return bool(violations)
    return 1


if __name__ == "__main__":
    sys.exit(main())
