"""A solver's name with options of its own, as in "highs:presolve=off,random_seed=3"."""

from contextlib import suppress

from tightcut.instances.errors import InputError, quoted

Options = dict[str, bool | int | float | str]


def solver_spelling(solver: str) -> str:
    """The name in lower case. The options keep theirs, since solvers tell the cases apart.

    >>> solver_spelling(" Gurobi:MIPFocus=1,LogFile=Run.log ")
    'gurobi:MIPFocus=1,LogFile=Run.log'
    """
    name, colon, listed = str(solver).strip().partition(":")
    return name.lower() + colon + listed


def parse_solver(solver: str) -> tuple[str, Options]:
    name, _, listed = (part.strip() for part in solver_spelling(solver).partition(":"))
    options = parse_options(listed, solver, "highs:presolve=off")
    return name, _spelt_for_highs(options) if name == "highs" and options else options


def parse_options(listed: str, whole_text: str, example: str) -> Options:
    """From "key=value,key=value". The other arguments are for the message."""
    options: Options = {}
    for setting in listed.split(",") if listed else ():
        key, _, value = (part.strip() for part in setting.partition("="))
        if not key or not value or key in options:
            raise InputError(f"{quoted(whole_text)}: give each option once, as in {example}")
        options[key] = _typed(value)
    return options


def _typed(text: str) -> bool | int | float | str:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _spelt_for_highs(options: Options) -> Options:
    """Each option as HiGHS takes it: as it was written, or else in lower case.

    All its names and keywords are in lower case, so only a file's name needs its own. Pyomo would
    pass over an option that HiGHS refuses.
    """
    import highspy

    highs, taken = highspy.Highs(), Options()
    highs.silent()
    for key, value in options.items():
        for spelling in (value, value.lower()) if isinstance(value, str) else (value,):
            if highs.setOptionValue(key.lower(), spelling) == highspy.HighsStatus.kOk:
                taken[key.lower()] = spelling
                break
        else:
            raise InputError(f"highs has no option {quoted(key)} that takes {quoted(value)}")
    return taken
