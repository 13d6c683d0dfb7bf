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

async function view(ask, text) {
  const said = await ask("predict", text, { top_k: 8 });
  const parts = [headline(said.labels ? said.labels.join(", ") || "no label" : said.label)];
  if (!said.evidence) parts.push(warning("No word of this is known, so that is only a guess."));
  const probabilities = said.top.map((row) => [row.label, row.probability]);
  parts.push(...bars("Probabilities", probabilities, percent, 1));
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
