"use strict";
const form = document.querySelector("form");
const field = (id) => document.getElementById(id);

// Strings become text nodes, so nothing from the user or the model is ever read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const headline = (text) => element("p", { id: "answer", className: "text" }, String(text));
const note = (text) => element("p", { className: "note text" }, text);
const warning = (text) => element("p", { className: "warning text", role: "alert" }, text);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const signed = (weight) => (weight < 0 ? "" : "+") + weight.toFixed(2);

function bars(title, rows, format, full = Math.max(...rows.map(([, value]) => Math.abs(value)))) {
  const lines = rows.map(([name, value]) => {
    const bar = element("span", { className: value < 0 ? "bar against" : "bar" });
    bar.style.width = `calc(min(160px, 20vw) * ${Math.abs(value) / (full || 1)})`;
    const figure = element("td", { className: "number" }, format(value));
    const label = element("td", { className: "text" }, String(name));
    return element("tr", {}, label, figure, element("td", {}, bar));
  });
  return rows.length ? [element("h2", {}, title), element("table", {}, ...lines)] : [];
}

async function post(route, body) {
  const token = field("token").value.trim();
  if (/[^ -~]/.test(token)) throw new Error("That token is wrong: it has a character that none can.");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(route, { method: "POST", headers, body }).catch(() => {
    throw new Error("The server cannot be reached. Check that it is running, and ask again.");
  });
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
  show(true);

  async function ask(route, text, options = {}) {
    const reply = await post(route, JSON.stringify({ texts: [text], ...options }));
    reply.warnings?.forEach((message) => warnings.add(message));
    return Object.values(reply)[0][0];
  }

  // `view` is the job's own. Several boxes make one input.
  const texts = Array.from(form.querySelectorAll("textarea"), (box) => box.value);
  const parts = await view(ask, texts.length > 1 ? texts : texts[0]).catch((error) => [warning(error.message)]);
  for (const part of parts) warnings.delete(part.textContent); // a view may have shown it
  if (turn === latest) show(false, ...[...warnings].map(warning), ...parts);
});

field("text").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    form.requestSubmit();
  }
});
