async function view(ask, text) {
  const why = await ask("explain", text);
  const probabilities = Object.entries(why.probabilities).sort((a, b) => b[1] - a[1]);
  const features = why.features.map((row) => [row.feature, row.weight]);
  return [
    headline(why.label ?? "none of these"),
    note(why.verdict),
    ...bars("Probabilities", probabilities.slice(0, 8), percent, 1),
    ...bars("Features that decided it", features, signed),
  ];
}
