"use strict";
const byId = (id) => document.getElementById(id);
const { keys, places, near, notes } = JSON.parse(byId("data").textContent);
const canvas = byId("map");
const pen = canvas.getContext("2d");
const HINT = "Scroll to zoom, drag to move, click a point for its nearest neighbours.";
const view = { x: 0.5, y: 0.5, zoom: 1 }; // the place at the centre
let matches = [];
let chosen = -1;

const span = () => [(canvas.clientWidth * 0.88) * view.zoom, (canvas.clientHeight * 0.92) * view.zoom];

function pixel(i) {
  const [width, height] = span();
  return [
    canvas.clientWidth / 2 + (places[i][0] - view.x) * width,
    canvas.clientHeight / 2 + (places[i][1] - view.y) * height,
  ];
}

function draw() {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  const colour = (name) => `rgb(${style.getPropertyValue(name)})`;
  const marked = new Set([...(chosen < 0 ? [] : [chosen, ...near[chosen]]), ...matches]);
  const boxes = [];
  // Marked points claim room for their labels first, then the commonest.
  for (const i of new Set([...marked, ...keys.keys()])) {
    const [x, y] = pixel(i);
    if (x < -100 || x > width || y < -10 || y > height + 10) continue;
    const lit = marked.has(i);
    pen.fillStyle = colour(lit ? "--against" : "--for");
    pen.globalAlpha = lit ? 1 : 0.45;
    pen.beginPath();
    pen.arc(x, y, i === chosen ? 5 : lit ? 3.5 : 2, 0, 2 * Math.PI);
    pen.fill();
    pen.font = `${lit ? "bold 13" : "12"}px system-ui, sans-serif`;
    const label = (notes ? `${keys[i]}: ${notes[i]}` : keys[i]).slice(0, 32);
    const end = x + 8 + pen.measureText(label).width;
    if (boxes.some(([left, right, line]) => x < right && left < end && Math.abs(line - y) < 13)) continue;
    boxes.push([x, end, y]);
    pen.globalAlpha = lit || !marked.size ? 1 : 0.6;
    if (!lit) pen.fillStyle = style.color;
    pen.fillText(label, x + 6, y + 4);
  }
}

function choose(i, prefix = "") {
  chosen = i;
  const nearest = i < 0 ? [] : near[i].filter((other) => other !== i).map((other) => keys[other]);
  const note = notes && i >= 0 ? `\n${notes[i]}` : "";
  byId("detail").textContent =
    i < 0 ? prefix || HINT : `${prefix}${keys[i]} is nearest to: ${nearest.join(", ")}${note}`;
  draw();
}

// Keeps the point at (dx, dy) from the centre where it is.
function zoom(factor, dx = 0, dy = 0) {
  const before = span();
  view.zoom = Math.min(200, Math.max(0.5, view.zoom * factor));
  const after = span();
  view.x += dx / before[0] - dx / after[0];
  view.y += dy / before[1] - dy / after[1];
  draw();
}

byId("search").addEventListener("input", (event) => {
  const query = event.target.value.trim().toLowerCase();
  const holds = (i) => `${keys[i]} ${notes ? notes[i] : ""}`.toLowerCase().includes(query);
  matches = query ? [...keys.keys()].filter(holds) : [];
  const best = matches.find((i) => keys[i].toLowerCase() === query) ?? matches[0];
  if (best === undefined) return choose(-1, query ? "Nothing on the map matches." : "");
  [view.x, view.y] = places[best];
  view.zoom = Math.max(view.zoom, 3);
  choose(best, `${matches.length} found. `);
});

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const [dx, dy] = [event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2];
  zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), dx, dy);
}, { passive: false });

let drag = null;
canvas.addEventListener("pointerdown", (event) => {
  drag = { x: event.clientX, y: event.clientY, distance: 0 };
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (!drag) return;
  const [width, height] = span();
  const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
  view.x -= dx / width;
  view.y -= dy / height;
  drag = { x: event.clientX, y: event.clientY, distance: drag.distance + Math.hypot(dx, dy) };
  draw();
});
canvas.addEventListener("pointerup", (event) => {
  if (drag && drag.distance < 4) {
    const gaps = keys.map((_, i) => Math.hypot(pixel(i)[0] - event.offsetX, pixel(i)[1] - event.offsetY));
    const closest = gaps.reduce((best, gap, i) => (gap < gaps[best] ? i : best), 0);
    choose(gaps[closest] < 30 ? closest : -1);
  }
  drag = null;
});

byId("in").addEventListener("click", () => zoom(1.5));
byId("out").addEventListener("click", () => zoom(1 / 1.5));
byId("reset").addEventListener("click", () => {
  Object.assign(view, { x: 0.5, y: 0.5, zoom: 1 });
  byId("search").value = "";
  matches = [];
  choose(-1);
});
addEventListener("resize", draw);
choose(-1);
