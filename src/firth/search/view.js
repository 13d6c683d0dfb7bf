async function view(ask, text) {
  const hits = await ask("similar", text);
  if (!hits.length) return [note("No document has anything to do with that.")];
  const listed = hits.flatMap((hit) => {
    const columns = Object.entries(hit.columns).map(([name, value]) => `${name}: ${String(value).slice(0, 200)}`);
    return [
      element("h2", { className: "text" }, hit.id),
      note([`Score ${hit.similarity.toFixed(3)}`, ...place(hit), ...columns].join(" · ")),
      element("p", { className: "text" }, (hit.start ? "… " : "") + hit.text),
    ];
  });
  if (!/[?？]\s*$/.test(text)) return listed;
  const answer = await ask("ask", text).then(found, (error) => [warning(error.message)]);
  return [...answer, ...listed];
}

const place = ({ page, heading }) => [page && `page ${page}`, heading].filter(Boolean);

function found(finding) {
  if (finding.answer === null) return [note("The documents do not say. These are the nearest.")];
  const characters = Array.from(finding.text); // offsets count code points
  const [before, after] = [characters.slice(0, finding.start), characters.slice(finding.end)];
  return [
    headline(finding.answer),
    note([percent(finding.probability), finding.id, ...place(finding)].join(" · ")),
    element("p", { className: "text" }, before.join(""), element("mark", {}, finding.answer), after.join("")),
  ];
}
