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
    bar.style.width = `${(160 * Math.abs(value)) / (full || 1)}px`;
    const figure = element("td", { className: "number" }, format(value));
    const label = element("td", { className: "text" }, String(name));
    return element("tr", {}, label, figure, element("td", {}, bar));
  });
  return rows.length ? [element("h2", {}, title), element("table", {}, ...lines)] : [];
}

let latest = 0;
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const turn = ++latest;
  const warnings = new Set();

  async function ask(route, text, options = {}) {
    const token = field("token").value;
    const response = await fetch(route, {
      method: "POST",
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      body: JSON.stringify({ texts: [text], ...options }),
    });
    const reply = await response.json();
    if (response.status === 401) {
      field("lock").hidden = false;
      throw new Error("This server asks for its token.");
    }
    if (!response.ok) throw new Error(reply.detail);
    reply.warnings?.forEach((message) => warnings.add(message));
    return Object.values(reply)[0][0];
  }

  // `view` is the job's own. Several boxes make one input.
  const texts = Array.from(form.querySelectorAll("textarea"), (box) => box.value);
  const parts = await view(ask, texts.length > 1 ? texts : texts[0]).catch((error) => [warning(error.message)]);
  if (turn === latest) field("result").replaceChildren(...parts, ...[...warnings].map(warning));
});

field("text").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    form.requestSubmit();
  }
});
