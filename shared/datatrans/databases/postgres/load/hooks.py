"""Runs `pre_sql` and `post_sql` within the load's transaction."""

from datatrans.databases import checks
from datatrans.databases.postgres.session import Session, qualify
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError


def run_hook(session: Session, request: LoadRequest, key: str) -> None:
    try:
        session.run_users_sql(checks.fill_hook(getattr(request.rules, key), qualify(request.target)))
    except DatatransError as error:
        raise error.reword(f"Its {key} failed. {error}") from None
