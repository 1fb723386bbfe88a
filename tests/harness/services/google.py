"""A stand-in for Cloud Storage's bucket `states`, and for Google's ways to get a token."""

import base64
import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from harness.loopback import Reply, Request
from harness.services.stand_in import StandIn, fields, reply

KEY_DIGEST = "x-goog-encryption-key-sha256"


@dataclass
class Object:
    content: bytes
    generation: int
    key_digest: str | None
    kms_key: str | None


def refusal(status: int, message: str) -> Reply:
    return reply({"error": {"code": status, "message": message}}, status)


class Google(StandIn):
    """Storage takes any token but `revoked`; `token` is the last. A token says how it was made."""

    def __init__(self, folder: Path, *hosts: str) -> None:
        super().__init__(folder, "*.google.test", *hosts)
        self.env |= {"GCE_METADATA_HOST": self.url.removeprefix("http://")}
        self.objects: dict[str, Object] = {}
        self.token = ""
        # So many writes of a state are done, and then answered as if they had failed.
        self.answers_to_lose = 0
        self._generations = itertools.count(1700000000000000)

    def arguments(self) -> dict[str, object]:
        endpoint = "https://storage.google.test/storage/v1/"
        return {"bucket": "states", "prefix": "team/net", "storage_custom_endpoint": endpoint}

    def serve(self, request: Request) -> Reply:
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if request.headers["Host"] != "storage.google.test":
            return self._issue(request, bearer)
        self.token = bearer
        if bearer in ("", "revoked"):
            return refusal(403, "the caller lacks storage.objects.get")
        query = fields(request.query)
        match request.path.split("/")[1:]:
            case ["storage", "v1", "b", "states", "o"]:
                return self._list(query)
            case ["upload", "storage", "v1", "b", "states", "o"]:
                return self._upload(request, query)
            case ["storage", "v1", "b", "states", "o", name]:
                return self._object(request, unquote(name), query)
            case ["states", *name]:
                return self._object(request, unquote("/".join(name)), {"alt": "media"})
        return refusal(404, "The specified bucket does not exist.")

    def _issue(self, request: Request, bearer: str) -> Reply:
        if request.path.endswith(":generateAccessToken"):
            account = request.path.rpartition("/")[2].partition(":")[0]
            made = [bearer, *(json.loads(request.body).get("delegates") or []), account]
            return reply({"accessToken": ">".join(made), "expireTime": "2100-01-01T00:00:00Z"})
        if request.path.startswith("/computeMetadata/v1/instance/service-accounts/default/token"):
            token = "instance"
        elif request.path == "/token":
            given = json.loads(request.body) if request.body.startswith(b"{") else fields(request.body)
            token = f"for-{given.get('refresh_token') or given['subject_token']}"
        else:
            return Reply(404)
        if token == "for-expired":
            return reply({"error": "invalid_grant"}, 400)
        kind = "urn:ietf:params:oauth:token-type:access_token"
        granted = {
            "access_token": token,
            "token_type": "Bearer",
            "expires_in": 3600,
            "issued_token_type": kind,
        }
        return Reply(200, reply(granted).body, {"Metadata-Flavor": "Google"})

    def _describe(self, name: str) -> dict[str, str]:
        return {"name": name, "bucket": "states", "generation": str(self.objects[name].generation)}

    def _list(self, query: dict[str, str]) -> Reply:
        """One name a page."""
        prefix, after = query.get("prefix", ""), query.get("pageToken", "")
        names = sorted(
            n for n in self.objects if n.startswith(prefix) and "/" not in n[len(prefix) :] and n > after
        )
        return reply({"items": [self._describe(names[0])], "nextPageToken": names[0]} if names else {})

    def _is_stale(self, name: str, query: dict[str, str]) -> bool:
        current = str(self.objects[name].generation if name in self.objects else 0)
        return query.get("ifGenerationMatch", current) != current

    def _upload(self, request: Request, query: dict[str, str]) -> Reply:
        boundary = f"\r\n--{request.headers.get_boundary()}".encode()
        metadata, content = (part.partition(b"\r\n\r\n")[2] for part in request.body.split(boundary)[:2])
        name = json.loads(metadata)["name"]
        if self._is_stale(name, query):
            return refusal(412, "At least one of the pre-conditions you specified did not hold.")
        self.objects[name] = Object(
            content, next(self._generations), request.headers[KEY_DIGEST], query.get("kmsKeyName")
        )
        if self.answers_to_lose and name.endswith(".tfstate"):
            self.answers_to_lose -= 1
            return refusal(503, "Backend Error")
        return reply(self._describe(name))

    def _object(self, request: Request, name: str, query: dict[str, str]) -> Reply:
        if name not in self.objects:
            return refusal(404, "No such object")
        if self._is_stale(name, query):
            return refusal(412, "Precondition Failed")
        found = self.objects[name]
        if request.method == "DELETE":
            del self.objects[name]
            return Reply(204)
        if query.get("alt") != "media":
            return reply(self._describe(name))
        if request.headers[KEY_DIGEST] != found.key_digest:
            return refusal(400, "The provided encryption key is incorrect.")
        return Reply(200, found.content, {"X-Goog-Generation": str(found.generation)})


def claims(token: str) -> dict[str, str]:
    """Of a JSON Web Token."""
    return dict(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")))
