"""The FRED paper's figures (Rashidi et al., ISCA 2025, section 8). They are only ever shown."""

from typing import NamedTuple

# The speed-up of a training iteration over the mesh.
SPEEDUPS = {
    "resnet-152": {"fred-c": "1.41", "fred-d": "1.76"},
    "transformer-17b": {"fred-c": "1.75", "fred-d": "1.87"},
    "gpt-3": {"fred-c": "1.34", "fred-d": "1.34"},
    "transformer-1t": {"fred-c": "1.4", "fred-d": "1.4"},
}

# GB/s for each NPU, by strategy and phase, on the mesh and on Fred-A to Fred-D.
BANDWIDTHS = {
    ("20,1,1", "mp"): (1500, 1850, 1500, 3000, 3000),
    ("2,5,2", "mp"): (750, 3000, 3000, 3000, 3000),
    ("2,5,2", "dp"): (750, 375, 375, 3000, 3000),
    ("2,5,2", "pp"): (750, 3000, 3000, 3000, 3000),
}


class Sweep(NamedTuple):
    """Fred-D against the mesh over many strategies, with the `microbatches` for each PP."""

    microbatches: dict[int, int]
    communication: str
    training: str
    best: str


SWEEP_BATCH = 40  # Samples of a replica.
SWEEPS = {
    "transformer-17b": Sweep({1: 1, 2: 10, 4: 20, 5: 20, 10: 20, 20: 40}, "4.22", "1.63", "20,1,1"),
    "transformer-1t": Sweep({pp: pp for pp in (1, 2, 4, 5, 10, 20)}, "3.92", "1.44", "5,1,4"),
}
