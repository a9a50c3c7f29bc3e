"""The settings under which each of our transactions runs."""

# Pinned for each transaction, so that neither a database's nor a role's own settings can change a value,
# hide a row, or end a long load.
_PINNED = {
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "lc_monetary": "C",
    "xmloption": "content",
    "array_nulls": "on",
    "standard_conforming_strings": "on",
    "quote_all_identifiers": "off",
    "transform_null_equals": "off",
    "row_security": "off",
    "search_path": "",
    "statement_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "synchronous_commit": "on",
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
    # The server lets go of our locks within 100 s of the network's failing.
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "90000",
}
# These must hold before the first query takes a snapshot. The others are set by that query, which is quicker.
_SET_FIRST = (
    "search_path",
    "lock_timeout",
    "statement_timeout",
    "idle_in_transaction_session_timeout",
    "transaction_timeout",
)


def choose_settings(version: int, is_linux: bool, lock_timeout: float) -> tuple[list[str], str]:
    """The statements that come first, and a select list that sets the others."""
    settings = {**_PINNED, "lock_timeout": f"{lock_timeout * 1000:.0f}"}
    if version >= 17:
        settings["transaction_timeout"] = "0"
    if is_linux:
        settings["client_connection_check_interval"] = "10s"
    first = [f"SET LOCAL {key} = '{settings.pop(key)}'" for key in _SET_FIRST if key in settings]
    return first, ", ".join(f"set_config('{key}', '{value}', true)" for key, value in settings.items())
