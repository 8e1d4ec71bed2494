"""The top-level help, which lists the commands by what the user wants to do."""

from typing import Any

from typer.core import TyperGroup

TASKS = {
    "Find a schedule": ("solve", "bound", "compare", "plan", "repair"),
    "Time it at a message size": ("simulate", "sweep", "pareto", "calibrate"),
    "Run it": ("run", "bench", "export", "tune"),
    "Check it": ("verify", "proof", "audit"),
    "Understand a cluster": ("topology", "explain", "failures", "upgrade", "efficiency", "rails"),
    "Other problems": ("wafer", "gnn", "jobs"),
    "Study and draw": ("study", "report"),
}


class GroupedByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for task, names in TASKS.items():
            listed = (self.commands[name] for name in names if name in self.commands)
            with formatter.section(task):
                formatter.write_dl(
                    [(f"{own.name:{width}}", own.short_help or own.help) for own in listed]
                )
