"""What a user's parameters leave to files and variables is read once, so that every process does the same job."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from datatrans.errors import UsageError
from datatrans.job.fields import ROLES
from datatrans.job.sql_files import read_sql_files
from datatrans.model.connections import parse_connection_or_name
from datatrans.parsing.problems import normalise_key

# A calendar has a `connection`.
_CONNECTIONS = (*ROLES, "connection")


def pin_parameters(parameters: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """A relative path starts at `folder`."""
    return {
        key: _pin_address(value) if normalise_key(key) in _CONNECTIONS else value
        for key, value in read_sql_files(parameters, folder).items()
    }


def _pin_address(given: object) -> object:
    """What is no connection stays as it is, and is refused with the other parameters' problems."""
    with suppress(UsageError):
        connection = parse_connection_or_name(given)
        if (pinned := connection.with_address_from_environment()) != connection:
            return pinned.to_dict()
    return given
