"""Tell who a visitor is: the holder of a token, or a user whom the web server has signed in."""

from __future__ import annotations

import hmac
import re
import secrets
from collections.abc import Collection
from typing import NamedTuple, Optional

from flask import Request, Response
from werkzeug.exceptions import Forbidden

from gmond_batch.errors import SettingError
from gmond_batch.system.text import read_text

_USER_NAME = re.compile(r"\w[\w.@-]{0,63}", re.ASCII)
_SHORTEST_SECRET = 32


class Visitor(NamedTuple):
    #: `None` for someone who is not signed in.
    name: Optional[str] = None
    #: Whether the visitor sees all that the scheduler shows the account that runs the pages.
    sees_all: bool = False


class TokenDoor:
    """Admits whoever has the token that the command printed, as the user who typed the command."""

    def __init__(self, user: str) -> None:
        self.token = secrets.token_hex(24)
        self._user = user
        # A browser shares its cookies among all ports of a host, so each server names its own.
        self._cookie = f"gmond-batch-{secrets.token_hex(4)}"

    def visitor(self, request: Request) -> Visitor:
        offered = (request.args.get("token", ""), request.cookies.get(self._cookie, ""))
        if not any(_matches(token, self.token) for token in offered):
            raise Forbidden("Open the address that gmond-batch web printed, with its token.")
        return Visitor(self._user, sees_all=True)

    def remember(self, request: Request, response: Response) -> None:
        """Give the token to the browser as a cookie, so that links need not carry it."""
        if _matches(request.args.get("token", ""), self.token):
            response.set_cookie(self._cookie, self.token, httponly=True, samesite="Lax")


class ProxyDoor:
    """Admits everyone. A name counts only if it comes with the web server's secret."""

    def __init__(self, secret: Optional[str], admins: Collection[str]) -> None:
        self._secret = secret
        self._admins = admins

    def visitor(self, request: Request) -> Visitor:
        name = request.headers.get("X-Batch-User", "")
        offered = request.headers.get("X-Batch-Secret", "")
        if self._secret and _matches(offered, self._secret) and _USER_NAME.fullmatch(name):
            return Visitor(name, sees_all=name in self._admins)
        return Visitor()

    def remember(self, request: Request, response: Response) -> None:
        """Do nothing, as the web server keeps the session."""


def read_secret(path: str) -> str:
    secret = read_text(path).strip()
    if len(secret) < _SHORTEST_SECRET:
        raise SettingError(f"{path} holds no secret of {_SHORTEST_SECRET} characters or more")
    return secret


def _matches(offered: str, expected: str) -> bool:
    return hmac.compare_digest(offered.encode(), expected.encode())
