"use strict";

function download(address, name) {
  Object.assign(document.createElement("a"), { href: address, download: name }).click();
}

function asPng(image) {
  const canvas = document.createElement("canvas");
  canvas.width = 2 * image.naturalWidth;
  canvas.height = 2 * image.naturalHeight;
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/png");
}

/** Fill a menu with `labels`, and call `show` with the position chosen there or by the arrows. */
function chooser(menu, back, next, labels, show) {
  labels.forEach((label) => menu.add(new Option(label)));
  const step = (by) => {
    menu.selectedIndex = (menu.selectedIndex + by + labels.length) % labels.length;
    show(menu.selectedIndex);
  };
  menu.addEventListener("change", () => step(0));
  back.addEventListener("click", () => step(-1));
  next.addEventListener("click", () => step(1));
  // After Back, a browser may put the menu as it was without telling anyone.
  addEventListener("pageshow", () => step(0));
  step(0);
}

/** Say under a long table how many of its rows are still below the fold. */
for (const box of document.querySelectorAll(".rows")) {
  const rows = [...box.querySelectorAll("tbody tr")];
  const update = () => {
    const fold = box.getBoundingClientRect().bottom + 1;
    const below = rows.filter((row) => row.getBoundingClientRect().bottom > fold).length;
    const words = `Scroll for ${below} more of the ${rows.length} rows`;
    box.nextElementSibling.textContent = below ? words : "";
  };
  box.addEventListener("scroll", update);
  addEventListener("resize", update);
  update();
}

for (const button of document.querySelectorAll("[data-save]")) {
  button.addEventListener("click", () => {
    const part = button.closest("[data-name]");
    const { save, text } = button.dataset;
    const image = part.querySelector("img");
    let address = `data:text/plain;charset=utf-8,${encodeURIComponent(text)}`;
    if (image) address = save === "svg" ? image.src : asPng(image);
    download(address, `${part.dataset.name}.${save}`);
  });
}

for (const controls of document.querySelectorAll(".frame > .controls")) {
  const figures = [...controls.parentElement.querySelectorAll("figure")];
  const [back, menu, next] = controls.children;
  const labels = figures.map((figure, i) => `${i + 1} of ${figures.length}: ${figure.dataset.label}`);
  chooser(menu, back, next, labels, (chosen) => {
    figures.forEach((figure, i) => (figure.hidden = i !== chosen));
  });
}
