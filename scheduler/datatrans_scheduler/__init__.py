"""Decides when: fires schedules, polls repositories and hands work to the workers."""

from typing import TYPE_CHECKING

__all__ = ["Scheduler"]

if TYPE_CHECKING:
    from datatrans_scheduler.scheduler import Scheduler
else:
    # On first use, since a command that serves only its own run needs none of the rest.
    def __getattr__(name):
        if name != "Scheduler":
            raise AttributeError(f"module 'datatrans_scheduler' has no attribute {name!r}")
        from datatrans_scheduler.scheduler import Scheduler

        return Scheduler
