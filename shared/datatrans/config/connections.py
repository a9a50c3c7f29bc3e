"""A named connection as the file gives it."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated

from pydantic import PlainValidator

from datatrans.model.connections import Connection, parse_connection
from datatrans.model.limits import ConnectionLimits, Hours, parse_rate
from datatrans.parsing.parameters import Parameters, count_of
from datatrans.parsing.values import parse_name


class ConnectionDefinition(Parameters):
    advice = {  # noqa: RUF012
        **dict.fromkeys(("user", "host", "port", "dsn"), "It belongs in url."),
        "password": "It belongs in url, or in a file that password_file names.",
    }

    url: Annotated[Connection, PlainValidator(parse_connection)]
    password_file: Annotated[str | None, PlainValidator(lambda path: parse_name(path, "path", 4096))] = None
    max_connections: Annotated[int | None, count_of("max_connections", 1, 10_000)] = None
    max_rate: Annotated[int | None, PlainValidator(parse_rate)] = None
    hours: Annotated[Hours | None, PlainValidator(Hours.parse)] = None

    def _list_contradictions(self) -> Iterable[tuple[str, str]]:
        if self.password_file and "password" in self.url.parameters:
            yield "password_file", "The url has a password too. Give one of the two."

    def to_connection(self, name: str, folder: str) -> Connection:
        """A relative path is taken from `folder`. Links in it stay, since that is how secrets are replaced."""
        given = self.password_file or self.url.password_file
        path = given and os.path.abspath(os.path.join(folder, os.path.expanduser(given)))
        return replace(self.url.with_address_from_environment(), name=name, password_file=path)

    def to_limits(self, name: str) -> ConnectionLimits:
        return ConnectionLimits(name, self.max_connections, self.max_rate, self.hours)
