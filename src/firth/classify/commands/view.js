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

function reasons(why, title) {
  const named = ({ text, column }) => text.toLowerCase() + (column ? ` (${column})` : "");
  const distinct = new Map(why.words.map((word) => [named(word), word.weight]));
  const strongest = [...distinct].filter(([, weight]) => weight);
  strongest.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const [heading, table] = bars(title, strongest.slice(0, 8), signed);
  return heading ? [heading, marked(why), table] : [];
}

const figure = (number) => number.toLocaleString("en", { maximumSignificantDigits: 4 });

// Of a classifier, or of a regressor.
function verdict(said) {
  const abstains = (said.top ? said.label : said.value) === null;
  const parts = [];
  if (!said.evidence) parts.push(warning("No word of this is known, so the model has no answer."));
  else if (abstains) parts.push(warning("The model is not sure enough of this text to answer."));
  else if (said.top) parts.push(headline(said.labels ? said.labels.join(", ") || "no label" : said.label));
  else parts.push(headline(figure(said.value)), note(said.low === null ? "Not calibrated, so it has no interval." : `90% interval: ${figure(said.low)} to ${figure(said.high)}`));
  if (said.evidence && (said.familiarity ?? 1) < 0.05) {
    parts.push(warning("This is unlike the texts that the model was trained on."));
  }
  if (!said.top || !said.evidence) return parts;
  return [...parts, ...bars("Probabilities", said.top.map((row) => [row.label, row.probability]), percent, 1)];
}

async function view(ask, text) {
  const numeric = document.querySelector("main").dataset.model === "regressor";
  const said = await ask("predict", text, numeric ? {} : { top_k: 8 });
  const parts = verdict(said);
  if (!said.evidence) return parts;
  try {
    const why = await ask("explain", text);
    return [...parts, ...reasons(why, numeric ? "What each word adds" : `Words for and against ${why.label}`)];
  } catch (error) {
    return [...parts, warning(error.message)];
  }
}
