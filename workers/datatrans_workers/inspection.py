"""`plan` and `verify`: looking at a job's tables without changing anything."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from datatrans.errors import DatatransError, UsageError
from datatrans.job import Job
from datatrans.placement import Watch
from datatrans_workers.database import Comparison, Forecast, Order
from datatrans_workers.scope import Scope, find_collisions
from datatrans_workers.site import Site

_LEASE = 60


@dataclass(frozen=True)
class Planned:
    watch: Watch
    forecast: Forecast


@dataclass(frozen=True)
class Verified:
    watch: Watch
    comparison: Comparison | None
    problem: str | None = None


def plan_job(job: Job) -> Iterator[Planned]:
    with closing(Site(job, _LEASE)) as site:
        if site.repository:
            site.repository.check()
        orders = _list_orders(site)
        collisions = find_collisions(order.watch for order in orders)
        for order in orders:
            try:
                forecast = site.target.foresee(_checked(order), site.source)
            except DatatransError as error:
                forecast = Forecast(problems=[str(error)])
            site.rollback()
            if order.watch.key in collisions:
                forecast.problems.append(collisions[order.watch.key])
            yield Planned(order.watch, forecast)


def verify_job(job: Job) -> Iterator[Verified]:
    with closing(Site(job, _LEASE)) as site:
        orders = _list_orders(site)
        if collisions := find_collisions(order.watch for order in orders):
            raise UsageError(next(iter(collisions.values())))
        for order in orders:
            try:
                verified = Verified(order.watch, site.target.compare(_checked(order), site.source))
            except DatatransError as error:
                verified = Verified(order.watch, None, str(error))
            site.rollback()
            yield verified


def _list_orders(site: Site) -> list[Order]:
    scope = Scope(site.survey()[0], site.naming)
    watches = sorted(scope.watches, key=lambda watch: watch.placement.source)
    return [Order(site.job, watch, scope, leave_out=watch.placement.excluded) for watch in watches]


def _checked(order: Order) -> Order:
    if order.watch.placement.problem:
        raise DatatransError(order.watch.placement.problem)
    return order
