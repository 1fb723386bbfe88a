"""The stub's objects, and the errors that AWS gives for one that is missing or exists already."""

from collections import defaultdict
from typing import Any

Json = dict[str, Any]

# For each kind of object, the error codes for one that is missing and for one that exists already.
ERRORS = {
    "parameter": ("ParameterNotFound", "ParameterAlreadyExists"),
    "log_group": ("ResourceNotFoundException", "ResourceAlreadyExistsException"),
    "metric_filter": ("ResourceNotFoundException", "ResourceAlreadyExistsException"),
    "secret": ("ResourceNotFoundException", "ResourceExistsException"),
    "repository": ("RepositoryNotFoundException", "RepositoryAlreadyExistsException"),
    "role": ("NoSuchEntity", "EntityAlreadyExists"),
}


class Refusal(Exception):
    """An error that the service answers with."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Store:
    """The objects, by kind and name."""

    def __init__(self) -> None:
        self.objects: defaultdict[str, dict[str, Json]] = defaultdict(dict)

    def get(self, kind: str, name: str) -> Json:
        if name not in self.objects[kind]:
            raise Refusal(ERRORS[kind][0], f"There is no {kind} {name}.")
        return self.objects[kind][name]

    def add(self, kind: str, name: str, value: Json) -> Json:
        if name in self.objects[kind]:
            raise Refusal(ERRORS[kind][1], f"The {kind} {name} exists already.")
        self.objects[kind][name] = value
        return value

    def remove(self, kind: str, name: str) -> None:
        self.get(kind, name)
        del self.objects[kind][name]

    def matching(self, kind: str, name: str) -> list[Json]:
        """What a listing gives for a filter. Only whole names match, which keeps it cheap."""
        return [self.objects[kind][name]] if name in self.objects[kind] else []
