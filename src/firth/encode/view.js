async function view(ask, text) {
  const vector = await ask("encode", text);
  const values = (vector.values instanceof Array ? vector.values : vector).map((x) => x.toFixed(3));
  return [headline(`${values.length} values`), note(values.join(" "))];
}
