// Puts the page together.

function showMasthead({ roots, crawl, version }) {
  const named = roots.slice(0, 3).join(", ") + (roots.length > 3 ? ` and ${count(roots.length - 3)} more` : "");
  byId("scope").textContent = printable(`${named}${named && " · "}crawl ${crawl.id}, ${moment(crawl.at)}`);
  byId("colophon").textContent = `Written by modelindex ${version}`;
  document.title = `Model fleet, ${day(crawl.at)}`;
}

byId("theme").onclick = () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
};

async function showPageContent() {
  const summary = await load("summary");
  if (!byId("end")) throw new Error("its end is missing");
  summary.groups.forEach((group, id) => (group.id = id));
  for (const kind of summary.kinds) kind.groups = kind.groups.map((id) => summary.groups[id]);
  for (const show of [showMasthead, showTotals, showFindings, showCharts, showTrend]) show(summary);
  document.querySelector("main").hidden = false;
  await showModels(summary);
}

showPageContent().catch((error) => {
  const advice = "This report could not be shown. The file may be truncated, or the browser older than mid-2024.";
  Object.assign(byId("failure"), { hidden: false, textContent: `${advice} (${error})` });
});
