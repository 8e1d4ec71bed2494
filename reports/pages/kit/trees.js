
// Steps through the trees that trees.py describes. Names are only ever set as text.
(() => {
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("tree-data").textContent);
  const [onFabric, byDepth, slider] = ["tree-on-fabric", "tree-by-depth", "hop"].map(byId);
  const WIDTH = 1000;
  const isSwitch = new Set(data.switches);
  let tree, height, marks; // `marks` pairs each shape with the hop at which it lights up.

  function add(parent, tag, attributes, text) {
    const shape = document.createElementNS(parent.namespaceURI, tag);
    for (const [key, value] of Object.entries(attributes)) shape.setAttribute(key, value);
    if (text !== undefined) shape.textContent = text;
    return parent.appendChild(shape);
  }

  function addNode(parent, node, [x, y], r) {
    const shape = isSwitch.has(node)
      ? add(parent, "rect", { class: "node", x: x - r, y: y - r, width: 2 * r, height: 2 * r, rx: 2 })
      : add(parent, "circle", { class: "node", cx: x, cy: y, r });
    add(shape, "title", {}, data.names[node]);
    return shape;
  }

  function cable(a, b) {
    const bend = data.bends[`${Math.min(a, b)},${Math.max(a, b)}`];
    return `M${data.places[a]}${bend ? `Q${bend} ` : "L"}${data.places[b]}`;
  }

  // A reduction runs from the leaves to the root, so the deepest hops come first.
  const hopOf = (depth) => (tree.inward ? height + 1 - depth : depth);

  function markNode(shape, stop, depths) {
    shape.classList.toggle("root", stop === 0);
    marks.push([shape, tree.inward ? height - depths[stop] : depths[stop]]);
  }

  function drawOnFabric(depths) {
    onFabric.replaceChildren();
    onFabric.setAttribute("viewBox", `0 0 ${WIDTH} ${data.height}`);
    onFabric.style.setProperty("--line", Math.min(2.5, data.radius / 2.5));
    add(onFabric, "path", { class: "fabric", d: data.cables.map(([a, b]) => cable(a, b)).join("") });
    const routed = tree.paths.map((path, i) => [data.paths[path], hopOf(depths[i + 1])]);
    for (const [path, hop] of routed.sort((a, b) => a[1] - b[1])) {
      const d = path.slice(1).map((node, i) => cable(path[i], node)).join("");
      marks.push([add(onFabric, "path", { class: "hop route", d }), hop]);
    }
    const shapes = data.places.map((at, node) => at && addNode(onFabric, node, at, data.radius));
    // Several of an all-to-all's routes may pass one node. It lights up with the earliest.
    const earliest = new Map();
    tree.nodes.forEach((node, stop) => {
      if (!earliest.has(node) || depths[stop] < depths[earliest.get(node)]) earliest.set(node, stop);
    });
    for (const [node, stop] of earliest) if (shapes[node]) markNode(shapes[node], stop, depths);
    data.places.forEach((at, node) => {
      if (!at || !data.labelled) return;
      const isOnTop = isSwitch.has(node) && at[1] < data.height / 2;
      const y = at[1] + (isOnTop ? -data.radius - 6 : data.radius + 14);
      const place = { x: at[0], y, "text-anchor": "middle" };
      add(onFabric, "text", place, data.names[node]);
    });
  }

  function drawByDepth(depths) {
    // Each leaf has a row, and a parent stands midway between its first and last leaf.
    const leaves = depths.map(() => 0);
    for (let stop = depths.length - 1; stop >= 0; stop--) {
      leaves[stop] ||= 1;
      if (stop) leaves[tree.parents[stop - 1]] += leaves[stop];
    }
    const tops = [0], taken = depths.map(() => 0);
    tree.parents.forEach((parent, i) => {
      tops.push(tops[parent] + taken[parent]);
      taken[parent] += leaves[i + 1];
    });
    const row = Math.min(24, (leaves[0] > 40 ? 300 : 520) / leaves[0]), column = (WIDTH - (tree.keeps ? 200 : 130)) / height;
    const at = (stop) => [45 + column * depths[stop], 44 + row * (tops[stop] + leaves[stop] / 2)];
    const radius = Math.max(1.2, Math.min(5.5, row / 2.6, column / 2.6));
    byDepth.replaceChildren();
    byDepth.setAttribute("viewBox", `0 0 ${WIDTH} ${54 + row * leaves[0]}`);
    byDepth.style.setProperty("--line", Math.max(0.6, radius / 3));
    tree.parents.forEach((parent, i) => {
      const [[x, y], [u, v]] = [at(parent), at(i + 1)];
      const d = `M${x},${y}C${(x + u) / 2},${y} ${(x + u) / 2},${v} ${u},${v}`;
      const send = add(byDepth, "path", { class: "hop", d });
      if (tree.carries) add(send, "title", {}, `carries ${tree.carries[i + 1]} of the message`);
      marks.push([send, hopOf(depths[i + 1])]);
    });
    for (let depth = 1; depth <= height && column > 80; depth++) {
      const place = { x: 45 + column * (depth - 0.5), y: 20, "text-anchor": "middle" };
      const count = depths.filter((own) => own === depth).length;
      add(byDepth, "text", place, `hop ${hopOf(depth)}: ${count} send${count === 1 ? "" : "s"}`);
    }
    tree.nodes.forEach((node, stop) => {
      const [x, y] = at(stop);
      markNode(addNode(byDepth, node, [x, y], stop ? radius : 5.5), stop, depths);
      if (stop && (row < 13 || column < 48)) return;
      const above = { x, y: y - 10, "text-anchor": "middle" };
      const place = taken[stop] ? above : { x: x + 10, y: y + 4 }, kept = tree.keeps?.[stop];
      if (kept) place.class = "destination";
      add(byDepth, "text", place, data.names[node] + (kept ? ` keeps ${kept}` : ""));
    });
  }

  function showHop() {
    const now = Number(slider.value);
    for (const [shape, hop] of marks) {
      shape.classList.toggle("done", hop < now || hop === 0);
      shape.classList.toggle("now", hop === now && hop > 0);
    }
    const sent = byDepth.querySelectorAll(".hop.done, .hop.now").length;
    byId("tree-state").textContent = `${now} of ${height}: ${sent} of ${tree.parents.length} sends made`;
  }

  function showTree(position) {
    tree = data.trees[position];
    const depths = [0];
    for (const parent of tree.parents) depths.push(depths[parent] + 1);
    height = depths.reduce((a, b) => Math.max(a, b));
    marks = [];
    drawOnFabric(depths);
    drawByDepth(depths);
    slider.max = height;
    slider.value = height;
    showHop();
  }

  slider.addEventListener("input", showHop);
  const labels = data.trees.map((one) => one.label);
  chooser(byId("tree-choice"), byId("tree-back"), byId("tree-next"), labels, showTree);
})();
