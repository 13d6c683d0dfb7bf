function marked({ text, words }) {
  const top = Math.max(...words.map((word) => Math.abs(word.weight))) || 1;
  const line = withSpans(text, words, (word, { weight }) => {
    const mark = element("mark", { title: signed(weight, top) }, word);
    mark.style.background = `rgb(var(--${weight < 0 ? "against" : "for"}) / ${(0.55 * Math.abs(weight)) / top})`;
    return mark;
  });
  line.classList.add("weighed");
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
  const label = said.labels ? said.labels.join(", ") || "no label" : said.label;
  const parts = answer(said, said.top ? label : figure(said.value ?? 0));
  if (!said.top && said.evidence && said.value !== null) {
    const interval = said.low === null ? "Not calibrated, so it has no interval." : `90% interval: ${figure(said.low)} to ${figure(said.high)}`;
    parts.push(note(said.firm ? interval : `Its guess is ${figure(said.value)}. ${interval}`));
  }
  if (!said.top || !said.evidence) return parts;
  return [...parts, ...bars("Probabilities", said.top.map((row) => [row.label, row.probability]), percent, 1)];
}

async function view(ask, text) {
  const numeric = document.querySelector("main").dataset.job === "regressor";
  const said = await ask("predict", text, numeric ? {} : { top_k: 8 });
  const parts = verdict(said);
  if (!said.evidence) return parts;
  try {
    const why = await ask("explain", text);
    if (numeric) return [...parts, ...reasons(why, "What each word adds")];
    const chosen = [why, ...why.others.filter((other) => why.chosen.includes(other.label))];
    return [...parts, ...chosen.flatMap((own) => reasons(own, `Words for and against ${own.label}`))];
  } catch (error) {
    return [...parts, warning(error.message)];
  }
}
