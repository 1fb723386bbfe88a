"""Asks a server that a test has started."""

import json
import ssl
from collections.abc import Callable
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from harness.waiting import PATIENCE_SECONDS


def get(url: str, token: str | None = None, trust: ssl.SSLContext | None = None) -> tuple[int, str]:
    """The status and the body."""
    return send(Request(url), token, trust)


def post(
    url: str,
    token: str | None,
    body: object,
    headers: dict[str, str] | None = None,
    trust: ssl.SSLContext | None = None,
) -> tuple[int, str]:
    headers = {"Content-Type": "application/json"} | (headers or {})
    return send(Request(url, json.dumps(body).encode(), headers), token, trust)


def send(request: Request, token: str | None, trust: ssl.SSLContext | None) -> tuple[int, str]:
    if token:
        request.add_header("Authorization", f"Bearer {token}")
    opener = build_opener(
        ProxyHandler({}), HTTPSHandler(context=trust or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    )
    try:
        with opener.open(request, timeout=PATIENCE_SECONDS) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


def answers(url: str, token: str | None = None, trust: ssl.SSLContext | None = None) -> Callable[[], bool]:
    """A condition to wait for: the server is up, and says 200."""

    def condition() -> bool:
        try:
            return get(url, token, trust)[0] == 200
        except (OSError, HTTPException):
            return False

    return condition


def metrics(site: str, trust: ssl.SSLContext | None = None) -> dict[str, float]:
    """Each sample, by its name with its labels."""
    lines = get(f"{site}/metrics", trust=trust)[1].splitlines()
    samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
    return {name: float(value) for name, _, value in samples}
