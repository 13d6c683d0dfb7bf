async function view(ask, text) {
  const why = await ask("explain", text);
  const facts = why.facts.map((fact, i) => [fact, why.influence[i]]);
  const sure = note(`Probability ${percent(why.probability)}`);
  return [headline(why.answer), sure, ...bars("Influence of each fact", facts, signed, 1)];
}
