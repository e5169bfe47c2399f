"use strict";
// Zoom, swipe and highlight. Places are fractions of the frame, so they survive a resize.
const atlas = document.querySelector(".atlas");
const find = (selector) => atlas.querySelector(selector);
const { keys, filled, spans } = JSON.parse(atlas.dataset.view);
const panes = find(".panes"), picture = find(".map img"), veil = find("canvas");
const slider = find("input"), bar = find(".ruler .bar");
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
let zoom = 1, corner = [0, 0];

function draw() {
  corner = corner.map((place, axis) => {
    const spare = 1 - filled[axis] * zoom;
    return spare > 0 ? spare / 2 : clamp(place, spare, 0);
  });
  const values = { zoom, left: corner[0], top: corner[1], swipe: `${slider ? slider.value : 0}%` };
  for (const name in values) panes.style.setProperty(`--${name}`, values[name]);
  atlas.classList.toggle("zoomed", zoom > 1);
  if (bar) drawBar();
}

// `spans` has the map's width in metres at the scale of each of a lattice of places.
function spanAtCentre() {
  const last = spans.length - 1;
  const [x, y] = corner.map((place, axis) => (last * (0.5 - place)) / (filled[axis] * zoom));
  const between = (at, value) => {
    const node = clamp(Math.floor(at), 0, last - 1);
    return value(node) + (at - node) * (value(node + 1) - value(node));
  };
  return between(y, (row) => between(x, (column) => spans[row][column] ?? NaN));
}

function drawBar() {
  const frameMetres = spanAtCentre() / (filled[0] * zoom), longest = 0.3 * frameMetres;
  const power = 10 ** Math.floor(Math.log10(longest));
  const metres = power * ([5, 2].find((n) => n * power <= longest) ?? 1);
  const [count, unit] = metres >= 1000 ? [metres / 1000, "km"] : [metres, "m"];
  bar.textContent = `${count.toLocaleString("en", { maximumSignificantDigits: 3 })} ${unit}`;
  bar.style.width = `${(100 * metres) / frameMetres}%`;
  bar.style.visibility = metres > 0 ? "" : "hidden";
}

function zoomBy(factor, about = [0.5, 0.5]) {
  const before = zoom, eightPixelsAcross = picture.naturalWidth / filled[0] / 8;
  zoom = clamp(zoom * factor, 1, Math.max(4, eightPixelsAcross));
  corner = corner.map((place, axis) => about[axis] + ((place - about[axis]) * zoom) / before);
  draw();
  return zoom !== before;
}

function moveBy(...steps) {
  corner = corner.map((place, axis) => place + steps[axis]);
  draw();
}

function placeOf(event) {
  const box = panes.getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
}

const actions = {
  "+": () => zoomBy(2),
  "=": () => zoomBy(2),
  "-": () => zoomBy(0.5),
  0: () => zoomBy(0),
  ArrowLeft: () => moveBy(0.2, 0),
  ArrowRight: () => moveBy(-0.2, 0),
  ArrowUp: () => moveBy(0, 0.2),
  ArrowDown: () => moveBy(0, -0.2),
};
for (const button of atlas.querySelectorAll("[data-key]")) {
  button.onclick = actions[button.dataset.key];
}
find(".viewer").onkeydown = (event) => {
  if (event.target === slider || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!(event.key in actions)) return;
  event.preventDefault();
  actions[event.key]();
};
panes.addEventListener("wheel", (event) => {
  const notches = clamp(event.deltaY / (event.deltaMode ? 3 : 100), -2, 2);
  // Once the whole map shows, the wheel scrolls the page again.
  if (zoomBy(1.4 ** -notches, placeOf(event)) || zoom > 1) event.preventDefault();
}, { passive: false });
panes.onpointerdown = (start) => {
  if (start.button || !start.isPrimary) return;
  let last = placeOf(start);
  const swiping = start.target.matches(".divider");
  panes.setPointerCapture(start.pointerId);
  panes.onpointermove = (event) => {
    if (!event.isPrimary) return;
    const now = placeOf(event);
    if (swiping) slider.value = 100 * now[0];
    moveBy(...now.map((place, axis) => (swiping ? 0 : place - last[axis])));
    last = now;
  };
};
panes.onlostpointercapture = (event) => {
  if (event.target === panes) panes.onpointermove = null;
};
if (slider) slider.oninput = draw;

const rows = [...atlas.querySelectorAll(".legend tr[style]")];
let chosen = -1;

// The veil is clear on the chosen class. It is dark round a pale class, and pale round a dark one.
function highlight(number) {
  chosen = number === chosen ? -1 : number;
  rows.forEach((row, n) => row.querySelector("button").setAttribute("aria-pressed", n === chosen));
  veil.hidden = chosen < 0;
  if (veil.hidden) return;
  const channels = (colour) => colour.match(/\w\w/g).map((digits) => parseInt(digits, 16));
  const [red, green, blue] = channels(keys[chosen]);
  const own = channels(rows[chosen].style.getPropertyValue("--swatch"));
  const shade = 0.3 * own[0] + 0.59 * own[1] + 0.11 * own[2] > 140 ? 20 : 232;
  [veil.width, veil.height] = [picture.naturalWidth, picture.naturalHeight];
  const context = veil.getContext("2d", { willReadFrequently: true });
  context.drawImage(find(".keyed") ?? picture, 0, 0);
  const image = context.getImageData(0, 0, veil.width, veil.height), bytes = image.data;
  for (let at = 0; at < bytes.length; at += 4) {
    const clear = bytes[at] === red && bytes[at + 1] === green && bytes[at + 2] === blue;
    bytes[at] = bytes[at + 1] = bytes[at + 2] = shade;
    bytes[at + 3] = clear ? 0 : 220;
  }
  context.putImageData(image, 0, 0);
}

rows.forEach((row, number) => {
  // The code becomes a button, for keyboards and screen readers.
  const button = document.createElement("button"), [code, name] = row.cells;
  button.append(...code.childNodes);
  button.setAttribute("aria-label", `Highlight ${name.textContent}`);
  button.setAttribute("aria-pressed", false);
  code.append(button);
  row.onclick = () => highlight(number);
});
document.onkeydown = (event) => {
  if (event.key === "Escape") highlight(-1);
};

panes.tabIndex = 0;
panes.setAttribute("role", "group");
panes.setAttribute("aria-label", "Map. Plus and minus zoom, and the arrow keys move.");
atlas.classList.add("live");
draw();
