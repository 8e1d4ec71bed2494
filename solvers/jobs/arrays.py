"""What the kernels of this family share: a binary heap, and a binary search."""

from tightcut.solvers.kernel import Amounts, Indices, helper


@helper
def push(keys: Amounts, items: Indices, size: int, key: float, item: int) -> int:
    """Add to a heap of `size` items with the least key first, and give the new size."""
    place = size
    while place and keys[(place - 1) // 2] > key:
        parent = (place - 1) // 2
        keys[place], items[place] = keys[parent], items[parent]
        place = parent
    keys[place], items[place] = key, item
    return size + 1


@helper
def drop_first(keys: Amounts, items: Indices, size: int) -> int:
    size -= 1
    place, child = 0, 1
    while child < size:
        if child + 1 < size and keys[child + 1] < keys[child]:
            child += 1
        if keys[child] >= keys[size]:
            break
        keys[place], items[place] = keys[child], items[child]
        place, child = child, 2 * child + 1
    keys[place], items[place] = keys[size], items[size]
    return size


@helper
def count_up_to(ordered: Amounts, limit: float) -> int:
    """How many of the values are at most `limit`."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] <= limit else (low, middle)
    return low
