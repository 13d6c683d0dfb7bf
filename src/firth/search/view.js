async function view(ask, text) {
  const hits = await ask("similar", text);
  if (!hits.length) return [note("No document has anything to do with that.")];
  return hits.flatMap((hit) => {
    const columns = Object.entries(hit.columns).map(([name, value]) => `${name}: ${String(value).slice(0, 200)}`);
    return [
      element("h2", { className: "text" }, hit.id),
      note([`Score ${hit.similarity.toFixed(3)}`, hit.page && `page ${hit.page}`, hit.heading, ...columns].filter(Boolean).join(" · ")),
      element("p", { className: "text" }, (hit.start ? "… " : "") + hit.text),
    ];
  });
}
