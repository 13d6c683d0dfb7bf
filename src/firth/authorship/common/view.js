function reliability({ measured, none_of_these: none }) {
  if (!measured) return "No error rate could be measured.";
  const wrong = none
    ? `whether the author was a known one was judged wrongly ${percent(measured.open_error_rate)} of the time`
    : `${percent(measured.error_rate)} of answers were wrong`;
  return `On known texts of about ${measured.words.toLocaleString("en")} words, ${wrong}.`;
}

function features(why) {
  const rows = why.features.map(({ feature, kind, weight, scarce, rates }) => {
    const name = kind === "characters" ? `[${feature}]` : `“${feature}”`;
    const how = !scarce ? "" : rates[0][1] ? "few of " : "absence of ";
    const cells = [how + name, why.contrast[weight < 0 ? 1 : 0], Math.abs(weight).toFixed(2)];
    return element("tr", {}, ...cells.map((cell, i) => element("td", { className: i < 2 ? "text" : "number" }, cell)));
  });
  const header = element("tr", {}, ...["Feature", "Favours", "By"].map((name) => element("th", {}, name)));
  return rows.length ? [element("h2", {}, "Features that decided it"), element("table", { id: "features" }, header, ...rows)] : [];
}

async function view(ask, text) {
  const why = await ask("explain", text);
  const parts = why.warnings.map(warning);
  if (!why.evidence) return [...parts, note("There is no evidence to give a verdict on.")];
  const probabilities = Object.entries(why.probabilities).sort((a, b) => b[1] - a[1]);
  return [
    ...parts,
    why.firm ? headline(why.label ?? "none of these") : noFirmAnswer(),
    note(why.verdict),
    note(reliability(why)),
    ...bars("Probabilities", probabilities.slice(0, 8), percent, 1),
    ...features(why),
  ];
}
