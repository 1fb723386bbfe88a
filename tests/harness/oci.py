"""A stand-in for an OCI registry, which asks for a password or for a token from its own token service."""

import base64
import hashlib
import json
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from harness.loopback import Reply, Request
from harness.registry import ARCH, OS, Registry, as_json, zip_of

IMAGE = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
LOGIN = base64.b64encode(b"user:secret").decode()


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class OciRegistry(Registry):
    """With a `scheme`, it takes `user` and `secret`, the refresh token `refresh`, or the token `granted`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.pages["/v2/"] = as_json({})
        self.scheme: str | None = None
        self._tags: dict[str, list[str]] = defaultdict(list)

    def answer(self, request: Request) -> Reply:
        shown = request.headers["Authorization"]
        if request.path == "/token":
            known = shown == f"Basic {LOGIN}" or b"refresh_token=refresh" in request.body
            return as_json({"token": "granted", "access_token": "granted"}) if known else Reply(401)
        if self.scheme and shown != {"Basic": f"Basic {LOGIN}", "Bearer": "Bearer granted"}[self.scheme]:
            challenge = f'{self.scheme} realm="{self.url}/token",service="a,b",scope="repository:acme:pull"'
            return Reply(401, headers={"WWW-Authenticate": challenge})
        if request.path in self._tags:
            # One tag a page.
            position, tags = int(parse_qs(request.query).get("at", ["0"])[0]), self._tags[request.path]
            more = {"Link": f'<{request.path}?at={position + 1}>; rel="next"'} if tags[position + 1 :] else {}
            return Reply(200, json.dumps({"tags": [tags[position]]}).encode(), more)
        return super().answer(request)

    def push(self, name: str, tag: str, artifact_type: str, files: dict[str, str]) -> dict[str, Any]:
        """Gives the descriptor of the image."""
        archive = zip_of(files)
        self.pages[f"/v2/{name}/blobs/{digest_of(archive)}"] = Reply(200, archive)
        layer = {"mediaType": "archive/zip", "digest": digest_of(archive), "size": len(archive)}
        return self._publish(
            name, tag, {"mediaType": IMAGE, "artifactType": artifact_type, "layers": [layer]}
        )

    def push_provider(self, name: str, version: str) -> None:
        files, kind = {f"terraform-provider-{name}_v{version}": version}, "application/vnd.opentofu.provider"
        image = self.push(f"acme/{name}", f"target-{version}", f"{kind}-target", files)
        images = [image | {"platform": {"os": system, "architecture": ARCH}} for system in ("plan9", OS)]
        self._publish(
            f"acme/{name}", version, {"mediaType": INDEX, "artifactType": kind, "manifests": images}
        )

    def _publish(self, name: str, tag: str, manifest: dict[str, Any]) -> dict[str, Any]:
        content = json.dumps({"schemaVersion": 2} | manifest).encode()
        headers = {"Content-Type": manifest["mediaType"], "Docker-Content-Digest": digest_of(content)}
        for reference in (tag, digest_of(content)):
            self.pages[f"/v2/{name}/manifests/{reference}"] = Reply(200, content, headers)
        self._tags[f"/v2/{name}/tags/list"].append(tag)
        types = {key: manifest[key] for key in ("mediaType", "artifactType")}
        return types | {"digest": digest_of(content), "size": len(content)}
