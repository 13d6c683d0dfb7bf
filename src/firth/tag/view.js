async function view(ask, text) {
  const { words, tags } = await ask("predict", text);
  const tagged = words.map((word, i) => element("ruby", {}, word, element("rt", {}, tags[i])));
  return [element("p", { id: "answer" }, ...tagged.flatMap((word) => [word, " "]))];
}
