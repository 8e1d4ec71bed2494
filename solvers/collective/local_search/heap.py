"""A binary heap in an array of records. The `value` of entry 0 is its size."""

from tightcut.solvers.collective.local_search.arrays import Records
from tightcut.solvers.kernel import subroutine


@subroutine
def push(heap: Records, key: float, value: int) -> None:
    slot = heap[0].value = heap[0].value + 1
    while slot > 1 and heap[slot // 2].key > key:
        heap[slot].key, heap[slot].value = heap[slot // 2].key, heap[slot // 2].value
        slot //= 2
    heap[slot].key, heap[slot].value = key, value


@subroutine
def pop(heap: Records) -> tuple[float, int]:
    """Take out the entry with the least key."""
    least, size, slot = (heap[1].key, heap[1].value), heap[0].value, 1
    last = heap[size]
    while 2 * slot < size:
        child = 2 * slot
        child += child + 1 < size and heap[child + 1].key < heap[child].key
        if heap[child].key >= last.key:
            break
        heap[slot].key, heap[slot].value = heap[child].key, heap[child].value
        slot = child
    heap[slot].key, heap[slot].value, heap[0].value = last.key, last.value, size - 1
    return least
