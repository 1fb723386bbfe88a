"""Stands masks such as "<<string 3>>" in for random values, and compares observations with them."""

import re
from collections.abc import Iterator, Sequence

from conformance.normal_form import Json, canonical
from conformance.scenario import Failure

MASK = re.compile(r"<<(string|number) \d+>>")
MAX_DIFFERENCES = 8


def kind(value: Json) -> str:
    names = {str: "string", int: "number", float: "number"}
    return names.get(type(value), type(value).__name__)


def brief(value: Json) -> str:
    text = canonical(value)
    return text if len(text) <= 140 else f"{text[:137]}..."


def masked(runs: Sequence[Json], masks: dict[str, str], where: str = "") -> Json:
    """Merges the same value from several runs into one, with masks where they differ."""
    first = runs[0]
    if len({canonical(run) for run in runs}) == 1:
        return first
    if all(isinstance(run, dict) and run.keys() == first.keys() for run in runs):
        return {k: masked([run[k] for run in runs], masks, f"{where}/{k}") for k in sorted(first)}
    if all(isinstance(run, list) and len(run) == len(first) for run in runs):
        return [masked([run[i] for run in runs], masks, f"{where}/{i}") for i in range(len(first))]
    random = len({canonical(run) for run in runs}) == len(runs) and len(str(first)) >= 8
    if random and {kind(run) for run in runs} in ({"string"}, {"number"}):
        return masks.setdefault(canonical(runs), f"<<{kind(first)} {len(masks) + 1}>>")
    raise Failure(f"{where} is neither constant nor random: {' or '.join(map(brief, runs))}")


class Matcher:
    """Compares observations with expectations, remembering what each mask stood for."""

    def __init__(self) -> None:
        self.bound: dict[str, Json] = {}

    def require(self, expected: Json, actual: Json) -> None:
        found = list(self.differences(expected, actual, ""))
        if len(found) > MAX_DIFFERENCES:
            found[MAX_DIFFERENCES:] = [f"... and {len(found) - MAX_DIFFERENCES} more"]
        if found:
            raise Failure("\n".join(found))

    def differences(self, want: Json, got: Json, where: str) -> Iterator[str]:
        if isinstance(want, dict) and isinstance(got, dict):
            for key in sorted(want.keys() | got.keys()):
                inner = f"{where}/{key}".removeprefix("/")
                if key not in got:
                    yield f"{inner}: missing, expected {brief(want[key])}"
                elif key not in want:
                    yield f"{inner}: unexpected {brief(got[key])}"
                else:
                    yield from self.differences(want[key], got[key], inner)
        elif isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
            for index, (left, right) in enumerate(zip(want, got, strict=True)):
                yield from self.differences(left, right, f"{where}/{index}")
        elif isinstance(want, str) and (mask := MASK.fullmatch(want)) and mask[1] == kind(got):
            if want not in self.bound and got in self.bound.values():
                yield f"{where}: expected a new value, got {brief(got)} again"
            elif self.bound.setdefault(want, got) != got:
                yield f"{where}: expected {brief(self.bound[want])} as elsewhere, got {brief(got)}"
        elif kind(want) != kind(got) or want != got:
            yield f"{where}: expected {brief(want)}, got {brief(got)}"
