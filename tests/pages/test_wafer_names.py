"""The names of micro-switches in the figure of a switch, as Chromium lays them out."""

from itertools import combinations

import pytest
from pages.test_browser import browse  # noqa: F401

from tightcut import report, wafer

# The figure is an image, so its SVG is put into the page to be measured.
TEXTS = """const holder = page.createElement("div");
    const drawing = atob(one("img").src.split(",")[1]);
    holder.innerHTML = drawing.slice(drawing.indexOf("<svg"));
    page.body.append(holder);
    const frameOf = holder.querySelector("svg").getBoundingClientRect();
    return [frameOf.width, frameOf.height, [...holder.querySelectorAll("text")].map((text) => {
      const { left, right, top, bottom } = text.getBoundingClientRect();
      const [x, y] = [frameOf.left, frameOf.top];
      return [text.textContent, left - x, right - x, top - y, bottom - y];
    })];"""


@pytest.mark.slow
def test_each_micro_switch_has_its_name_and_no_two_overlap(browse):  # noqa: F811
    sizes = [(5, 2), (8, 3), (12, 3), (64, 3)]
    flows = [{"inputs": [0, 1], "outputs": [2, 4]}]
    results = [wafer.route({"ports": ports, "middles": m, "flows": flows}) for ports, m in sizes]
    found, complaints = browse([report(result).html() for result in results], TEXTS)
    assert not complaints
    for size, (width, height, texts) in zip(sizes, found, strict=True):
        names = {part["name"] for part in wafer.switch(*size).wiring()}
        shown = {name: box for name, *box in texts if name in names}
        assert shown.keys() >= (names if size[0] < 64 else {f"r{n}" for n in range(32)})
        assert all(
            0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height for x0, x1, y0, y1 in shown.values()
        )
        for a, b in combinations(shown.values(), 2):
            assert a[1] <= b[0] or b[1] <= a[0] or a[3] <= b[2] or b[3] <= a[2]
