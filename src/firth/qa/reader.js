async function view(ask, texts) {
  const { answer, candidates } = await ask("explain", texts);
  const spans = candidates.map((span) => [span.answer, span.probability]);
  return [headline(answer ?? "no answer"), ...bars("Likeliest spans", spans, percent, 1)];
}
