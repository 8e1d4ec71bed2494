"""Small problems as a new user meets them: with nothing compiled, and then warm."""

import statistics
import tempfile
from pathlib import Path

from measure import Report, command, compile_kernels

EXAMPLE = Path(__file__).parent.parent / "examples" / "topo.txt"
# Of each kind of preset, the sizes up to 64 GPUs that take longest.
PRESETS = """dgx1 dgx2 dgx-a100:2 dgx-a100:8 dgx-h100:2 dgx-h100:8 dgx-b200:2 dgx-b200:8 mi250
mi250:2 mi250:3 mi250:4 mi300x:2 mi300x:3 mi300x:8 tpu-v3:8x8 tpu-v4:4x4x4 tpu-v5e:8x8
tpu-v5p:4x4x4 tpu-v6e:8x8 torus:64 torus:7x9 torus:8x8 mesh:4x4x4 hypercube:6 switch:64
fat-tree:64,radix=8 rail-optimised:8 rail-only:8 dragonfly:64,radix=8 fred-mesh fred-a fred-b
fred-c fred-d"""


def cold(*words: object) -> float:
    with tempfile.TemporaryDirectory() as empty:
        return command(*words, environment={"NUMBA_CACHE_DIR": empty}).seconds


def warm(*words: object) -> float:
    return statistics.median(command(*words).seconds for _ in range(5))


def main() -> None:
    report = Report()
    report.table("Command", "Kernels", "Seconds", "Target")

    def row(name: str, kernels: str, seconds: float, target: float) -> None:
        report.row(name, kernels, seconds, report.target(str(target), seconds <= target))

    row("`solve examples/topo.txt`", "none compiled", cold("solve", EXAMPLE), 2)
    times = sorted((cold("solve", preset), preset) for preset in PRESETS.split())
    row(f"The median of {len(times)} presets", "none compiled", times[len(times) // 2][0], 5)
    for seconds, preset in times[-5:]:
        row(f"`solve {preset}`", "none compiled", seconds, 5)
    compile_kernels()
    for preset in ("dgx2", "dgx-h100:2", "dgx-a100:2", "mi250"):
        row(f"`solve {preset}`", "cached", warm("solve", preset), 0.7)
    row("`--help`", "", warm("--help"), 0.3)
    report.finish()


if __name__ == "__main__":
    main()
