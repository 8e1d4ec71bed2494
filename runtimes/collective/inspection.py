"""Reads a program in any of the runtimes' formats, and says what it does and who would load it."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial

from tightcut.instances.collective.hardware.hints import natural_order
from tightcut.instances.collective.problem import Collective, Phase
from tightcut.instances.collective.timing import MAX_BYTES
from tightcut.instances.errors import InputError, option, quoted, spelt
from tightcut.instances.exact import whole
from tightcut.instances.files import parse_json
from tightcut.instances.markup import Element, parse_xml
from tightcut.runtimes.collective.chunks import Shape
from tightcut.runtimes.collective.conditions import plan_conditions, xml_conditions
from tightcut.runtimes.collective.forestcoll import check_trees, read_trees
from tightcut.runtimes.collective.msccl import interpreter as msccl_interpreter
from tightcut.runtimes.collective.msccl.loaders import refusals
from tightcut.runtimes.collective.msccl.program import Algorithm, read_algorithm
from tightcut.runtimes.collective.mscclpp import interpreter as plan_interpreter
from tightcut.runtimes.collective.mscclpp.plan import Json, refusal, shape_of
from tightcut.runtimes.collective.symbolic import ProgramFault

MAX_PROGRAM_BYTES = 256 << 20  # The whole program is parsed into objects.

Program = Algorithm | Json  # MSCCL XML or an MSCCL++ plan, as data.


@dataclass
class Inspection:
    """What a program does. `traffic` is the part of the message that each rank sends to each other.

    `refusals` has, for each runtime of the format, why it would not run the file, or None.
    `labels` are the ranks' names in order, where the file has names. `switched` is like `traffic`
    for switch channels: by their ranks, one of them, and whether it goes up to the switch.
    `sizes` are the least and the greatest that it is used for. A tree file has no `program`.
    """

    format: str
    shape: Shape
    traffic: Mapping[tuple[int, int], Fraction] = field(default_factory=dict)
    refusals: Mapping[str, str | None] = field(default_factory=dict)
    root: int | None = None
    fault: ProgramFault | None = None
    labels: list[str] | None = None
    switched: Mapping[tuple[tuple[int, ...], int, bool], Fraction] = field(default_factory=dict)
    sizes: tuple[int, int | None] = 0, None
    blocks: int | None = None
    deadlocks_from: int | None = None
    conditions: list[str] = field(default_factory=list)
    program: Program | None = None

    def take_root(self, root: int | None) -> int | None:
        """Note the root that the user states, if the program can have it."""
        if root is not None:
            collective = self.shape.collective
            if not collective.is_rooted:
                raise InputError(
                    f"{option('root')} applies to broadcast and reduce, not to {collective}"
                )
            self.root = whole(root, "the root", 0, self.shape.ranks - 1)
        return self.root

    def attempt(self, check: Callable[[], int | None]) -> None:
        try:
            self.root = check()
        except ProgramFault as fault:
            self.fault = self.fault or fault


def inspect_program(
    text: str,
    collective: Collective | None = None,
    root: int | None = None,
    *,
    is_plain: bool = True,
) -> Inspection:
    """Read and interpret a program. A tree file needs its `collective`; a root is found."""
    if text.lstrip().startswith("{"):
        inspection = _plan(text, root)
    elif not text.lstrip().startswith("<"):
        raise InputError("not a program: expected MSCCL XML, an MSCCL++ plan or ForestColl's XML")
    elif (element := parse_xml(text)).tag == "Algo":
        inspection = _trees(element, collective or Collective.ALLGATHER, root)
    elif element.tag == "algo":
        inspection = _msccl(text, element, root, is_plain)
    else:
        raise InputError(
            f"not a program: the root element is {quoted(element.tag)}, not algo or Algo"
        )
    if collective not in (None, inspection.shape.collective):
        raise InputError(f"the file is for {inspection.shape.collective}, not for {collective}")
    return inspection


def inspect_algorithm(
    algorithm: Algorithm, root: int | None, refusing: Mapping[str, str | None]
) -> Inspection:
    shapes = msccl_interpreter.shapes_of(algorithm)
    sent = msccl_interpreter.traffic_of(algorithm).items()
    inspection = Inspection(
        "MSCCL XML",
        shapes[0],
        {pair: Fraction(chunks, shapes[0].chunks) for pair, chunks in sent},
        refusing,
        sizes=msccl_interpreter.size_range(algorithm),
        blocks=max(len(gpu.blocks) for gpu in algorithm.gpus),
        program=algorithm,
    )
    root = inspection.take_root(root)
    for shape in shapes:
        inspection.attempt(partial(msccl_interpreter.interpret, algorithm, shape, root))
    if inspection.fault and inspection.fault.kind == "deadlock":
        inspection.deadlocks_from = msccl_interpreter.deadlocks_from(algorithm, shapes[0])
    inspection.conditions = xml_conditions(algorithm, shapes[0], inspection.root)
    return inspection


def _msccl(text: str, element: Element, root: int | None, is_plain: bool) -> Inspection:
    algorithm = read_algorithm(element)
    shape = msccl_interpreter.shapes_of(algorithm)[0]
    refusing = refusals(text, element, algorithm, shape, is_plain=is_plain)
    return inspect_algorithm(algorithm, root, refusing)


def _plan(text: str, root: int | None) -> Inspection:
    plan = parse_json(text)
    if "gpus" not in plan:
        verify = spelt("tightcut verify", "tightcut.verify()")
        raise InputError(f'not a program: an MSCCL++ plan has "gpus"; `{verify}` checks solutions')
    if "inputChunks" in text:
        raise InputError(
            "the plan is in the format from before MSCCL++ 0.8, which is not interpreted"
        )
    try:
        shape = shape_of(plan)
        most = int(plan.get("max_message_size", MAX_BYTES))
        inspection = Inspection(
            "MSCCL++ plan",
            shape,
            refusals={"mscclpp": refusal(plan)},
            sizes=(int(plan.get("min_message_size", 0)), most if most < MAX_BYTES else None),
            blocks=max(len(gpu["threadblocks"]) for gpu in plan["gpus"]),
            conditions=plan_conditions(plan),
            program=plan,
        )
        interpreter = plan_interpreter.PlanInterpreter(plan)
        inspection.attempt(partial(interpreter.run, inspection.take_root(root)))
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"not a valid MSCCL++ plan: {quoted(error.args[0])} is missing") from None
    except (IndexError, TypeError, ValueError, AttributeError, OverflowError):
        raise InputError("not a valid MSCCL++ plan: an index or a value is wrong") from None
    slices = shape.chunks * interpreter.slices
    inspection.traffic = {pair: Fraction(n, slices) for pair, n in interpreter.traffic.items()}
    inspection.switched = {key: Fraction(n, slices) for key, n in interpreter.switched.items()}
    if inspection.fault and inspection.fault.kind == "deadlock":  # A plan has no FIFO to fill.
        inspection.deadlocks_from = inspection.sizes[0]
    return inspection


def _trees(element: Element, collective: Collective, root: int | None) -> Inspection:
    if collective.is_rooted or not collective.phases:
        raise InputError(
            f"ForestColl's trees serve allgather, reduce-scatter and allreduce, not {collective}"
        )
    file = read_trees(element)
    labels = sorted(file.labels, key=lambda label: (natural_order(label), label))
    rank_of = {label: rank for rank, label in enumerate(labels)}
    chunks = file.chunks_per_root * len(labels)
    traffic: dict[tuple[int, int], Fraction] = defaultdict(Fraction)
    for (sender, receiver), count in file.traffic.items():
        for phase in collective.phases:
            a, b = (receiver, sender) if phase is Phase.REDUCE else (sender, receiver)
            traffic[rank_of[a], rank_of[b]] += Fraction(count, chunks)
    inspection = Inspection(
        "ForestColl trees", Shape(collective, len(labels), chunks, False), traffic, labels=labels
    )
    inspection.take_root(root)
    inspection.attempt(partial(check_trees, file))
    return inspection
