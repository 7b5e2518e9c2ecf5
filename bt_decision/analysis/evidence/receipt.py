"""A receipt: one run's record, with proofs that it is part of an anchored store."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from typing import Literal, Self

import msgspec
from msgspec import Struct

from bt_decision.analysis.evidence import merkle
from bt_decision.analysis.evidence.audit import Audit
from bt_decision.analysis.evidence.chain import Altered, checked, programs
from bt_decision.analysis.evidence.contents import Contents
from bt_decision.analysis.evidence.merkle import Anchor
from bt_decision.analysis.evidence.replay import replay
from bt_decision.analysis.evidence.report import Finding, Verification
from bt_decision.analysis.evidence.tree import StepTree
from bt_decision.core.record import Step, read_head
from bt_decision.core.times import to_iso
from bt_decision.errors import Conflict, InvalidInput
from bt_decision.files import refuse_to_replace
from bt_decision.journal import Journal

LARGEST_BYTES = 2**30


class ProvenStep(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The head and the payload are their stored bytes, as text. The rest is hexadecimal."""

    position: int
    head: str
    salt: str | None = None
    payload: str | None = None
    digest: str | None = None
    hash: str
    proof: list[str]

    def stored(self, run_id: str, seq: int) -> Step:
        return Step(
            run_id,
            seq,
            self.head.encode(),
            None if self.salt is None else bytes.fromhex(self.salt),
            None if self.payload is None else self.payload.encode(),
            bytes.fromhex(self.hash),
            None if self.digest is None else bytes.fromhex(self.digest),
        )


class Receipt(Struct, forbid_unknown_fields=True):
    """It is checked and replayed with no store and no user code. It holds the case's data."""

    format: Literal["btd1 receipt"]
    run_id: str
    anchor: str
    specs: dict[str, str]
    snapshots: dict[str, str]
    steps: list[ProvenStep]

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            if os.path.getsize(path) > LARGEST_BYTES:
                raise InvalidInput(f"{path} is larger than the {LARGEST_BYTES >> 30} GiB allowed.")
            with open(path, "rb") as file:
                return cls.from_json(file.read(LARGEST_BYTES), str(path))
        except OSError as error:
            raise InvalidInput(f"{path}: {error.strerror}.") from None

    @classmethod
    def from_json(cls, text: str | bytes, name: str = "This") -> Self:
        try:
            return msgspec.convert(json.loads(text, object_pairs_hook=_unrepeated), cls)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"{name} is not a receipt: {error}.") from None

    def to_json(self) -> str:
        return json.dumps(msgspec.to_builtins(self), indent=1)

    def save(self, path: str | PathLike[str]) -> None:
        """A new file is readable by its owner alone. It replaces only a receipt of its own run."""
        text = self.to_json()
        opening = text.partition('\n "anchor":')[0]
        refuse_to_replace(path, unless=re.escape(opening))
        try:
            with open(path, "w", encoding="ascii", opener=_private) as file:
                print(text, file=file)
        except OSError as error:
            raise InvalidInput(f"{path} cannot be written: {error.strerror}.") from None

    def verify(self, anchor: str | None = None) -> Verification:
        """Check its hashes and proofs, and replay it. `anchor` should come from someone trusted."""
        trusted = None if anchor is None else Anchor.parse(anchor)
        try:
            steps = [step.stored(self.run_id, seq) for seq, step in enumerate(self.steps)]
            audit = Audit.of(self.run_id, steps)
            finding = audit.finding or next(self._findings(steps, audit, trusted), None)
        except (ValueError, InvalidInput) as error:
            finding = Finding("receipt", f"the receipt is damaged: {str(error).rstrip('.')}")
        report = Verification(
            ok=finding is None,
            runs=1,
            steps=len(self.steps),
            erased=0,
            anchor=None if trusted is None else str(trusted),
            findings=(finding,) if finding else (),
            notes=(),
        )
        if finding:
            return report
        return replace(report, erased=int(audit.erased), notes=self._notes(audit, trusted))

    def _findings(
        self, steps: list[Step], audit: Audit, trusted: Anchor | None
    ) -> Iterator[Finding]:
        run_id, anchor, before = self.run_id, Anchor.parse(self.anchor), 0
        if not steps:
            yield Finding("receipt", "the receipt has no steps")
        for proven, step in zip(self.steps, steps, strict=True):
            proof, position = [bytes.fromhex(node) for node in proven.proof], proven.position
            if position <= before or not merkle.includes(anchor, position, step.hash, proof):
                problem = "its proof does not lead to the receipt's anchor"
                yield Finding("anchor", problem, run_id, step.seq, position)
            before = position
        if trusted not in (None, anchor):
            problem = f"the receipt was made for another anchor, {anchor}. Ask for one for yours"
            yield Finding("anchor", problem)

        specs = {version: spec.encode() for version, spec in self.specs.items()}
        snapshots = {name: content.encode() for name, content in self.snapshots.items()}
        versions = {read_head(step.head).version for step in steps}
        for kind, what, held, cited in (
            ("spec", "flow version", specs, versions),
            ("snapshot", "snapshot", snapshots, audit.snapshots),
        ):
            for name in sorted(held.keys() - cited):
                yield Finding(kind, f"the receipt holds {what} {name:.8}, which no step cites")
            try:
                for name in sorted(cited):
                    checked(held.get, what)(name)
            except Altered as altered:
                yield Finding(kind, altered.problem)
        replayed = replay(steps, programs(specs.get), checked(snapshots.get, "snapshot"))
        if not replayed.ok and not replayed.erased:
            yield Finding("replay", str(replayed.problem), run_id, replayed.steps)

    def _notes(self, audit: Audit, trusted: Anchor | None) -> tuple[str, ...]:
        head = audit.head
        flow = json.loads(self.specs[head.version])["name"]
        end = f"completed: {head.outcome}" if head.status == "completed" else head.status
        return (
            f'Run "{self.run_id}" of "{flow}" {head.version[:8]}, at {to_iso(head.at)}, is {end}.',
            "Its data was erased, so it was not replayed."
            if audit.erased
            else "It replays exactly.",
            "Its steps are part of the store that your anchor stands for."
            if trusted is not None
            else "Its origin was not checked: anyone can make a receipt that agrees with itself. "
            f"Get this anchor from a source that you trust: {self.anchor}",
            "A receipt cannot show that the run has no later steps.",
        )


def issue(journal: Journal, tree: StepTree, steps: list[Step], anchor: Anchor | None) -> Receipt:
    """The receipt for a run's steps, as of an earlier anchor or else of now."""
    run_id, size = steps[0].run_id, journal.last_position()
    if anchor is None:
        anchor = tree.anchor(size)
    elif anchor.size > size or tree.anchor(anchor.size) != anchor:
        raise Conflict(f"This store does not give the anchor {anchor}. Run `btd verify` with it.")
    if finding := Audit.of(run_id, steps).finding:
        raise Altered(f'run "{run_id}", step {finding.step}: {finding.problem}')
    query = "SELECT position FROM steps WHERE run_id = ? AND seq < ? AND position <= ? ORDER BY seq"
    positions = [row[0] for row in journal.read(query, (run_id, len(steps), anchor.size))]
    steps = steps[: len(positions)]
    audit = Audit.of(run_id, steps)
    if audit.finding or not steps:
        since = "was erased" if steps else "began"
        raise Conflict(f'Run "{run_id}" {since} after that anchor was taken. Use a later one.')

    contents = Contents(journal)
    versions = dict.fromkeys(read_head(step.head).version for step in steps)
    proofs = tree.proofs(positions, anchor.size)
    return Receipt(
        format="btd1 receipt",
        run_id=run_id,
        anchor=str(anchor),
        specs={version: contents.spec(version).decode() for version in versions},
        snapshots={name: contents.snapshot(name).decode() for name in sorted(audit.snapshots)},
        steps=[*map(_proven, steps, positions, proofs)],
    )


def _proven(step: Step, position: int, proof: list[bytes]) -> ProvenStep:
    return ProvenStep(
        position=position,
        head=step.head.decode(),
        salt=None if step.salt is None else step.salt.hex(),
        payload=None if step.payload is None else step.payload.decode(),
        digest=None if step.digest is None else step.digest.hex(),
        hash=step.hash.hex(),
        proof=[node.hex() for node in proof],
    )


def _unrepeated(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A reader might believe the first of two equal keys, while only the last was checked."""
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise ValueError("a key is repeated")
    return fields


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
