"use strict";
const form = document.querySelector("form");
const field = (id) => document.getElementById(id);

// Strings become text nodes, so nothing from the user or the model is ever read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A long name, such as card_payment_fee, wraps between its words.
const breakable = (name) => String(name).split(/(?<=[_/.|])(?=\w)/).flatMap((part, i) => (i ? [element("wbr"), part] : [part]));
const headline = (text) => element("p", { id: "answer", className: "text" }, ...breakable(text));
const noFirmAnswer = () => element("p", { className: "guess" }, "No firm answer");
// Only a firm answer is the headline.
const answer = (said, text) => (said.firm ? [headline(text)] : [noFirmAnswer(), warning(DOUBTS[said.doubt])]);
const note = (text) => element("p", { className: "note text" }, text);
const warning = (text) => element("p", { className: "warning text", role: "alert" }, text);
const percent = (share) => `${(100 * share).toFixed(1)}%`;

// With enough decimals for three figures of the largest weight.
function signed(weight, largest = 1) {
  const decimals = 2 - Math.floor(Math.log10(largest || 1));
  return (weight < 0 ? "" : "+") + weight.toFixed(Math.min(Math.max(decimals, 0), 12));
}

// A text with each of some spans made into an element. Offsets count code points.
function withSpans(text, spans, make = (words) => element("mark", {}, words)) {
  const letters = Array.from(text);
  const line = element("p", { className: "text" });
  let at = 0;
  for (const span of spans) {
    line.append(letters.slice(at, span.start).join(""), make(letters.slice(span.start, span.end).join(""), span));
    at = span.end;
  }
  line.append(letters.slice(at).join(""));
  return line;
}

function bars(title, rows, format, full = Math.max(...rows.map(([, value]) => Math.abs(value)))) {
  const lines = rows.map(([name, value]) => {
    const bar = element("span", { className: value < 0 ? "bar against" : "bar" });
    bar.style.width = `calc(min(160px, 16vw) * ${Math.abs(value) / (full || 1)})`;
    const figure = element("td", { className: "number" }, format(value, full));
    const label = element("td", { className: "text" }, ...breakable(name));
    return element("tr", {}, label, figure, element("td", {}, bar));
  });
  return rows.length ? [element("h2", {}, title), element("table", { className: "bars" }, ...lines)] : [];
}

async function send(route, options) {
  // The server gives up after SECONDS, so a longer silence is the network's.
  return fetch(route, { ...options, signal: AbortSignal.timeout(1000 * (SECONDS + 15)) }).catch((error) => {
    if (error.name === "TimeoutError") throw new Error("The server did not answer in time. Ask again.");
    throw new Error("The server cannot be reached. Check that it is running, and ask again.");
  });
}

// A tab can outlive its server, and the next one on that port may have another kind of model.
async function checkPage() {
  const response = await send(".", { cache: "no-store" });
  const stamp = (await response.text()).match(/data-stamp="(\w+)"/)?.[1];
  if (stamp && stamp !== document.querySelector("main").dataset.stamp) {
    throw new Error("The server has another model now. Reload this page.");
  }
}

async function post(route, body) {
  const token = field("token").value.trim();
  if (/[^ -~]/.test(token)) throw new Error("That token is wrong: it has a character that none can.");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await send(route, { method: "POST", headers, body });
  if (response.status === 401) {
    field("lock").hidden = false;
    throw new Error(token ? "That token is wrong. Check it, and ask again." : "This server asks for its token.");
  }
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  if (typeof reply?.detail === "string") throw new Error(reply.detail);
  throw new Error(
    response.ok
      ? "The answer was cut off, or is not this server's. Ask again."
      : `Something between here and the server, such as a proxy, gave error ${response.status}. Ask again in a moment.`,
  );
}

// An answer belongs to one text. Any change takes it away, and makes one that is on its way stale.
let latest = 0;
function show(busy, ...parts) {
  field("status").textContent = busy ? "Working…" : "";
  field("result").ariaBusy = String(busy);
  field("result").replaceChildren(...parts);
}

for (const box of form.querySelectorAll("textarea")) {
  box.addEventListener("input", () => {
    latest++;
    show(false);
  });
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const turn = ++latest;
  const warnings = new Set();
  const boxes = Array.from(form.querySelectorAll("textarea"));
  const blank = boxes.find((box) => !box.value.trim());
  if (blank && !(TAKES_BLANKS && boxes.some((box) => box.value.trim()))) {
    blank.focus();
    return show(false, warning(`Fill in “${blank.labels[0].firstChild.textContent.trim()}” first.`));
  }
  show(true);

  async function ask(route, text, options = {}) {
    const reply = await post(route, JSON.stringify({ texts: [text], ...options }));
    reply.warnings?.forEach((message) => warnings.add(message));
    return Object.values(reply)[0][0];
  }

  // `view` is the job's own. Several boxes make one input.
  const texts = boxes.map((box) => box.value);
  const parts = await checkPage()
    .then(() => view(ask, texts.length > 1 ? texts : texts[0]))
    .catch((error) => [warning(error.message)]);
  for (const part of parts) warnings.delete(part.textContent); // a view may have shown it
  if (turn === latest) show(false, ...[...warnings].map(warning), ...parts);
});

field("text").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    form.requestSubmit();
  }
});
