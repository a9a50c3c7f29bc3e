"""Starts seerdb's Mirror on PostgreSQL 15 and orafce 4.1, where its stock command fails."""

from seerdb.server.backends import postgres
from seerdb.server.launcher import main

if __name__ == "__main__":
    # The one is a setting that orafce 4.1 lacks; the other is syntax of PostgreSQL 16.
    postgres._ORAFCE_SESSION_SETTINGS = postgres._ORAFCE_SESSION_SETTINGS.replace(
        postgres._ORAFCE_SESSION_SETTINGS_BASE + "; ", ""
    )
    postgres._HELPER_FUNCTIONS_DDL = postgres._HELPER_FUNCTIONS_DDL.replace("$1 IS JSON", "true")
    main()
