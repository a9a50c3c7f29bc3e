"""Runs the DDL of migrations. Each statement commits, so the next plan finds in the target how far a load has got."""

from dataclasses import dataclass, field

from datatrans.databases.follow.advice import advise_on_kept_rows
from datatrans.databases.follow.drift import Drift, Following, Stage
from datatrans.databases.follow.migration import Migration
from datatrans.databases.oracle.session import Session, has_code
from datatrans.databases.portable.table import Column
from datatrans.databases.protocol import Loaded
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError, PassingError
from datatrans.model.definition import PartKind

# The rows that are there break a new NOT NULL, check, key or unique index, or do not fit a shorter column.
_UNFIT = (
    "ORA-02296",
    "ORA-02293",
    "ORA-02299",
    "ORA-02437",
    "ORA-01449",
    "ORA-01452",
    "ORA-02298",
    "ORA-01441",
)
_ALREADY_INDEXED = ("ORA-01408", "ORA-02261")


@dataclass
class Applied:
    """What one attempt has done about its table's migrations."""

    done: set[tuple[str, Stage]] = field(default_factory=set)
    migrations: list[Migration] = field(default_factory=list)
    postponed: dict[str, list[str]] = field(default_factory=dict)
    """The statements that the old rows have refused, by their cause. They are tried again after the commit."""

    def run_next_stage(
        self, session: Session, request: LoadRequest, following: Following[Column], loaded: Loaded
    ) -> bool:
        """False if none is left. Oracle could not take a constraint back if the rows then broke it, so all comes before them."""
        left = [
            d for d in following.followed if (d.statements or d.after) and (d.cause, d.stage) not in self.done
        ]
        stage = min((drift.stage for drift in left), default=None)
        drifts = [drift for drift in left if drift.stage is stage]
        for drift in drifts:
            self._run(session, request, drift, drift.statements, loaded)
            self.done.add((drift.cause, drift.stage))
            self.migrations += [drift.migration] if drift.migration else []
            loaded.notes += drift.notes
        for drift in drifts:
            self._run(session, request, drift, drift.after, loaded)
        return bool(left)

    def _run(
        self,
        session: Session,
        request: LoadRequest,
        drift: Drift[Column],
        statements: list[str],
        loaded: Loaded,
    ) -> None:
        for at, statement in enumerate(statements):
            if statement in loaded.followed:
                continue
            try:
                session.run(statement)
                loaded.followed.append(statement)
            except PassingError:
                raise
            except DatatransError as error:
                if has_code(error, *_ALREADY_INDEXED):
                    continue
                if not has_code(error, *_UNFIT):
                    raise error.reword(f"{drift.cause} Following that failed. {error}") from None
                may_wait = drift.migration and drift.migration.part.kind is PartKind.NOT_NULL
                if not (request.action.removes_rows or may_wait):
                    raise DatatransError(f"{error}. {drift.cause} {advise_on_kept_rows(request)}") from None
                self.postponed[drift.cause] = statements[at:]
                loaded.notes.append(
                    f"{drift.cause} The old rows do not fit that, so it is tried again once they have been loaded."
                )
                return
