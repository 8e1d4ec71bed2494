"""How a function becomes a command.

    @commands.add()
    def solve(terminal: Terminal, problem: ScheduleOptions, output: Output = None, *, method=...):
        terminal.answer(problem.call(terminal, tightcut.solve), output)

Its parameters are the command's arguments and options, as Typer reads them, with these rules:

- The first is the `Terminal`, and `--json` is added to every command.
- One whose type is a dataclass stands for that class's fields, which several commands share.
- Those after the `*`, other than `output`, are keywords of the public function too.
  `Terminal.call` hands them on, so a flag cannot come to differ from its keyword.
"""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from inspect import Parameter
from typing import Annotated, Any

import typer

from tightcut.cli.fabric_options import FabricOptions
from tightcut.cli.terminal import Terminal, reporting_errors

Body = Callable[..., None]

_AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
# The shared options that the help lists before the command's own.
_LEADING = ("topology", "collective", "trace", "nodes", "gpus_per_node")


class Commands:
    """The commands of one module. With a `group_help` they stand under the module's name."""

    def __init__(self, group_help: str | None = None) -> None:
        self.group_help = group_help
        self.bodies: dict[str, tuple[Body, dict[str, object]]] = {}

    def add(self, **failure_keys: object) -> Callable[[Body], Body]:
        """`failure_keys` stand beside "error" in the JSON of a failure."""

        def register(body: Body) -> Body:
            self.bodies[body.__name__] = body, failure_keys
            return body

        return register

    def as_typer(self, only: str | None = None) -> typer.Typer:
        group = typer.Typer(help=self.group_help, no_args_is_help=bool(self.group_help))
        for name, (body, failure_keys) in self.bodies.items():
            if only in (None, name):  # Unlike the first line of a help, a short help is not cut.
                declare = group.command(name, help=body.__doc__, short_help=body.__doc__)
                declare(_callback(body, failure_keys))
        return group


def _callback(body: Body, failure_keys: dict[str, object]) -> Body:
    _, *own = inspect.signature(body).parameters.values()
    bundle = own.pop(0) if is_dataclass(own[0].annotation) else None
    shared = dict(inspect.signature(bundle.annotation).parameters) if bundle else {}
    handed_on = [p.name for p in own if p.kind is p.KEYWORD_ONLY and p.name != "output"]

    def run(as_json: bool, **values: Any) -> None:
        if bundle:
            values[bundle.name] = bundle.annotation(**{name: values.pop(name) for name in shared})
        with reporting_errors(as_json, failure_keys):
            body(Terminal(as_json, {name: values[name] for name in handed_on}), **values)

    leading = [shared[name] for name in _LEADING if name in shared]
    others = [parameter for parameter in shared.values() if parameter not in leading]
    others.sort(key=lambda parameter: hasattr(FabricOptions, parameter.name))  # These come last.
    json = Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=_AsJson)
    listed = [p.replace(kind=p.KEYWORD_ONLY) for p in (*leading, *own, json, *others)]
    run.__signature__ = inspect.Signature(listed)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in listed}
    return run
