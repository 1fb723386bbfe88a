"""A stand-in for the container `states` of an Azure storage account, and for Azure's ways to get a token."""

import base64
import hmac
import itertools
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote
from xml.sax.saxutils import escape

from harness.loopback import Reply, Request
from harness.services.stand_in import StandIn, fields, reply

ACCESS_KEY = base64.b64encode(b"made-up").decode()
SAS_TOKEN = "sv=2022-11-02&sig=made%2Bup"
SIGNED = (
    "Content-Encoding Content-Language Content-Length Content-MD5 Content-Type Date "
    "If-Modified-Since If-Match If-None-Match If-Unmodified-Since Range"
)
CLOUD = {
    "authentication": {
        "loginEndpoint": "https://login.azure.test",
        "audiences": ["https://manager.azure.test"],
    },
    "resourceManager": "https://manager.azure.test",
    "suffixes": {"storage": "azure.test"},
}
KEYS = "/subscriptions/mine/resourceGroups/group/providers/Microsoft.Storage/storageAccounts/account/listKeys"


@dataclass
class Blob:
    content: bytes = b""
    tag: str = ""
    metadata: dict[str, str] = field(default_factory=dict)
    lease: str | None = None
    snapshots: int = 0
    key_digest: str | None = None


def refusal(status: int, code: str) -> Reply:
    return Reply(status, f"<Error><Code>{code}</Code></Error>".encode(), {"x-ms-error-code": code})


def signature(request: Request) -> str:
    values = [request.headers.get(name, "") for name in SIGNED.split()]
    own = {name.lower(): value for name, value in request.headers.items() if name.lower().startswith("x-ms-")}
    lines = [request.method, *("" if value == "0" else value for value in values)]
    lines += [f"{name}:{value}" for name, value in sorted(own.items())]
    lines += [f"/account{request.path}", *(f"{n}:{v}" for n, v in sorted(fields(request.query).items()))]
    return base64.b64encode(hmac.digest(b"made-up", "\n".join(lines).encode(), "sha256")).decode()


class Azure(StandIn):
    """`grant` is the last request for a token, and `token` the last token that was shown."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "*.azure.test", "account.blob.azure.test")
        self.blobs: dict[str, Blob] = {}
        self.grant: dict[str, str] = {}
        self.token = ""
        self._tags = itertools.count()

    def arguments(self) -> dict[str, object]:
        place = {"storage_account_name": "account", "container_name": "states", "key": "team/net.tfstate"}
        return {"metadata_host": "manager.azure.test", **place}

    def serve(self, request: Request) -> Reply:
        query, shown = fields(request.query), request.headers.get("Authorization", "")
        if shown.startswith("Bearer "):
            self.token = shown.removeprefix("Bearer ")
        if request.headers["Host"] != "account.blob.azure.test":
            return self._manage(request, query)
        by_key = shown == f"SharedKey account:{signature(request)}"
        if not (
            by_key or query.get("sig") == "made+up" or shown.startswith("Bearer https://storage.azure.com")
        ):
            return refusal(403, "AuthenticationFailed")
        container, _, name = unquote(request.path[1:]).partition("/")
        if container != "states":
            return refusal(404, "ContainerNotFound")
        return (
            self._list(query) if query.get("comp") == "list" else self._blob(request, name, query.get("comp"))
        )

    def _manage(self, request: Request, query: dict[str, str]) -> Reply:
        """A token is the scope that it is for."""
        match request.path:
            case "/metadata/endpoints":
                return reply(CLOUD)
            case "/ci":
                return reply(
                    {"value": f"{self.token} for {query.get('audience')}", "oidcToken": request.query}
                )
            case "/tenant/oauth2/v2.0/token" | "/identity":
                self.grant = query | fields(request.body)
                if self.grant.get("client_secret") == "wrong":
                    return reply(
                        {"error_description": "AADSTS7000215: Invalid client secret.\r\nTrace ID: 1"}, 401
                    )
                scope = self.grant.get("scope") or self.grant["resource"]
                expiry = {"expires_in": 3600, "expires_on": "4000000000"}
                return reply({"access_token": scope, "token_type": "Bearer", "resource": scope, **expiry})
        if request.path == KEYS and self.token.startswith("https://manager.azure.test"):
            return reply({"keys": [{"value": ACCESS_KEY}]})
        return reply({"error": {"message": "no such resource"}}, 404)

    def _list(self, query: dict[str, str]) -> Reply:
        """One name a page."""
        names = sorted(n for n in self.blobs if n.startswith(query["prefix"]) and n > query.get("marker", ""))
        name = escape(names[0]) if names else ""
        page = f"<Blobs>{name and f'<Blob><Name>{name}</Name></Blob>'}</Blobs><NextMarker>{name}</NextMarker>"
        return Reply(200, f"<EnumerationResults>{page}</EnumerationResults>".encode())

    def _blob(self, request: Request, name: str, part: str | None) -> Reply:
        headers, blob = request.headers, self.blobs.get(name)
        if blob is None and (request.method != "PUT" or part):
            return refusal(404, "BlobNotFound")
        if blob and headers["If-None-Match"] == "*":
            return refusal(409, "BlobAlreadyExists")
        blob = blob or Blob(key_digest=headers["x-ms-encryption-key-sha256"])
        if part == "lease":
            return self._lease(request, blob)
        if headers.get("x-ms-lease-id", blob.lease) != blob.lease:
            return refusal(412, "LeaseIdMismatchWithBlobOperation")
        if headers.get("If-Match", blob.tag) != blob.tag:
            return refusal(412, "ConditionNotMet")
        if request.method != "DELETE" and headers["x-ms-encryption-key-sha256"] != blob.key_digest:
            return refusal(409, "BlobUsesCustomerSpecifiedEncryption")
        if request.method in ("GET", "HEAD"):
            status = "locked" if blob.lease else "unlocked"
            return Reply(200, blob.content, {"ETag": blob.tag, "x-ms-lease-status": status, **blob.metadata})
        if part == "snapshot":
            blob.snapshots += 1
            return Reply(201)
        if blob.lease and "x-ms-lease-id" not in headers:
            return refusal(412, "LeaseIdMissing")
        if request.method == "DELETE":
            del self.blobs[name]
            return Reply(202)
        blob.metadata = {
            n.lower(): value for n, value in headers.items() if n.lower().startswith("x-ms-meta-")
        }
        blob.content, blob.tag = blob.content if part else request.body, f'"{next(self._tags)}"'
        self.blobs[name] = blob
        return Reply(200 if part else 201, headers={"ETag": blob.tag})

    def _lease(self, request: Request, blob: Blob) -> Reply:
        if request.headers["x-ms-lease-action"] == "acquire":
            wanted = request.headers["x-ms-proposed-lease-id"]
            if blob.lease not in (None, wanted):
                return refusal(409, "LeaseAlreadyPresent")
            blob.lease = wanted
            return Reply(201, headers={"x-ms-lease-id": wanted})
        if blob.lease != request.headers["x-ms-lease-id"]:
            return refusal(409, "LeaseIdMismatchWithLeaseOperation")
        blob.lease = None
        return Reply(200)
