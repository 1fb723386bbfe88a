"""A stand-in for the organization `acme` of HCP Terraform, at the host `cloud.test`."""

import base64
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.loopback import Reply, Request
from harness.services.stand_in import StandIn, fields, reply

TOKEN = "made-up"


@dataclass
class Workspace:
    name: str
    tags: list[str] = field(default_factory=list)
    project: str | None = None
    mode: str = "local"
    version: str = "latest"
    lock_reason: str | None = None
    # The attributes that each state version was announced with, and `content` once that has come.
    versions: list[dict[str, Any]] = field(default_factory=list)

    def current(self) -> dict[str, Any] | None:
        return next((version for version in reversed(self.versions) if "content" in version), None)


def refusal(status: int, title: str) -> Reply:
    return reply({"errors": [{"status": str(status), "title": title}]}, status)


def resource(kind: str, key: str, attributes: dict[str, Any]) -> dict[str, Any]:
    return {"type": kind, "id": key, "attributes": attributes}


def tags_in(relationship: Any) -> list[str]:
    return [tag["attributes"]["name"] for tag in relationship["data"]]


class Workspaces(StandIn):
    """A workspace's ID is its name. With `is_old`, states come only inline, and locks show no reason."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "cloud.test")
        self.env |= {"TF_TOKEN_cloud_test": TOKEN}
        self.services: dict[str, Any] = dict.fromkeys(["tfe.v2", "tfe.v2.1", "state.v2"], "/api/v2/")
        self.workspaces: dict[str, Workspace] = {}
        self.projects: list[str] = []
        self.is_old = False
        self.refuses_uploads = False

    def arguments(self, **workspaces: object) -> dict[str, object]:
        return {"hostname": "cloud.test", "organization": "acme", "workspaces": workspaces}

    def serve(self, request: Request) -> Reply:
        match request.path.split("/")[1:]:
            case [".well-known", "terraform.json"]:
                return reply(self.services)
            case ["files", name, number]:
                return self._transfer(request, self.workspaces[name].versions[int(number)])
        if request.headers["Authorization"] != f"Bearer {TOKEN}" and not request.path.endswith("/ping"):
            answer = refusal(401, "unauthorized")
        else:
            answer = self._route(request, request.path.split("/")[3:], json.loads(request.body or "{}"))
        return Reply(
            answer.status, answer.body, {"Content-Type": "application/vnd.api+json", "TFP-API-Version": "2.6"}
        )

    def _route(self, request: Request, path: list[str], body: Any) -> Reply:
        match request.method, path:
            case _, ["ping"]:
                return Reply(204)
            case _, ["account", "details"]:
                return reply({"data": resource("users", "user-1", {"username": "someone"})})
            case _, ["organizations", "acme", "entitlement-set"]:
                return reply({"data": resource("entitlement-sets", "acme", {"operations": True})})
            case "GET", ["organizations", "acme", "projects"]:
                return reply({"data": [resource("projects", name, {"name": name}) for name in self.projects]})
            case "POST", ["organizations", "acme", "projects"]:
                self.projects.append(body["data"]["attributes"]["name"])
                return reply({"data": resource("projects", self.projects[-1], {})}, 201)
            case "GET", ["organizations", "acme", "workspaces"]:
                return self._list(fields(request.query))
            case "POST", ["organizations", "acme", "workspaces"]:
                name, related = body["data"]["attributes"]["name"], body["data"].get("relationships", {})
                project = related["project"]["data"]["id"] if "project" in related else None
                self.workspaces[name] = Workspace(name, tags_in(related.get("tags", {"data": []})), project)
                return reply({"data": self._describe(self.workspaces[name])}, 201)
            case _, ["organizations", "acme", "workspaces", name, *rest] | ["workspaces", name, *rest]:
                if name in self.workspaces:
                    return self._workspace(request.method, self.workspaces[name], "/".join(rest), body)
            case "GET", ["state-versions", key]:
                name, _, number = key.rpartition(".")
                return self._version(self.workspaces[name], int(number))
        return refusal(404, "not found")

    def _describe(self, workspace: Workspace) -> dict[str, Any]:
        attributes = {
            "name": workspace.name,
            "tag-names": workspace.tags,
            "execution-mode": workspace.mode,
            "terraform-version": workspace.version,
            "permissions": {"can-read-state-versions": True},
            "locked": workspace.lock_reason is not None,
            "locked-reason": None if self.is_old else workspace.lock_reason,
        }
        return resource("workspaces", workspace.name, attributes)

    def _list(self, query: dict[str, str]) -> Reply:
        """One a page."""
        tags = set(filter(None, query.get("search[tags]", "").split(",")))
        found = [
            self._describe(workspace)
            for name, workspace in self.workspaces.items()
            if query.get("search[name]", "") in name and tags <= set(workspace.tags)
        ]
        page = int(query.get("page[number]", 1))
        paging = {
            "current-page": page,
            "total-pages": len(found),
            "next-page": page + 1 if page < len(found) else None,
        }
        return reply({"data": found[page - 1 : page], "meta": {"pagination": paging}})

    def _workspace(self, method: str, workspace: Workspace, part: str, body: Any) -> Reply:
        match method, part:
            case "DELETE", "":
                del self.workspaces[workspace.name]
                return Reply(204)
            case "PATCH", "":
                workspace.version = body["data"]["attributes"]["terraform-version"]
            case _, "relationships/tags":
                workspace.tags += tags_in(body)
            case _, "actions/lock" | "actions/unlock" | "actions/force-unlock":
                if (workspace.lock_reason is None) != (part == "actions/lock"):
                    return refusal(409, "conflict")
                workspace.lock_reason = body.get("reason", "") if part == "actions/lock" else None
            case _, "current-state-version":
                current = workspace.current()
                return self._version(workspace, current["number"]) if current else refusal(404, "not found")
            case _, "current-state-version-outputs":
                outputs = json.loads(base64.b64decode((workspace.current() or {})["json-state-outputs"]))
                listed = [
                    {"name": n, "value": o["value"], "detailed-type": o["type"]} for n, o in outputs.items()
                ]
                return reply({"data": [resource("state-version-outputs", o["name"], o) for o in listed]})
            case "POST", "state-versions":
                return self._announce(workspace, body["data"]["attributes"])
        return reply({"data": self._describe(workspace)})

    def _announce(self, workspace: Workspace, new: dict[str, Any]) -> Reply:
        old = workspace.current()
        if workspace.lock_reason is None:
            return refusal(409, "the workspace is not locked")
        if (
            old
            and not new.get("force")
            and (new["serial"] <= old["serial"] or new["lineage"] != old["lineage"])
        ):
            return refusal(409, "the serial or the lineage does not follow")
        if "state" in new:
            new["content"] = base64.b64decode(new["state"])
        elif self.is_old:
            return refusal(400, "param is missing or the value is empty: state")
        workspace.versions.append(new | {"number": len(workspace.versions)})
        return self._version(workspace, len(workspace.versions) - 1)

    def _version(self, workspace: Workspace, number: int) -> Reply:
        link = f"https://cloud.test/files/{workspace.name}/{number}"
        attributes = {
            "serial": workspace.versions[number]["serial"],
            "hosted-state-download-url": link,
            "hosted-state-upload-url": link,
            "hosted-json-state-upload-url": f"{link}?json",
        }
        return reply({"data": resource("state-versions", f"{workspace.name}.{number}", attributes)})

    def _transfer(self, request: Request, version: dict[str, Any]) -> Reply:
        if request.method == "GET":
            return Reply(200, version["content"])
        if request.query != "json":
            if self.refuses_uploads or hashlib.md5(request.body).hexdigest() != version["md5"]:
                return Reply(422)
            version["content"] = request.body
        return Reply(200)
