"use strict";
const form = document.querySelector("form");
const field = (id) => document.getElementById(id);
const routes = form.dataset.routes.split(" ");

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

function marked({ text, words }) {
  const letters = Array.from(text); // offsets count code points
  const top = Math.max(...words.map((word) => Math.abs(word.weight))) || 1;
  const line = element("p", { id: "marked", className: "text" });
  let at = 0;
  for (const { start, end, weight } of words) {
    const mark = element("mark", { title: signed(weight) }, letters.slice(start, end).join(""));
    const colour = weight < 0 ? "against" : "for";
    mark.style.background = `rgb(var(--${colour}) / ${(0.55 * Math.abs(weight)) / top})`;
    line.append(letters.slice(at, start).join(""), mark);
    at = end;
  }
  line.append(letters.slice(at).join(""));
  return line;
}

async function classified(ask, text) {
  const said = await ask("predict", text, { top_k: 8 });
  const parts = [headline(said.labels ? said.labels.join(", ") || "no label" : said.label)];
  if (!said.evidence) parts.push(warning("No word of this is known, so that is only a guess."));
  const chances = said.top.map((row) => [row.label, row.probability]);
  parts.push(...bars("Probabilities", chances, percent, 1));
  try {
    const why = await ask("explain", text);
    const distinct = new Map(why.words.map((word) => [word.text.toLowerCase(), word.weight]));
    const strongest = [...distinct].filter(([, weight]) => weight);
    strongest.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
    const [title, table] = bars(`Words for and against ${why.label}`, strongest.slice(0, 8), signed);
    return title ? [...parts, title, marked(why), table] : parts;
  } catch (error) {
    return [...parts, warning(error.message)];
  }
}

async function authored(ask, text) {
  const why = await ask("explain", text);
  const chances = Object.entries(why.probabilities).sort((a, b) => b[1] - a[1]);
  const features = why.features.map((row) => [row.feature, row.weight]);
  return [
    headline(why.label ?? "none of these"),
    note(why.verdict),
    ...bars("Probabilities", chances.slice(0, 8), percent, 1),
    ...bars("Features that decided it", features, signed),
  ];
}

async function placed(ask, text) {
  if (routes.includes("similar") && form.dataset.kind !== "pretrained") {
    const rows = (await ask("similar", text)).map((row) => [row.text ?? row.key, row.similarity]);
    return bars("Nearest, by cosine", rows, (cosine) => cosine.toFixed(3), 1);
  }
  const vector = await ask("encode", text);
  const values = (vector.values instanceof Array ? vector.values : vector).map((x) => x.toFixed(3));
  return [headline(`${values.length} values`), note(values.join(" "))];
}

const views = {
  classifier: classified,
  attribution: authored,
  verification: (ask, text) => authored(ask, [field("known").value, text]),
  "language model": async (ask, text) => [headline((await ask("predict", text)).completed)],
  translation: async (ask, text) => [headline((await ask("predict", text)).translation)],
  async tagging(ask, text) {
    const { words, tags } = await ask("predict", text);
    const tagged = words.map((word, i) => element("ruby", {}, word, element("rt", {}, tags[i])));
    return [element("p", { id: "answer" }, ...tagged.flatMap((word) => [word, " "]))];
  },
  async "question answering"(ask, text) {
    const why = await ask("explain", text);
    const facts = why.facts.map((fact, i) => [fact, why.influence[i]]);
    const sure = note(`Probability ${percent(why.probability)}`);
    return [headline(why.answer), sure, ...bars("Influence of each fact", facts, signed, 1)];
  },
};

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

  const view = views[form.dataset.job] ?? placed;
  const parts = await view(ask, field("text").value).catch((error) => [warning(error.message)]);
  if (turn === latest) field("result").replaceChildren(...parts, ...[...warnings].map(warning));
});

field("text").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    form.requestSubmit();
  }
});
