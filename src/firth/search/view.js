async function view(ask, text) {
  const hits = await ask("similar", text);
  if (!hits.length) return [note("No document has anything to do with that.")];
  const listed = hits.flatMap((hit) => {
    const columns = Object.entries(hit.columns).map(([name, value]) => `${name}: ${String(value).slice(0, 200)}`);
    return [
      element("h2", { className: "text" }, hit.id),
      note([`Score ${hit.similarity.toFixed(3)}`, ...place(hit), ...columns].join(" · ")),
      withSpans(hit.text, hit.matched.map(([start, end]) => ({ start, end }))),
    ];
  });
  if (!hits.some((hit) => hit.matched.length)) listed.unshift(warning("No document here has a word of that, so these may be off its topic."));
  if (!/[?？]\s*$/.test(text)) return listed;
  const finding = await ask("ask", text).then(found, (error) => [warning(error.message)]);
  return [...finding, ...listed];
}

const place = ({ page, heading }) => [page && `page ${page}`, heading].filter(Boolean);

function found(finding) {
  if (finding.answer === null) return [note("The documents do not say. These are the nearest.")];
  return [
    headline(finding.answer),
    note([percent(finding.probability), finding.id, ...place(finding)].join(" · ")),
    withSpans(finding.text, [finding]),
  ];
}
