"""Statements that run for every table. SQLite takes a tenth as long over one as SQLAlchemy takes to hand it over."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

_Convert = Callable[[Any], Any] | None


class _Compiled(NamedTuple):
    sql: str
    parameters: list[tuple[str, Any, _Convert]]
    """The name, default and conversion of each, in order."""
    columns: list[_Convert]


class Frequent:
    """On SQLite it is compiled once for each set of parameters' names, and then given to the driver directly."""

    def __init__(self, statement: sa.Select[*tuple[Any, ...]] | sa.Update | sa.Insert) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], _Compiled] = {}

    def change(self, db: sa.Connection, parameters: Mapping[str, Any]) -> int:
        """Returns the number of rows."""
        if db.dialect.name != "sqlite":
            return db.execute(self._statement, parameters).rowcount
        return int(self._execute(db, parameters)[0].rowcount)

    def insert(self, db: sa.Connection, parameters: Mapping[str, Any]) -> int:
        """Returns the new row's id."""
        if db.dialect.name != "sqlite":
            return int(db.execute(self._statement, parameters).inserted_primary_key_rows[0][0])  # type: ignore[index]
        return int(self._execute(db, parameters)[0].lastrowid)

    def select(self, db: sa.Connection, parameters: Mapping[str, Any]) -> Sequence[Sequence[Any]]:
        if db.dialect.name != "sqlite":
            return db.execute(self._statement, parameters).all()
        return self._execute(db, parameters)[1]

    def _execute(self, db: sa.Connection, given: Mapping[str, Any]) -> tuple[Any, list[list[Any]]]:
        if (names := tuple(given)) not in self._compiled:
            self._compiled[names] = self._compile(db.dialect, names)
        sql, parameters, columns = self._compiled[names]
        values = [
            convert(given.get(name, default)) if convert else given.get(name, default)
            for name, default, convert in parameters
        ]
        try:
            cursor = db.connection.cursor()
            cursor.execute(sql, values)
            rows = cursor.fetchall()
        except sqlite3.Error as error:
            raise sa.exc.DBAPIError.instance(sql, None, error, sqlite3.Error) from error
        return cursor, [
            [convert(value) if convert else value for convert, value in zip(columns, row, strict=True)]
            for row in rows
        ]

    def _compile(self, dialect: sa.Dialect, names: Sequence[str]) -> _Compiled:
        compiled = self._statement.compile(dialect=dialect, column_keys=list(names))
        binds = [(name, compiled.binds[name]) for name in compiled.positiontup or ()]
        assert all(name in names for name, bind in binds if bind.required)
        return _Compiled(
            compiled.string,
            [
                (name, bind.value, bind.type.dialect_impl(dialect).bind_processor(dialect))
                for name, bind in binds
            ],
            [
                column.type.dialect_impl(dialect).result_processor(dialect, None)
                for column in self._statement.exported_columns
            ],
        )
