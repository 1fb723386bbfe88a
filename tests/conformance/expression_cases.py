"""Reads and writes files of expression cases, one JSON object a line, with exact numbers."""

import json
from decimal import Decimal
from pathlib import Path
from typing import Any

Case = dict[str, Any]
Batch = dict[str, Case]  # keyed by the name that a case has in the generated configuration

EXPRESSIONS = Path(__file__).with_name("expressions")
INPUTS = ("expr", "constraint")


def load(text: str) -> Any:
    return json.loads(text, parse_int=Decimal, parse_float=Decimal)


def dump(value: Any) -> str:
    """Canonical JSON: equal text means equal values, with no rounding and no `true == 1`."""
    match value:
        case Decimal():
            digits = f"{value:f}" if value else "0"
            return digits.rstrip("0").rstrip(".") if "." in digits else digits
        case list():
            return "[" + ", ".join(map(dump, value)) + "]"
        case dict():
            return dump_fields(dict(sorted(value.items())))
    return json.dumps(value)


def dump_fields(fields: Case) -> str:
    return "{" + ", ".join(f"{json.dumps(key)}: {dump(item)}" for key, item in fields.items()) + "}"


def read(path: Path) -> Batch:
    lines = path.read_text(encoding="utf-8").split("\n")
    return {f"line_{number}": load(line) for number, line in enumerate(lines, 1) if line}


def without(case: Case, *keys: str) -> Case:
    return {key: item for key, item in case.items() if key not in keys}
