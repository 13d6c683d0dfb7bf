async function view(ask, text) {
  const rows = (await ask("similar", text)).map((row) => [row.text ?? row.key, row.similarity]);
  return bars("Nearest, by cosine", rows, (cosine) => cosine.toFixed(3), 1);
}
