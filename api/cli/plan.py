"""The command that plans a training job."""

import shlex
from dataclasses import fields
from typing import Annotated, Any

from typer import Exit, Option

import tightcut
from tightcut.cli.commands import Commands
from tightcut.cli.fabric_options import FabricOptions
from tightcut.cli.options import Output, TimeLimit, flag
from tightcut.cli.terminal import EXIT_NO_ANSWER, Terminal, check_outputs
from tightcut.instances.errors import InputError, located, quoted, suggestion

commands = Commands()


@commands.add(status="unknown")
def plan(
    terminal: Terminal,
    fabric: FabricOptions,
    tp: Annotated[int | None, flag("N", "The tensor-parallel degree.")] = None,
    dp: Annotated[int | None, flag("N", "The data-parallel degree; by default the rest.")] = None,
    pp: Annotated[int | None, flag("N", "The stages of the pipeline.")] = None,
    ep: Annotated[int | None, flag("N", "The expert-parallel degree, which divides DP.")] = None,
    order: Annotated[
        str | None, flag("AXES", "The axes, innermost first; tp-ep-dp-pp by default.")
    ] = None,
    sharding: Annotated[str | None, flag("S", "ddp (default), zero1, zero2 or fsdp.")] = None,
    search: Annotated[
        bool, Option("--search", help="Rank every choice of the above that is not given.")
    ] = False,
    top: Annotated[int | None, flag("N", "With --search, show the best N (default 5).")] = None,
    versus: Annotated[
        list[str] | None, flag("'TOPOLOGY ...'", "With --search, another fabric and its options.")
    ] = None,
    spare: Annotated[
        list[str] | None, flag("NAMES", "Keep these GPUs or hosts idle, for `repair` to take.")
    ] = None,
    *,
    model: Annotated[
        str | None, flag("MODEL", "A Hugging Face config.json, a shape in JSON, or gpt-3.")
    ] = None,
    global_batch: Annotated[int | None, flag("N", "Samples in a step, over all replicas.")] = None,
    microbatch_size: Annotated[
        int | None, flag("N", "Samples in a microbatch (default 1).")
    ] = None,
    sequence: Annotated[int | None, flag("N", "Tokens in a sample, for a config.json.")] = None,
    memory: Annotated[str | None, flag("GB", "The memory of one GPU (default 80).")] = None,
    together: Annotated[
        list[str] | None, flag("A+B", "Phases that run together, such as dp+pp.")
    ] = None,
    relay: Annotated[
        bool, Option("--relay", help="Let a group's data pass through GPUs outside it.")
    ] = False,
    native_routes: Annotated[bool, Option(help="Use only the routes that a runtime takes.")] = True,
    output: Output = None,
    time_limit: TimeLimit = None,
) -> None:
    """Solve and prove every phase of a training job, or search for its best strategy."""
    choices = {"tp": tp, "dp": dp, "pp": pp, "ep": ep, "order": order, "sharding": sharding}
    given = {name: value for name, value in (choices | {"top": top}).items() if value is not None}
    if not search:
        if versus or top is not None:
            raise InputError("--versus and --top apply to --search")
        check_outputs([output], [*fabric.inputs(), model])
        planned = terminal.call(tightcut.plan, fabric.load(terminal), spare=spare, **given)
        terminal.assume(planned.assumptions)
        terminal.work(lambda: planned.baseline_seconds)
        terminal.answer(planned, output)
        return
    if model is None:
        raise InputError("--search needs a --model, whose bytes and memory it compares")
    if output is not None:
        raise InputError("--search saves nothing; plan the strategy that you choose with -o")
    if spare:
        raise InputError("--spare applies to a plan; leave GPUs out of a search with --remove")
    fabrics = [fabric.load(terminal)]
    for text in versus or ():
        with located(f"--versus {quoted(text)}"):
            fabrics.append(_other_fabric(text).load(terminal))
    names = [fabric.topology, *(versus or ())]
    ranking = terminal.call(tightcut.search_plans, fabrics, names=names, **given)
    terminal.assume(ranking.assumptions)
    terminal.show(ranking)
    if not any(one.best for one in ranking.fabrics):
        raise Exit(EXIT_NO_ANSWER)


def _other_fabric(text: str) -> FabricOptions:
    """A topology and its options, written as on a command line."""
    try:
        topology, *words = shlex.split(text)
    except ValueError:
        raise InputError("write a topology and then its options, with quotes in pairs") from None
    known = {f"--{field.name.replace('_', '-')}": field for field in fields(FabricOptions)[1:]}
    options: dict[str, Any] = {}
    while words:
        word, equals, value = words.pop(0).partition("=")
        if word not in known:
            raise InputError(f"{quoted(word)} is no option of a fabric{suggestion(word, known)}")
        name = known[word].name
        if known[word].default is False and not equals:
            options[name] = True
        elif known[word].default is False or not (equals or words):
            raise InputError(f"{word} {'takes no' if equals else 'needs a'} value")
        elif "list[" in str(known[word].type):
            options.setdefault(name, []).append(value if equals else words.pop(0))
        else:
            options[name] = value if equals else words.pop(0)
    return FabricOptions(topology, **options)
