"""Runs a user's SQL. Oracle commits before and after any DDL, so within a load only DML and PL/SQL may run."""

import re

from datatrans.actions import Method
from datatrans.databases.oracle.session import Session, find_refusal, qualify
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks
from datatrans.errors import DatatransError

_NOT_CODE = re.compile(r"(?s)'[^']*'|\"[^\"]*\"|--[^\n]*|/\*.*?\*/")
_BLOCKS = ("BEGIN", "DECLARE")
_IN_TRANSACTION = ("INSERT", "UPDATE", "DELETE", "MERGE", "CALL", "SELECT", "WITH", "LOCK", *_BLOCKS)


def _list_verbs(sql: str) -> list[str]:
    """The first word of each statement, of which a block is one."""
    verbs = [word.upper() for word in re.findall(r"(?:^|;)\s*(\w+)", _NOT_CODE.sub(" ", sql))]
    return verbs[:1] if verbs and verbs[0] in _BLOCKS else verbs


def to_statement(sql: str) -> str:
    """A block gets its last semicolon back, and several statements become one."""
    verbs = _list_verbs(sql)
    return f"BEGIN {sql}\n; END;" if len(verbs) > 1 else f"{sql}\n;" if verbs and verbs[0] in _BLOCKS else sql


def check_hooks(request: LoadRequest) -> None:
    action = request.action
    for key in ("pre_sql", "post_sql"):
        if not (sql := getattr(request.rules, key)):
            continue
        if action.method is Method.CREATE or action.method is None:
            raise DatatransError(
                f"On Oracle, {action.name} renames a table into place, so {key} has no transaction to run in. Use table_action=TRUNCATE."
            )
        if verb := next((verb for verb in _list_verbs(sql) if verb not in _IN_TRANSACTION), None):
            raise DatatransError(
                f"On Oracle, {verb} in {key} would commit the load half way. Put it in final_sql."
            )


def run_hook(session: Session, request: LoadRequest, key: str) -> None:
    if not getattr(request.rules, key):
        return
    is_guarded = not find_refusal(lambda: session.run("ALTER SESSION DISABLE COMMIT IN PROCEDURE"))
    try:
        checks.run_hook(request, key, qualify(request.target), lambda sql: session.run(to_statement(sql)))
    finally:
        if is_guarded and session.is_connected and not session.is_interrupted:
            session.run("ALTER SESSION ENABLE COMMIT IN PROCEDURE")
