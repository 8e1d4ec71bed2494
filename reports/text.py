"""Numbers and names as they are shown to people."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

from tightcut.instances.exact import exact_text


def plain(name: object) -> str:
    """A user's text with its control characters escaped, so that a terminal only shows it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))


def decimal(number: Fraction | float) -> str:
    return f"{float(number):.2f}".rstrip("0").rstrip(".") if number >= 1 else f"{float(number):.3g}"


def rate(number: Fraction) -> str:
    """A rate in GB/s, with its exact value where the decimal is rounded and that is short."""
    is_worth_showing = Fraction(decimal(number)) != number and len(exact_text(number)) <= 24
    return f"{decimal(number)} GB/s" + (f" ({number})" if is_worth_showing else "")


def percent(part: Fraction | float) -> str:
    """Three digits, so that a small gap never reads as none."""
    return f"{float(100 * part):.3g}%"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def first_few(items: Sequence[object], most: int) -> list[str]:
    shown = [plain(item) for item in items[:most]]
    return shown + ([f"and {len(items) - most:,} more"] if len(items) > most else [])


def labelled(rows: Iterable[tuple[str, str]]) -> list[str]:
    """Lines with their labels in a column."""
    return [f"  {label:<12}{text}" for label, text in rows]


def table(titles: Sequence[str], rows: Iterable[Sequence[str]], *, labels: int = 1) -> list[str]:
    """The lines of a table. The first `labels` columns are set left, and the others right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for position, title in enumerate(titles):
        grid.add_column(Text(plain(title)), justify="left" if position < labels else "right")
    for row in rows:
        grid.add_row(*(Text(plain(cell)) for cell in row))
    console = Console(width=400, color_system=None)
    with console.capture() as captured:
        console.print(grid)
    return [line.rstrip() for line in captured.get().splitlines()]
