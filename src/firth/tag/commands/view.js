const tagged = (words, tag) => element("ruby", {}, words, element("rt", {}, tag));

async function view(ask, text) {
  const { words, tags, entities } = await ask("predict", text);
  if (!entities.length && tags.some((tag) => tag !== "O")) {
    const parts = words.flatMap((word, i) => [tagged(word, tags[i]), " "]);
    return [element("p", { id: "answer" }, ...parts)];
  }
  const line = withSpans(text, entities, (found, { label, probability }) => {
    const about = element("small", { className: "note" }, ` ${label} ${percent(probability)}`);
    const mark = element("mark", {}, found, about);
    mark.style.background = "rgb(var(--for) / 0.2)";
    return mark;
  });
  line.classList.add("marked");
  line.id = "entities";
  return entities.length ? [line] : [line, note("No entities.")];
}
