"""Writes the expressions of a generated module: references, and the tests of guards."""

import json
from dataclasses import dataclass, field

from generator.model import OUTPUTS, SWITCH, Block, Cause, Guard, Kind, Reach, Reference

PLANNING, APPLYING = "planning", "applying now"
READ_SWITCH = f'file("${{path.root}}/{SWITCH}")'


@dataclass
class Scope:
    # The beginnings of the ids that the state has before this step.
    known_ids: str
    earlier: dict[int, Block] = field(default_factory=dict)

    def joined(self, version: int, references: list[Reference], reader: Block | None) -> str:
        parts = [part for reference in references if (part := self.reference(reference, reader))]
        constant = f'"v{"+" * version}"'
        return f'join(" ", flatten([{", ".join([constant, *parts])}]))' if parts else constant

    def reference(self, reference: Reference, reader: Block | None) -> str | None:
        if reference.target == SWITCH:
            return READ_SWITCH
        if isinstance(reference.target, str):
            return f'length("${{var.{reference.target}}}.")'
        target = self.earlier.get(reference.target)
        if target is None or target.kind is Kind.CHECK:
            return None

        def read(instance: str) -> str:
            # Lengths carry a change onwards without the strings growing at each step.
            match target.kind:
                case Kind.CALL:
                    return f"length({instance}.{OUTPUTS[reference.part]})"
                case Kind.DATA:
                    return f"length({instance}.outputs.given)"
                case Kind.LOCAL:
                    return f"length({instance})" if reference.part else instance
                case _:
                    return f"length({instance}.output)" if reference.part else f"{instance}.id"

        keys, own = target.keys(), reader.keys() if reader else None
        if target.repetition is None:
            return read(target.address)
        if keys is None:
            return f"[for o in {target.address}[*] : {read('o')}]"
        if reference.reach is Reach.FIRST and keys:
            return read(target.instances()[0])
        if reference.reach is Reach.MATCHING and own and all(key in keys for key in own):
            return read(f"{target.address}[{own_key(own[0])}]")
        return f"[for o in {target.address} : {read('o')}]"

    def passes(self, guard: Guard, subject: str, reader: Block | None = None) -> str:
        """A test that is true or unknown while planning. Each reads `subject`, as a validation must."""
        named = f'"${{path.root}}${{{subject}}}" != ""'
        test = {
            Cause.NEVER: named,
            Cause.CLOCK: f'{named} && timestamp() == ""',
            Cause.FILE: f'{named} && {READ_SWITCH} == "{PLANNING}"',
            Cause.NEW_ID: f'alltrue([for id in regexall("[0-9a-f]{{8}}-", {subject}) : '
            f'strcontains("{self.known_ids}${{path.root}}", id)])',
        }[guard.cause]
        keys = reader.keys() if reader and guard.only_last else None
        return f"({own_key(keys[-1])} != {json.dumps(keys[-1])} || {test})" if keys else f"({test})"

    def guarded(self, guard: Guard | None, value: str, reader: Block | None = None) -> str:
        """The value, or an error where the guard fails."""
        return f"[{value}][{self.passes(guard, value, reader)} ? 0 : 1]" if guard else value


def own_key(sample: int | str) -> str:
    return "count.index" if isinstance(sample, int) else "each.key"
