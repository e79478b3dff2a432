"""Decide who may call the server."""

import functools
import hmac
import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from fastapi import HTTPException

from rnnlab.errors import InputError

TOKEN_VARIABLE = "RNNLAB_TOKEN"
_MIN_TOKEN_LENGTH = 16


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback address. Other names are not resolved."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_token_requirement(host: str, token: str | None) -> None:
    """Raise `InputError` if listening on `host` requires a `token` and there is none, or if it is weak."""
    remedy = f'Set {TOKEN_VARIABLE} to the output of: python -c "import secrets; print(secrets.token_urlsafe())"'
    if token is None and not is_loopback(host):
        raise InputError(f"host={host} is not a loopback address, so clients must send a token. {remedy}")
    if token is not None and (len(token) < _MIN_TOKEN_LENGTH or not token.isascii()):
        raise InputError(f"{TOKEN_VARIABLE} must have at least {_MIN_TOKEN_LENGTH} characters, all ASCII. {remedy}")


def authorize_request(headers: Mapping[str, str], token: str | None) -> None:
    """Raise `HTTPException` unless `headers` have `token` or, if it is None, name a loopback host."""
    if token is not None:
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(credentials.encode(), token.encode()):
            raise HTTPException(401, "Send the header `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})
    # A web page can reach loopback by rebinding its own DNS name, which then appears in the Host header.
    elif not _names_loopback(headers.get("host", "localhost")):
        raise HTTPException(403, f"The Host header must name a loopback address unless {TOKEN_VARIABLE} is set.")


@functools.lru_cache(maxsize=16)
def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
