"use strict";
// Zoom, swipe, point and highlight. Places are fractions of the frame, so they survive a resize.
const atlas = document.querySelector(".atlas");
const find = (selector) => atlas.querySelector(selector);
const every = (selector) => [...atlas.querySelectorAll(selector)];
const { keys, filled, spans, grades } = JSON.parse(atlas.dataset.view);
const panes = find(".panes"), picture = find(".map img"), veil = find("canvas");
const slider = find("[type=range]"), bar = find(".ruler .bar");
const keyed = find(".keyed") ?? picture, figures = every("figure"), rows = every(".legend tr[style]");
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
let zoom = 1, corner = [0, 0], spot = null, sides = [1, 0];
// A change opens alone, with no figure to its left. The slider then leads to its two dates.
const ALONE = -1;
if (figures.length > 2) sides = [ALONE, 0];

function draw() {
  corner = corner.map((place, axis) => {
    const spare = 1 - filled[axis] * zoom;
    return spare > 0 ? spare / 2 : clamp(place, spare, 0);
  });
  const values = { zoom, left: corner[0], top: corner[1], swipe: `${slider ? slider.value : 0}%` };
  for (const name in values) panes.style.setProperty(`--${name}`, values[name]);
  atlas.classList.toggle("zoomed", zoom > 1);
  if (bar) drawBar();
  if (slider) drawSides();
  drawSpot();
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
}

function moveBy(...steps) {
  corner = corner.map((place, axis) => place + steps[axis]);
  draw();
}

function placeOf(event) {
  const box = panes.getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
}

function drawSides() {
  if (sides[0] === ALONE && slider.value > 0) sides = [1, 2];
  figures.forEach((figure, number) => {
    figure.classList.toggle("left", number === sides[0]);
    figure.classList.toggle("right", number === sides[1]);
  });
  const [left, right] = sides.map((number) => figures[number]?.querySelector("figcaption").textContent ?? "");
  const names = every(".sides strong");
  names[0].textContent = slider.value > 0 ? left : "";
  names[1].textContent = slider.value < 100 ? right : "";
  slider.setAttribute("aria-valuetext", `${slider.value}% ${left}, the rest ${right}`);
  for (const button of every(".pairs button")) {
    button.setAttribute("aria-pressed", `${sidesOf(button)}` === `${sides}`);
  }
}

const sidesOf = (button) => [Number(button.dataset.left), Number(button.dataset.right)];
for (const button of every(".pairs button")) {
  button.onclick = () => {
    sides = sidesOf(button);
    slider.value = sides[0] === ALONE ? 0 : 50;
    draw();
  };
}
if (slider) slider.oninput = draw;

const probe = document.createElement("canvas").getContext("2d", { willReadFrequently: true });

function colourAt(image, [x, y]) {
  probe.drawImage(image, Math.floor(x * image.naturalWidth), Math.floor(y * image.naturalHeight), 1, 1, 0, 0, 1, 1);
  const channels = [...probe.getImageData(0, 0, 1, 1).data.slice(0, 3)];
  return `#${channels.map((level) => level.toString(16).padStart(2, "0")).join("")}`;
}

// The class at a place on the map, any grade of it, and the nearest mark of each kind within reach.
function wordsAt(place) {
  if (place.some((share) => share < 0 || share >= 1)) return [];
  const words = [rows[keys.indexOf(colourAt(keyed, place))]?.cells[1].textContent ?? "No data"];
  if (grades) words.push(grades[colourAt(figures.at(-1).querySelector("img"), place)]);
  for (const sheet of every(".marks").filter((sheet) => sheet.offsetParent)) {
    const { width, height } = sheet.getBoundingClientRect();
    let nearest = null, reach = 10;
    for (const mark of sheet.children) {
      const [x, y] = [mark.style.left, mark.style.top].map((share) => parseFloat(share) / 100);
      const distance = Math.hypot((x - place[0]) * width, (y - place[1]) * height);
      if (distance < reach) [nearest, reach] = [mark, distance];
    }
    words.push(nearest?.dataset.text);
  }
  return words.filter(Boolean);
}

// A mouse has a pointer of its own. A finger or the keyboard gets a ring.
function pointAt(place, ringed) {
  spot = place;
  find(".cross").hidden = !(place && ringed);
  drawSpot();
}

function drawSpot() {
  const readout = find(".readout");
  const onMap = spot?.map((place, axis) => (place - corner[axis]) / (filled[axis] * zoom));
  const text = onMap ? wordsAt(onMap).join("\n") : "";
  if (text !== readout.textContent) readout.textContent = text;
  if (!spot) return;
  panes.style.setProperty("--x", `${100 * spot[0]}%`);
  panes.style.setProperty("--y", `${100 * spot[1]}%`);
  readout.classList.toggle("below", spot[1] < 0.4);
}

// At the frame's edge the pointer pushes the map along.
function stepPointer(steps) {
  const wanted = (spot ?? [0.5, 0.5]).map((place, axis) => place + 0.025 * steps[axis]);
  pointAt(wanted.map((place) => clamp(place, 0.01, 0.99)), true);
  moveBy(...spot.map((place, axis) => place - wanted[axis]));
}

const factors = { "+": 2, "=": 2, "-": 0.5, 0: 0 };
const arrows = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
for (const button of every("[data-key]")) button.onclick = () => zoomBy(factors[button.dataset.key]);
find(".viewer").onkeydown = (event) => {
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  const steps = arrows[event.key];
  if (event.key in factors) zoomBy(factors[event.key], spot ?? undefined);
  else if (steps && event.shiftKey) moveBy(...steps.map((step) => -0.2 * step));
  else if (steps && event.target === panes) stepPointer(steps);
  else return;
  event.preventDefault();
};
panes.onfocus = () => {
  if (panes.matches(":focus-visible")) pointAt([0.5, 0.5], true);
};
panes.onblur = () => pointAt(null);

// A plain wheel scrolls the page. A pinch on a touchpad comes as a wheel with Ctrl.
panes.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  zoomBy(1.4 ** -clamp(event.deltaY / (event.deltaMode ? 3 : 100), -2, 2), placeOf(event));
}, { passive: false });
panes.ondblclick = (event) => zoomBy(2, placeOf(event));

const held = new Map();
let swiping = false;
panes.onpointerdown = (event) => {
  if (event.button) return;
  swiping = !held.size && Boolean(event.target.closest(".divider"));
  held.set(event.pointerId, placeOf(event));
  panes.setPointerCapture(event.pointerId);
  pointAt(swiping || held.size > 1 ? null : placeOf(event), event.pointerType !== "mouse");
};
panes.onpointermove = (event) => {
  const now = placeOf(event), last = held.get(event.pointerId);
  if (!last) return pointAt(event.target.closest(".divider") ? null : now, false);
  const other = [...held.values()].find((place) => place !== last);
  held.set(event.pointerId, now);
  if (swiping) {
    slider.value = 100 * now[0];
    draw();
  } else if (other) {
    const gap = ([x, y]) => Math.hypot((x - other[0]) * panes.clientWidth, (y - other[1]) * panes.clientHeight) || 1;
    zoomBy(gap(now) / gap(last), other);
  } else {
    spot &&= now;
    moveBy(...now.map((place, axis) => place - last[axis]));
  }
};
panes.onpointerup = (event) => {
  held.delete(event.pointerId);
};
panes.onpointercancel = (event) => {
  held.delete(event.pointerId);
  pointAt(null);
};
panes.onpointerleave = (event) => {
  if (event.pointerType === "mouse") pointAt(null);
};

// On a narrow screen the map stays on top, and would hide whatever has the focus beneath it.
atlas.addEventListener("focusin", ({ target }) => requestAnimationFrame(() => {
  const stage = find(".stage"), isBeneath = target.closest(".legend, .shows");
  const hidden = stage.getBoundingClientRect().bottom - target.getBoundingClientRect().top;
  if (isBeneath && getComputedStyle(stage).position === "sticky" && hidden > 0) scrollBy(0, -hidden - 12);
}));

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
  context.drawImage(keyed, 0, 0);
  const image = context.getImageData(0, 0, veil.width, veil.height), bytes = image.data;
  for (let at = 0; at < bytes.length; at += 4) {
    const clear = bytes[at] === red && bytes[at + 1] === green && bytes[at + 2] === blue;
    bytes[at] = bytes[at + 1] = bytes[at + 2] = shade;
    bytes[at + 3] = clear ? 0 : 200;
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
panes.setAttribute("aria-label", "Map. Plus and minus zoom. The arrows move the pointer, and with Shift the map.");
atlas.classList.add("live");
draw();
