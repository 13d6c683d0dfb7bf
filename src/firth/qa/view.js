async function view(ask, text) {
  const [said, why] = [await ask("predict", text), await ask("explain", text)];
  const unknown = why.unknown.length ? [warning(`Words that the model has never seen: ${why.unknown.join(", ")}.`)] : [];
  const facts = why.facts.map((fact, i) => [fact, why.influence[i]]);
  const sure = note(`Probability ${percent(why.probability)}`);
  return [...unknown, ...answer(said, why.answer), sure, ...bars("Influence of each fact", facts, signed, 1)];
}
