"""The login that the web page and Flower need before they listen beyond loopback."""

import ipaddress
import os

from datatrans import redaction
from datatrans.errors import UsageError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def read_login(host: str) -> str | None:
    """The login, as USER:PASSWORD. It comes from the environment only, since anyone can read a process's arguments."""
    login = os.environ.get("DATATRANS_LOGIN", "").strip()
    user, _, password = login.partition(":")
    if login and not (user and password):
        raise UsageError("DATATRANS_LOGIN must be of the form USER:PASSWORD.")
    if not login and not is_loopback(host):
        raise UsageError(f"{host} is not loopback, so a login is needed. Set DATATRANS_LOGIN=USER:PASSWORD.")
    redaction.remember(password)
    return login or None
