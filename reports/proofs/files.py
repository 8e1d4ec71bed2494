"""The files of a result's proofs: gathered first, then written, and what the user is told."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from tightcut.instances.errors import option
from tightcut.instances.files import FilePath, check_writable, make_folder, write_whole
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.proofs.statement import Statement, UnwritableError
from tightcut.reports.proofs.vipr import as_vipr
from tightcut.reports.text import counted, labelled, plain
from tightcut.schedules.linear_program import LinearProgram
from tightcut.schedules.proof_tree import ProofTree
from tightcut.solvers.clock import Clock

# Each public checker, and the endings of the files that it takes.
_CHECKERS = {"viprchk": ("vipr",), "drat-trim": ("cnf", "drat"), "lrat-check": ("cnf", "lrat")}


class Proof(NamedTuple):
    """What the files at `paths` prove of `model`, and the `commands` that check it.

    `value` is the objective of the file's solution. Without a `bound`, the model is infeasible.
    """

    name: str
    model: str
    proves: str
    value: Fraction | None = None
    bound: Fraction | None = None
    paths: Sequence[str] = ()
    commands: Sequence[str] = ()


@dataclass(frozen=True)
class Proofs(Printable):
    """The `proofs` that were written. `left_out` says what the result proves beyond them."""

    proofs: Sequence[Proof]
    left_out: Sequence[str]

    @property
    def paths(self) -> list[str]:
        return [path for proof in self.proofs for path in proof.paths]

    @property
    def complete(self) -> bool:
        """Whether the files prove every bound and refutation that the result rests on."""
        return not self.left_out

    def summary(self) -> str:
        rows = []
        for proof in self.proofs:
            rows += [("model", proof.model), ("  proves", proof.proves)]
            rows += [("  check", plain(command)) for command in proof.commands]
        rows += [("left out", reason) for reason in self.left_out]
        title = f"wrote {counted(len(self.proofs), 'proof')}; the models themselves are trusted"
        return "\n".join([title, *labelled(rows)])

    def to_dict(self) -> dict[str, Any]:
        proofs = [proof._asdict() for proof in self.proofs]
        keys = {"complete": self.complete, "paths": self.paths, "left_out": self.left_out}
        return dict(as_json(keys | {"proofs": proofs}))


class Bundle:
    """The proofs of one result, as text. Nothing is written until all are made."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.left_out: list[str] = []
        self.why_none = ""  # What to say if the result turns out to hold no proof at all.
        self._made: list[tuple[Proof, Mapping[str, str]]] = []

    def add(self, proof: Proof, texts: Mapping[str, str]) -> None:
        """`texts` holds the contents of each file, by its ending."""
        self._made.append((proof, texts))

    def add_statement(self, name: str, statement: Statement) -> None:
        text, value, bound = as_vipr(statement)
        proves = "it has no solution"
        if bound is not None:
            side = "at most" if statement.maximise else "at least"
            proves = f"{statement.objective} is {side} {bound}"
            if value is not None:
                proves += ", and a solution " + ("attains it" if value == bound else f"has {value}")
        self.add(Proof(name, statement.model, proves, value, bound), {"vipr": text})

    def add_first(self, name: str, attempts: Iterable[tuple[str, Callable[[], Statement]]]) -> None:
        """Add the first statement that can be made, and note why those before it cannot."""
        for what, make in attempts:
            try:
                return self.add_statement(name, make())
            except UnwritableError as error:
                self.left_out.append(f"{what}: {error}")
        return None

    def refute(self, program: LinearProgram) -> ProofTree:
        """A proof tree for a program that the checker knows to be infeasible by other means."""
        from tightcut.solvers.backends.proof_search import prove

        attempt = prove(program, None, self.clock.budget())
        if not attempt.is_complete:
            raise UnwritableError(f"no proof tree for it was found ({option('time_limit')})")
        return attempt.proof

    def write(self, folder: FilePath) -> Proofs:
        if not self._made:
            reasons = "; ".join(self.left_out) or self.why_none
            raise UnwritableError(f"no proof can be written: {reasons}")
        make_folder(folder)
        proofs, contents = [], dict[str, str]()
        for proof, texts in self._made:
            paths = {ending: str(Path(folder, f"{proof.name}.{ending}")) for ending in texts}
            contents |= {paths[ending]: text for ending, text in texts.items()}
            commands = [
                shlex.join([checker, *(paths[ending] for ending in endings)])
                for checker, endings in _CHECKERS.items()
                if endings[-1] in paths
            ]
            proofs.append(proof._replace(paths=list(paths.values()), commands=commands))
        for path in contents:
            check_writable(path)
        for path, text in contents.items():
            write_whole(path, text.encode())
        return Proofs(proofs, self.left_out)
