"""A generated configuration. A reference names its target by identity, and so survives a rename."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

VARIABLES = ("x", "y")
OUTPUTS = ("a", "b")

# No repetition, `enabled`, `count`, or the keys of `for_each`.
Repetition = None | bool | int | tuple[str, ...]


class Reach(Enum):
    """Which instances of its target a reference reads."""

    ALL = auto()
    FIRST = auto()
    # The one with the reader's own key, which nigari narrows its dependency to.
    MATCHING = auto()


@dataclass(frozen=True)
class Reference:
    # A block's identity, or a variable's name.
    target: int | str
    reach: Reach
    # 0 or 1: a resource's id or output, or one of a module's two outputs.
    part: int


@dataclass
class Block:
    """A `terraform_data` resource or, if it has a body, a module call."""

    identity: int
    name: str
    repetition: Repetition = None
    # What feeds `input` and `triggers_replace`, or a module's two variables.
    arguments: tuple[list[Reference], list[Reference]] = field(default_factory=lambda: ([], []))
    # A constant in each argument, for edits to change.
    versions: list[int] = field(default_factory=lambda: [0, 0])
    depends_on: list[int] = field(default_factory=list)
    replace_triggered_by: list[int] = field(default_factory=list)
    create_before_destroy: bool = False
    ignores_input: bool = False
    body: Module | None = None

    @property
    def address(self) -> str:
        return f"module.{self.name}" if self.body else f"terraform_data.{self.name}"

    def keys(self) -> list[int] | list[str] | None:
        match self.repetition:
            case None | bool():
                return None
            case int(count):
                return list(range(count))
            case keys:
                return list(keys)

    def instances(self) -> list[str]:
        keys = self.keys()
        return [self.address] if keys is None else [f"{self.address}[{json.dumps(key)}]" for key in keys]


@dataclass
class Module:
    # A block sees only those before it, which keeps cycles out.
    blocks: list[Block]
    outputs: tuple[list[Reference], list[Reference]]
    # The `moved` and `removed` blocks of the latest edit.
    moves: list[tuple[str, str]] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)

    def walk(self) -> Iterator[Module]:
        yield self
        for block in self.blocks:
            if block.body:
                yield from block.body.walk()

    def narrows(self) -> bool:
        blocks = (block for module in self.walk() for block in module.blocks)
        return any(
            read.reach is Reach.MATCHING for block in blocks for side in block.arguments for read in side
        )


@dataclass
class Case:
    """One configuration after each edit. The last is applied, and then destroyed."""

    seed: int
    versions: list[Module]
    # Whether objects become tainted or deposed between the steps, as after a failed apply.
    damages_state: bool

    @property
    def name(self) -> str:
        return f"s{self.seed}"
