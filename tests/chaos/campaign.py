"""The fault campaign: python -m tests.chaos.campaign --faults 300 --seed 1"""

import argparse
import json
import operator
import random
import signal
import sys
import time
from collections import Counter, deque
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from datatrans_console.demo.private_postgres import PrivatePostgres
from tests.chaos.branches import Branch, QueriedBranch
from tests.chaos.cluster import LEASE, Cluster
from tests.chaos.databases import KINDS, MAX_CONNECTIONS, Databases
from tests.chaos.moving_source import MovingSource
from tests.chaos.shops import Group, ReadyGroup, Shop
from tests.chaos.small_tables import SmallTables
from tests.chaos.workload import ACTIONS, TABLES, Workload
from tests.support.faulty import DEFECTS

TICK = {"function": "time:time", "trigger": {"cron": "* * * * * *"}, "missed": "all", "overlap": "skip"}
# Each schedule's job.
NIGHTLY = {"nightly": "instant", "tied": "tied", "together": "together", "north": "north", "south": "south"}
SHOPS = {"tied": Shop, "together": Group, "ready": ReadyGroup, "north": Branch, "south": QueriedBranch}
# These jobs use the named connections, with these priorities.
LIMITED = {"truncated": 0, "synced": 0, "instant": 0, "together": 0, "ready": 0, "north": 1}
# A table that kills four workers in a row is meant to fail, so each gets through once between bursts.
FAULTS_IN_A_BURST = 7
CALM_SECONDS = 120
# A reader or a fault can make a night go another way than was meant.
NIGHTS_TO_CATCH_UP = 5
# For so long after a freeze or a stall, a session may be one too many for a moment, until it is ended.
EXCUSED_SECONDS = 15 * LEASE


class Campaign:
    def __init__(self, stack, seed, defect=None):
        self._chance, self._job_chance = random.Random(seed), random.Random(seed)
        self._folder = Path(stack.enter_context(TemporaryDirectory()))
        self._store = stack.enter_context(PrivatePostgres({"fsync": "off", "max_connections": "300"}))
        self._databases = Databases(stack, self._chance, LEASE, self._folder)
        self.workload = Workload(self._databases.by_role, self._chance)
        self._cluster = stack.enter_context(closing(Cluster(self._folder, self._store, self._chance, defect)))
        self.done, self.violations = Counter(), self.workload.violations
        self.moving = stack.enter_context(closing(MovingSource(self._databases.by_role, self.violations)))
        self.small = SmallTables(self._databases.by_role, self.violations)
        self.shops, self.groups = [], []
        for schema, kind in SHOPS.items():
            self.shops.append(
                shop := kind(schema, self._databases, self._ask_store, self._chance, self.violations)
            )
            if isinstance(shop, Group):
                stack.callback(shop.readers.close)
                self.groups.append(shop)
        self._ended, self._latest = {}, deque(maxlen=FAULTS_IN_A_BURST)
        self._hangs = []
        self.firings, self.censuses = 0, self._databases.censuses
        self.faults = {
            **self._cluster.faults,
            **self.moving.faults,
            **{f"cut the {role}": partial(self._databases.cut, role) for role in KINDS},
            **{f"restart the {role}": partial(self._databases.restart, role) for role in KINDS},
            **{f"stall the {role}": partial(self._databases.stall, role) for role in KINDS},
            **{
                f"lose a COMMIT of the {role}": partial(self._lose_commit, role)
                for role in ("target", "repository")
            },
            "rotate a password": self._rotate_password,
            "rotate a password in its file": self._databases.rotate_password_file,
            "hold a long reader": lambda: self._databases.start_reader(".".join(self._chance.choice(TABLES))),
            "kill a worker in mid-batch": partial(self._strike_batch, self._cluster.kill),
            "freeze a worker in mid-batch": partial(self._strike_batch, self._cluster.freeze),
            "READY in mid-copy": self.workload.set_ready_again,
        }
        self._apply()
        for schema in (*ACTIONS, "moving", "small", "ready"):
            self._cluster.datatrans.run("submit", schema)

    def run(self, faults):
        """Stops at the first broken promise."""
        deck = []
        while self.done.total() < faults and not self.violations:
            if self.done.total() % FAULTS_IN_A_BURST == 0:
                self._wait_for_every_table()
                print(f"{time.strftime('%X')}  {self.done.total()} of {faults} faults", file=sys.stderr)
            deck = deck or self._chance.sample(list(self.faults), len(self.faults))
            name = deck.pop()
            began = time.monotonic()
            # A fault that found nothing to hit does not count.
            if self.faults[name]() is not False:
                self.done[name] += 1
                self._latest.append(name)
                self._hangs += (
                    [began, time.monotonic()] if name.startswith(("freeze", "stall", "lose")) else []
                )
            self._tend_for(self._chance.uniform(0.3, 2.5))
        if not self.violations:
            self._check_the_end()
        return self.violations

    def _apply(self):
        jobs = {
            schema: self._databases.list_urls() | self.workload.describe_job(schema) for schema in ACTIONS
        }
        jobs |= self.moving.describe_jobs(self._databases.list_urls())
        jobs["small"] = self._databases.list_urls() | self.small.describe_job()
        jobs |= {shop.schema: shop.describe_job(self._databases.list_urls()) for shop in self.shops}
        for job in jobs.values():
            job["row_hashes"] = self._job_chance.choice(["auto", "never"])
        for name, priority in LIMITED.items():
            jobs[name] |= {role: role for role in KINDS if role in jobs[name]} | {"priority": priority}
        schedules = {name: {"job": job, "trigger": {"fixed_delay": "1s"}} for name, job in NIGHTLY.items()}
        schedules["tick"] = TICK
        (self._folder / "jobs.yaml").write_text(
            json.dumps(
                {"connections": self._databases.describe_connections(), "jobs": jobs, "schedules": schedules}
            )
        )
        self._cluster.datatrans.run("apply", self._folder / "jobs.yaml")

    def _rotate_password(self):
        self._databases.rotate_password()
        self._tend_for(self._chance.uniform(1, 3 * LEASE))
        self._apply()

    def _lose_commit(self, role):
        trap = self._databases.lose_commit(role)
        self._tend_until(trap.sprung.is_set, "No COMMIT came")

    def _strike_batch(self, strike):
        """At a random point of a batch, up to the writing of its statuses."""
        in_batch = (
            "SELECT worker FROM tasks WHERE state = 'running' AND batch_size > 1 AND attempt = 1 LIMIT 1"
        )
        deadline = time.monotonic() + CALM_SECONDS
        while not self.violations:
            self._tend_for(0.1)
            with psycopg.connect(self._store.url(), autocommit=True) as store:
                for _ in range(50):
                    time.sleep(self._chance.uniform(0, 0.04))
                    for (worker,) in store.execute(in_batch):
                        return strike(int(worker.rpartition(":")[2]))
            if time.monotonic() > deadline:
                self._complain("No batch came")
        return False

    def count_batches(self):
        """All of them, and those whose worker was lost."""
        [counts] = self._ask_store(
            "SELECT count(DISTINCT batch_id), count(DISTINCT batch_id) FILTER (WHERE deaths > 0) FROM tasks"
        )
        return counts

    def _wait_for_every_table(self):
        def count():
            return [
                *self.workload.answers.values(),
                *self.moving.answers.values(),
                self.moving.count_nights(),
                self.small.round // 2,
                *(shop.night for shop in self.shops),
            ]

        before = count()
        self._tend_until(lambda: all(map(operator.gt, count(), before)), "A run is stuck")

    def _tend_until(self, condition, complaint):
        deadline = time.monotonic() + CALM_SECONDS
        while not (condition() or self.violations):
            self._tend_for(0.1)
            if time.monotonic() > deadline:
                self._complain(complaint)

    def _complain(self, complaint):
        left = self._ask_store(
            "SELECT label, state, attempt, faults, message FROM tasks WHERE finished_at IS NULL"
        )
        self.violations.append(
            f"{complaint} after {list(self._latest)}: {self.workload.repository.statuses()}, staging {self.workload.list_staging()}, "
            f"locks {self._databases.list_our_locks()}, tasks {left}, {self._ask_store('TABLE outages')}, slots {self._ask_store('TABLE connection_slots')}"
        )

    def _tend_for(self, seconds):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self._cluster.tend()
            self._databases.end_readers()
            self.workload.tend()
            self.moving.tend()
            self.small.tend()
            for shop in self.shops:
                shop.tend()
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
        for run in self._ask_store(
            "SELECT name, error FROM runs WHERE schedule IS NULL AND finished_at IS NOT NULL"
        ):
            self.violations.append(f"A run has ended: {run}")
        for role, census in self.censuses.items():
            for first, last in census.excesses:
                is_excused = last - first < 1 and any(0 < first - at < EXCUSED_SECONDS for at in self._hangs)
                if not is_excused:
                    self.violations.append(
                        f"The {role} had too many sessions for {last - first:.2f} s after {list(self._latest)}"
                    )
        # It may give up after losing one snapshot after the other, if it says so.
        failed = "SELECT error FROM runs WHERE schedule = 'nightly' AND state = 'failed' AND error !~ 'snapshot=table'"
        self.violations += (f"A nightly run has failed: {error}" for (error,) in self._ask_store(failed))

    def _wait_for_rest(self, is_busy):
        deadline = time.monotonic() + CALM_SECONDS
        while is_busy() and not self.violations:
            if time.monotonic() > deadline:
                self._complain("Not at rest")
            time.sleep(0.2)

    def _check_the_end(self):
        self._cluster.tend(thaw_all=True)
        self._databases.end_readers(all_now=True)
        for _ in range(NIGHTS_TO_CATCH_UP):
            if any(group.list_missing_ways() for group in self.groups):
                self._wait_for_every_table()
        for group in self.groups:
            self.violations += (f"{group.schema} has had no night {way}" for way in group.list_missing_ways())
        self._wait_for_rest(lambda: not all(shop.tend(go_on=False) for shop in self.shops))
        for schedule in NIGHTLY:
            self._cluster.datatrans.run("schedule", "pause", schedule)
        self._wait_for_rest(
            lambda: (
                not self.workload.tend(go_on=False)
                or not self.moving.tend(go_on=False)
                or not self.small.tend(go_on=False)
                or self.workload.list_staging()
                or self.workload.list_invalid_keys()
                or self._databases.list_our_locks()
                or self._ask_store("TABLE connection_slots")
            )
        )
        self._check_history()
        if self.workload.count_indexes() != len(TABLES):
            self.violations.append("An index is missing")
        history = self._cluster.datatrans.run(
            "schedule", "history", "tick", "--limit=100000", "--json"
        ).json()
        instants = [
            instant
            for (instant,) in self._ask_store(
                "SELECT instant FROM firings WHERE schedule_id = (SELECT id FROM schedules WHERE key = 'TICK') ORDER BY 1"
            )
        ]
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


def _list_counts(counts):
    return ", ".join(f"{number} {name}" for name, number in sorted(counts.items())) or "none"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--defect", choices=DEFECTS, help="break the product, to see the campaign fail")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        campaign = Campaign(stack, options.seed, options.defect)
        violations = campaign.run(options.faults)
        for name, number in sorted(campaign.done.items()):
            print(f"{number:5}  {name}")
        workload = campaign.workload
        print(
            f"{campaign.done.total()} faults, {workload.loads} loads, {workload.split_loads} split attempts, "
            f"{campaign.moving.count_nights()} runs at one instant, {campaign.firings} firings"
        )
        print(
            "{} batches, of which {} lost their worker, in {} rounds".format(
                *campaign.count_batches(), campaign.small.round
            )
        )
        for role, census in campaign.censuses.items():
            print(
                f"Sessions of the {role}: at most {census.peak} of {MAX_CONNECTIONS[role]}, in {census.samples} samples; too many {len(census.excesses)} times"
            )
        for shop in campaign.shops:
            print(f"Nights of {shop.schema}: {_list_counts(shop.ways)}")
        for group in campaign.groups:
            print(f"Reads of {group.schema}: {_list_counts(group.readers.reads)}")
        print("\n".join(f"BROKEN: {violation}" for violation in violations) or "Every promise held.")
        return bool(violations)
    return 1


if __name__ == "__main__":
    sys.exit(main())
