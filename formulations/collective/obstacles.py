"""What keeps a model or a method from a problem. Each gives the reason, or None."""

from tightcut.instances.collective.problem import Problem


def has_trees(problem: Problem) -> bool:
    return any(operation.collective.phases for operation in problem.operations)


def needs_one_tree_collective(problem: Problem) -> str | None:
    is_one = len(problem.operations) == 1 and has_trees(problem)
    return None if is_one else "it handles one collective that is made of trees"


def needs_trees(problem: Problem) -> str | None:
    return None if has_trees(problem) else "an all-to-all has no trees to find cuts for"


def needs_no_limits(problem: Problem) -> str | None:
    if problem.native_routes:
        return "it cannot keep to native routes"
    return "it knows nothing of height or peers" if problem.has_limits else None


def needs_relays(problem: Problem) -> str | None:
    return "it lets every rank relay" if problem.bars_relays else None


def needs_any_trees(problem: Problem) -> str | None:
    return "a linear program cannot count trees" if problem.trees_per_root else None
