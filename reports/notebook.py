"""How an answer gets its picture in a notebook.

Pages are built on answers, so an answer cannot call them. The package plugs them in here.
"""

from collections.abc import Callable
from typing import Any

# Each gives HTML to show above an answer's summary.
illustrators: list[Callable[[Any], str]] = []
