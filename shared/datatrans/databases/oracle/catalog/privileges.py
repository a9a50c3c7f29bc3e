"""Who may do what with a table, as far as the dictionary tells."""

from datatrans.databases.oracle.catalog.tables import bind
from datatrans.databases.oracle.session import (
    NO_SUCH_TABLE,
    NOT_ALLOWED,
    Session,
    has_code,
    ignoring,
    qualify,
    quote_name,
)
from datatrans.errors import DatatransError, name_some
from datatrans.model.names import TableName

_GRANTS_IN = """
SELECT grantee, privilege, grantable, NULL FROM {0}_tab_privs WHERE {1} = :owner AND table_name = :name
UNION SELECT grantee, privilege, grantable, column_name FROM {0}_col_privs WHERE {1} = :owner AND table_name = :name
"""
_GRANTS = _GRANTS_IN.format("all", "table_schema")
_EVERY_GRANT = _GRANTS_IN.format("dba", "owner")
_SEES_ALL = "session_privs WHERE privilege IN ('SELECT ANY TABLE', 'DELETE ANY TABLE')"
_HIDDEN_CHILDREN = """
SELECT owner, table_name FROM dba_constraints c WHERE status = 'ENABLED' AND delete_rule <> 'NO ACTION'
  AND r_owner = :owner
  AND r_constraint_name IN (SELECT constraint_name FROM all_constraints WHERE owner = :owner AND table_name = :name)
  AND NOT EXISTS (SELECT 1 FROM all_constraints a WHERE a.owner = c.owner AND a.constraint_name = c.constraint_name)
"""


def copy_grants(
    session: Session, old: TableName, new: TableName, columns: list[str]
) -> tuple[list[str], bool]:
    """The statements, and whether those are sure to be all."""
    grants, is_complete = session.fetch_rows(_GRANTS, **bind(old)), session.user == old.schema
    if not is_complete:
        with ignoring(NO_SUCH_TABLE, NOT_ALLOWED):
            grants, is_complete = session.fetch_rows(_EVERY_GRANT, **bind(old)), True
    statements = [
        f"GRANT {privilege}{f' ({quote_name(column)})' if column else ''} ON {qualify(new)} "
        f"TO {grantee if grantee == 'PUBLIC' else quote_name(grantee)}{' WITH GRANT OPTION' if grantable == 'YES' else ''}"
        for grantee, privilege, grantable, column in grants
        if grantee not in (old.schema, session.user) and column in (None, *columns)
    ]
    return statements, is_complete


def check_sees_children(session: Session, table: TableName) -> None:
    """DELETE cascades even into tables whose foreign keys the dictionary hides from this user.

    There can be such tables if the user deletes by a grant, or if another schema was granted REFERENCES.
    """
    risky = {"REFERENCES"} if session.user == table.schema else {"REFERENCES", "DELETE"}
    granted = {privilege for _, privilege, _, _ in session.fetch_rows(_GRANTS, **bind(table))}
    if risky.isdisjoint(granted) or session.has_rows(_SEES_ALL):
        return
    try:
        hidden = [TableName(*name) for name in session.fetch_rows(_HIDDEN_CHILDREN, **bind(table))]
    except DatatransError as error:
        if not has_code(error, NO_SUCH_TABLE, NOT_ALLOWED):
            raise
        raise DatatransError(
            f"Deleting the rows of {table} could cascade into tables that {session.user} cannot see. "
            f"Have an administrator run: GRANT SELECT ON sys.dba_constraints TO {quote_name(session.user)}"
        ) from None
    if hidden:
        raise DatatransError(
            f"Deleting the rows of {table} could cascade into {name_some(hidden)}. Grant {session.user} SELECT on those."
        )
