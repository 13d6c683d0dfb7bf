"use strict";
const byId = (id) => document.getElementById(id);
const { keys, places, near, notes, regions, undrawn, total } = JSON.parse(byId("data").textContent);
const canvas = byId("map");
const pen = canvas.getContext("2d");
const HINT = "Scroll or pinch to zoom, drag to move, click a word for its nearest neighbours.";
const view = { x: 0.5, y: 0.5, zoom: 1 }; // the place at the centre
let matches = [];
let chosen = -1;
let labels = []; // as they were last drawn
let query = "";
const searched = keys.map((key, i) => `${key} ${notes ? notes[i] : ""}`.toLowerCase());

const span = () => [canvas.clientWidth * 0.88 * view.zoom, canvas.clientHeight * 0.92 * view.zoom];
const drawnNear = (i) => (i < 0 ? [] : near[i].map(([, row]) => row).filter((row) => row >= 0));

function project([x, y]) {
  const [width, height] = span();
  return [canvas.clientWidth / 2 + (x - view.x) * width, canvas.clientHeight / 2 + (y - view.y) * height];
}

const pixel = (i) => project(places[i]);

// The names of regions, as boxes that no other label may cover. Close up they would only be in the way.
function named(width) {
  pen.font = "bold 15px system-ui, sans-serif";
  const boxes = [];
  for (const [name, place] of view.zoom < 3 ? regions : []) {
    const [middle, y] = project(place);
    const size = pen.measureText(name).width;
    const x = Math.max(4, Math.min(middle - size / 2, width - size - 4));
    if (middle > 0 && middle < width && !covers(boxes, x, x + size, y, 18)) boxes.push({ name, x, end: x + size, y });
  }
  return boxes;
}

const covers = (boxes, x, end, y, line) => boxes.some((box) => x < box.end && box.x < end && Math.abs(box.y - y) < line);

function draw() {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  const colour = (name) => `rgb(${style.getPropertyValue(name)})`;
  const found = new Set([...(chosen < 0 ? [] : [chosen]), ...matches]);
  const neighbours = new Set(drawnNear(chosen));
  const names = found.size ? [] : named(width);
  labels = [];
  // Marked points claim room for their labels first, then the commonest.
  for (const i of new Set([...found, ...neighbours, ...keys.keys()])) {
    const [x, y] = pixel(i);
    if (x < -100 || x > width || y < -10 || y > height + 10) continue;
    const lit = found.has(i) || neighbours.has(i);
    pen.fillStyle = colour(found.has(i) ? "--against" : lit ? "--near" : "--for");
    pen.globalAlpha = lit ? 1 : 0.45;
    pen.beginPath();
    if (lit && !found.has(i)) pen.rect(x - 3.5, y - 3.5, 7, 7);
    else pen.arc(x, y, i === chosen ? 5 : lit ? 3.5 : 2, 0, 2 * Math.PI);
    pen.fill();
    pen.font = `${lit ? "bold 13" : "12"}px system-ui, sans-serif`;
    const label = (notes ? `${keys[i]}: ${notes[i].slice(0, 32)}` : keys[i]).slice(0, 32);
    const end = x + 8 + pen.measureText(label).width;
    if (covers(labels, x, end, y, 13) || covers(names, x, end, y, 17)) continue;
    if (notes && names.length) continue; // from afar, the regions say more than the documents' first words
    labels.push({ i, x, end, y });
    pen.globalAlpha = lit || !found.size ? 1 : 0.6;
    if (!lit) pen.fillStyle = style.color;
    pen.fillText(label, x + 6, y + 4);
  }
  Object.assign(pen, { font: "bold 15px system-ui, sans-serif", globalAlpha: 1, lineWidth: 4, lineJoin: "round" });
  Object.assign(pen, { fillStyle: style.color, strokeStyle: style.getPropertyValue("--paper") });
  for (const { name, x, y } of names) {
    pen.strokeText(name, x, y + 5);
    pen.fillText(name, x, y + 5);
  }
}

// The dot that is there; or else the word that is written there, or the nearest dot.
function at(x, y) {
  const gaps = keys.map((_, i) => Math.hypot(pixel(i)[0] - x, pixel(i)[1] - y));
  const closest = gaps.reduce((best, gap, i) => (gap < gaps[best] ? i : best), 0);
  const label = labels.find((box) => box.x + 4 <= x && x <= box.end && Math.abs(box.y - y) <= 6.5);
  if (label && gaps[closest] > 3) return label.i;
  return gaps[closest] < 30 ? closest : -1;
}

function excerpt(text) {
  const from = Math.max(0, text.toLowerCase().indexOf(query) - 80);
  return (from ? "…" : "") + text.slice(from, from + 300) + (from + 300 < text.length ? "…" : "");
}

function choose(i, prefix = "") {
  chosen = i;
  const nearest = i < 0 ? [] : near[i].map(([key, row]) => (row < 0 ? `${key} (not drawn)` : key));
  const note = notes && i >= 0 ? `\n${excerpt(notes[i])}` : "";
  byId("detail").textContent =
    i < 0 ? prefix || HINT : `${prefix}${keys[i]} is nearest to: ${nearest.join(", ")}${note}`;
  draw();
}

function frame(rows) {
  const ends = (axis) => rows.reduce(
    ([low, high], i) => [Math.min(low, places[i][axis]), Math.max(high, places[i][axis])], [1, 0]);
  const [[left, right], [top, bottom]] = [ends(0), ends(1)];
  const zoom = Math.min(12, 0.75 / Math.max(right - left, bottom - top));
  Object.assign(view, { x: (left + right) / 2, y: (top + bottom) / 2, zoom });
}

// Keeps the point at (x, y) of the canvas where it is.
function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const [dx, dy] = [x - canvas.clientWidth / 2, y - canvas.clientHeight / 2];
  const before = span();
  view.zoom = Math.min(200, Math.max(0.5, view.zoom * factor));
  const after = span();
  view.x += dx / before[0] - dx / after[0];
  view.y += dy / before[1] - dy / after[1];
  draw();
}

byId("search").addEventListener("input", (event) => {
  query = event.target.value.trim().toLowerCase();
  matches = query ? [...keys.keys()].filter((i) => searched[i].includes(query)) : [];
  const exact = matches.find((i) => keys[i].toLowerCase() === query);
  const hidden = query && exact === undefined ? undrawn.findIndex((key) => key.toLowerCase() === query) : -1;
  const rank = keys.length + hidden + 1;
  const aside = hidden < 0 ? "" : `${undrawn[hidden]} is in the model, but not drawn; -k ${rank} would draw it. `;
  const best = exact ?? matches[0];
  if (best === undefined) {
    const listed = keys.length + undrawn.length;
    const rest = listed < total ? ` Only the first ${listed.toLocaleString("en")} keys were searched.` : "";
    return choose(-1, aside.trim() || (query ? `Nothing on the map matches.${rest}` : ""));
  }
  frame([...matches, ...drawnNear(best)]);
  choose(best, `${aside}${matches.length} found. `);
});

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), event.offsetX, event.offsetY);
}, { passive: false });

// One pointer drags, and two pinch.
const pointers = new Map();
let travelled = 0;

function grip() {
  const [a, b = a] = pointers.values();
  return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, gap: Math.hypot(a.x - b.x, a.y - b.y) };
}

canvas.addEventListener("pointerdown", (event) => {
  travelled = pointers.size ? Infinity : 0;
  pointers.set(event.pointerId, { x: event.offsetX, y: event.offsetY });
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (!pointers.has(event.pointerId)) return;
  const before = grip();
  pointers.set(event.pointerId, { x: event.offsetX, y: event.offsetY });
  const [after, [width, height]] = [grip(), span()];
  view.x -= (after.x - before.x) / width;
  view.y -= (after.y - before.y) / height;
  travelled += Math.hypot(after.x - before.x, after.y - before.y);
  zoom(before.gap ? after.gap / before.gap : 1, after.x, after.y);
});
canvas.addEventListener("pointerup", (event) => {
  if (pointers.delete(event.pointerId) && travelled < 6) choose(at(event.offsetX, event.offsetY));
});
canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));

byId("in").addEventListener("click", () => zoom(1.5));
byId("out").addEventListener("click", () => zoom(1 / 1.5));
byId("reset").addEventListener("click", () => {
  Object.assign(view, { x: 0.5, y: 0.5, zoom: 1 });
  byId("search").value = query = "";
  matches = [];
  choose(-1);
});
addEventListener("resize", draw);
choose(-1);
