async function view(ask, text) {
  const { text: _, ...answer } = await ask("predict", text);
  const [first, ...rest] = Object.entries(answer);
  return [headline(first[1]), ...rest.map(([name, value]) => note(`${name}: ${JSON.stringify(value)}`))];
}
