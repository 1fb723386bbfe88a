"""What lies between nigari and a state server: certificates, proxies, redirects and throttling."""

import ssl
import time
from dataclasses import replace

import pytest

from harness.certificates import AUTHORITY, LEAF, Certificate
from harness.holding import use_backend
from harness.loopback import Reply, Request
from harness.state_server import StateServer


class Gateway(StateServer):
    """Gives the replies of `first` before it acts as a state server, and keeps the requests."""

    def __init__(self, *first: Reply) -> None:
        super().__init__()
        self.first, self.requests = list(first), []

    def answer(self, request: Request) -> Reply:
        self.requests.append(replace(request, body=b""))
        if request.path == "/old":
            return Reply(308, headers={"Location": "/state"})
        return self.first.pop(0) if self.first else super().answer(request)


def init(project, address: str, code: int = 0, **arguments: object) -> str:
    use_backend(project, "http", {"address": address, "retry_wait_min": 0} | arguments)
    return project.init("-reconfigure", code=code).text


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize(
    ("marks", "is_issued", "curve"),
    [(AUTHORITY, False, "P-256"), (AUTHORITY, True, "P-256"), (LEAF, True, "P-521")],
)
def test_a_certificate_is_trusted_through_the_given_root_alone(
    project, tmp_path, marks, is_issued, curve, version
):
    root = Certificate(tmp_path / "root", AUTHORITY, curve=curve) if is_issued else None
    own = Certificate(tmp_path / "server", marks, issuer=root, curve=curve)
    (tmp_path / "other").mkdir()
    namesake = Certificate(tmp_path / "other" / (root or own).path.stem, AUTHORITY, curve=curve)
    server = Gateway()
    own.secure(server).maximum_version = version
    with server:
        init(project, server.url, client_ca_certificate_pem=(root or own).path.read_text())
        init(project, server.url, skip_cert_verification=True)
        assert "certificate" in init(project, server.url, 1)
        assert "certificate" in init(
            project, server.url, 1, client_ca_certificate_pem=namesake.path.read_text()
        )


@pytest.mark.parametrize("flaw", ["subjectAltName=DNS:other.test", "extendedKeyUsage=clientAuth"])
def test_a_self_signed_certificate_must_still_be_for_this_server(project, tmp_path, flaw):
    own, server = Certificate(tmp_path / "server", AUTHORITY, flaw), Gateway()
    own.secure(server)
    with server:
        assert "certificate" in init(project, server.url, 1, client_ca_certificate_pem=own.path.read_text())
        assert not server.requests


def test_a_client_certificate_is_shown(project, tmp_path):
    own, client, server = Certificate(tmp_path / "s", LEAF), Certificate(tmp_path / "c", LEAF), Gateway()
    context = own.secure(server)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(client.path)
    project.env["SSL_CERT_FILE"] = str(own.path)
    with server:
        init(project, server.url, 1)
        project.env["TF_HTTP_CLIENT_CERTIFICATE_PEM"] = client.path.read_text().replace("\n", "\r\n")
        project.env["TF_HTTP_CLIENT_PRIVATE_KEY_PEM"] = "\ufeff" + client.key.read_text()
        init(project, server.url)


def test_a_redirect_keeps_the_login_for_reads_writes_and_locks(project):
    with Gateway() as server:
        old = f"{server.url}/old"
        init(project, old, lock_address=old, unlock_address=old, username="a", password="b")
        project.apply()
        assert b"terraform_data" in server.state
        assert {request.method for request in server.requests} == {"GET", "POST", "LOCK", "UNLOCK"}
        assert {request.headers["Authorization"] for request in server.requests} == {"Basic YTpi"}


def test_a_login_page_does_not_pass_for_a_lock(project):
    with Gateway() as server:
        init(project, server.url, lock_address=f"{server.url}/lock")
        server.first = [Reply(303, headers={"Location": "/login"}), Reply(200, b"<html></html>")]
        assert "redirects to the web page" in project.apply(code=1).text
        assert not server.state


def test_retry_after_is_waited_out_and_a_denial_is_not_retried(project):
    with Gateway(Reply(429, headers={"Retry-After": "1"}), Reply(403)) as server:
        began = time.monotonic()
        assert "403 Forbidden" in init(project, server.url, 1, retry_max=5)
        assert time.monotonic() - began >= 1
        assert len(server.requests) == 2


def test_plain_http_goes_to_the_proxy_as_it_is(project):
    with Gateway() as proxy:
        project.env |= {"http_proxy": proxy.url, "NO_PROXY": ".states.test"}
        init(project, "http://states.test/a")
        project.apply()
        assert b"terraform_data" in proxy.state
        assert {request.path for request in proxy.requests} == {"http://states.test/a"}
