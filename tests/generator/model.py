"""A generated configuration. A reference names its target by identity, and so survives a rename."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

VARIABLES = ("x", "y", "n")
OUTPUTS = ("a", "b")
# A file that changes between each plan and its apply.
SWITCH = "switch"
# Cases share a root module, so all that a case declares there begins with its name.
CASE_NAME = re.compile(r"\bs\d+(?=[_./])")

# No repetition, `enabled`, `count`, or the keys of `for_each`.
Repetition = None | bool | int | tuple[str, ...]


class Reach(Enum):
    """Which instances of its target a reference reads."""

    ALL = auto()
    FIRST = auto()
    # The one with the reader's own key, which nigari narrows its dependency to.
    MATCHING = auto()


class Kind(Enum):
    RESOURCE = "terraform_data"
    DATA = "data.terraform_remote_state"
    CALL = "module"
    LOCAL = "local"
    CHECK = "check"


class Site(Enum):
    """Where a guard stands."""

    EXPRESSION = auto()
    FOR_EACH = auto()
    PRECONDITION = auto()
    POSTCONDITION = auto()
    PROVISIONER = auto()
    DESTROY_PROVISIONER = auto()
    # A provisioner that reads the first instance of its own block.
    FOLLOWER = auto()
    VALIDATION = auto()
    CONVERSION = auto()


class Cause(Enum):
    """What makes a guard fail. None does so while planning."""

    NEVER = auto()
    CLOCK = auto()
    FILE = auto()
    # Its block reads the id of an object that this apply makes.
    NEW_ID = auto()


@dataclass(frozen=True)
class Guard:
    site: Site
    cause: Cause
    # Whether it spares all instances but the last.
    only_last: bool = False


@dataclass(frozen=True)
class Reference:
    # A block's identity, a variable's name, or SWITCH.
    target: int | str
    reach: Reach
    # 0 or 1: a resource's id or output, or one of a module's two outputs.
    part: int


@dataclass
class Block:
    identity: int
    name: str
    kind: Kind
    repetition: Repetition = None
    # What feeds `input` and `triggers_replace`, or a module's two variables. Other kinds use the first.
    arguments: tuple[list[Reference], list[Reference]] = field(default_factory=lambda: ([], []))
    # A constant in each argument, for edits to change.
    versions: list[int] = field(default_factory=lambda: [0, 0])
    depends_on: list[int] = field(default_factory=list)
    replace_triggered_by: list[int] = field(default_factory=list)
    create_before_destroy: bool = False
    ignores_input: bool = False
    guard: Guard | None = None
    # Whether an override file has its second argument.
    is_overridden: bool = False
    # The module that a call calls.
    body: Module | None = None

    @property
    def address(self) -> str:
        return f"{self.kind.value}.{self.name}"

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

    def guard_at(self, site: Site) -> Guard | None:
        return self.guard if self.guard and self.guard.site is site else None


@dataclass(frozen=True)
class Removal:
    address: str
    destroys: bool
    # What its provisioner exits with, if it has one.
    exit_code: int | None = None


@dataclass
class Module:
    # A block sees only those before it, which keeps cycles out.
    blocks: list[Block]
    outputs: tuple[list[Reference], list[Reference]]
    # On the second output.
    guard: Guard | None = None
    # The `moved` and `removed` blocks of the latest edit.
    moves: list[tuple[str, str]] = field(default_factory=list)
    removals: list[Removal] = field(default_factory=list)

    def walk(self) -> Iterator[Module]:
        yield self
        for block in self.blocks:
            if block.body:
                yield from block.body.walk()

    def all_blocks(self) -> Iterator[Block]:
        return (block for module in self.walk() for block in module.blocks)

    def reaches(self, reach: Reach) -> bool:
        sides = [side for block in self.all_blocks() for side in block.arguments]
        sides += [side for module in self.walk() for side in module.outputs]
        return any(read.reach is reach for side in sides for read in side)

    def may_narrow(self) -> bool:
        """Whether nigari's default order can be looser than OpenTofu's."""
        return self.reaches(Reach.MATCHING) or any(block.body and block.keys() for block in self.all_blocks())


class Finale(Enum):
    """The last step, which meets an edit that was never applied."""

    DESTROY = ("plan", "-destroy")
    DESTROY_UNREFRESHED = ("plan", "-destroy", "-refresh=false")
    REFRESH_ONLY = ("plan", "-refresh-only")
    REFRESH = ("refresh",)


@dataclass
class Case:
    """One configuration after each edit. All but the last are applied."""

    seed: int
    versions: list[Module]
    finale: Finale
    # Whether objects become tainted or deposed between the steps.
    damages_state: bool

    @property
    def name(self) -> str:
        return f"s{self.seed}"
