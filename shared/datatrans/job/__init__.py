"""A job: what to copy, and how."""

from datatrans.job.choices import (
    AlertKind,
    Conversion,
    SchemaChanges,
    SnapshotScope,
    TableAction,
    Until,
    Verify,
)
from datatrans.job.job import Job
from datatrans.job.values import IncrementalColumn, Remap

__all__ = [
    "AlertKind",
    "Conversion",
    "IncrementalColumn",
    "Job",
    "Remap",
    "SchemaChanges",
    "SnapshotScope",
    "TableAction",
    "Until",
    "Verify",
]
