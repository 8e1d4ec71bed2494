"""A solver's name with options of its own, as in "highs:presolve=off,random_seed=3"."""

from contextlib import suppress

from tightcut.instances.errors import InputError, quoted

Options = dict[str, bool | int | float | str]


def parse_solver(solver: str) -> tuple[str, Options]:
    name, _, listed = (part.strip() for part in str(solver).lower().partition(":"))
    options: Options = {}
    for setting in listed.split(",") if listed else ():
        key, _, value = (part.strip() for part in setting.partition("="))
        if not key or not value or key in options:
            raise InputError(f"{quoted(solver)}: give each option once, as in highs:presolve=off")
        options[key] = _typed(value)
    if name == "highs" and options:
        _check_for_highs(options)
    return name, options


def _typed(text: str) -> bool | int | float | str:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text, text)


def _check_for_highs(options: Options) -> None:
    """Pyomo would pass over an option that HiGHS refuses."""
    import highspy

    highs = highspy.Highs()
    highs.silent()
    for key, value in options.items():
        if highs.setOptionValue(key, value) != highspy.HighsStatus.kOk:
            raise InputError(f"highs has no option {quoted(key)} that takes {quoted(value)}")
