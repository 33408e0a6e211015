"""An in-place sort for kernels. Numba's own allocates on each call and is slow to compile."""

from comove.arrays import Indices
from comove.kernel import kernel

_GAPS = (510_774, 90_927, 18_298, 4_021, 1_750, 701, 301, 132, 57, 23, 10, 4, 1)


@kernel
def sort_first(items: Indices, count: int) -> None:
    """Shell sort: the lists here are mostly short, or nearly all one value."""
    for gap in _GAPS:
        for i in range(gap, count):
            item, at = items[i], i
            while at >= gap and items[at - gap] > item:
                items[at] = items[at - gap]
                at -= gap
            items[at] = item
