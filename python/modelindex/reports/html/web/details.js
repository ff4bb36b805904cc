// One model, in a panel at the side.

/** Each is a list of rows whose first cell is a name. A long list is cut, and `total` says from how many. */
const SECTIONS = {
  differences: "What changed",
  files: "Files",
  ports: "Inputs and outputs",
  delegates: "Delegates",
  operators: "Operators",
  tensors: "Largest tensors",
  imports: "Imports",
  metadata: "Metadata",
};

async function showDetails(row) {
  const [{ kinds }, models, own] = await Promise.all([load("summary"), load("models"), loadItem("facts", row)]);
  const kind = kinds[models.kind[row]];
  const sections = { ...own.sections, ...(await loadItem("contents", own.contents)) };
  const findings = await Promise.all(kind.groups.map((group) => findingsOfModel(group, row)));
  const facts = [
    ["Status", own.error ? `${kind.status}: ${own.error}` : kind.status],
    ["Name", models.name[row]],
    ["Layout", own.layout],
    ["Architecture", models.architecture[row]],
    ["Base model", own.base_model],
    ["Licence", own.license],
    ["Step", known(own.step, count)],
    ["Owner", own.owner],
    ["Format", kind.format],
    ["Format version", own.format_version],
    ["Bytecode version", own.bytecode_version],
    ["Written by", own.producer_version],
    ["Optimized", known(kind.optimized, (optimized) => (optimized ? "yes" : "no"))],
    ["Size", known(models.size[row], size)],
    ["Modified", known(models.modified[row], moment)],
    ["Tensors", known(own.tensor_count, count)],
    ["Parameters", known(models.parameters[row], count)],
    ["Weights", known(own.weight_bytes, size)],
    ["Weights' fingerprint", own.weights_fingerprint],
    ["SHA-256", own.sha256],
    ["Contents shown of", own.main?.split("/").at(-1) ?? null],
  ].filter(([, value]) => value !== null);

  const dialog = byId("details");
  const title = el("div", el("h2.path", pathParts(models.path[row])), kind.change && tag("new", kind.change));
  const panel = el(
    "div",
    el("header", title, button("", () => dialog.close(), "Close")),
    findings.length > 0 && el("section", findings.flat()),
    el("table", facts.map(([name, value]) => el("tr", el("td.quiet", name), el("td", value)))),
    Object.keys(SECTIONS).map((name) => sections[name] && section(name, sections[name])),
  );
  dialog.replaceChildren(panel);
  dialog.onclick = (event) => event.target === dialog && dialog.close();
  dialog.onclose = () => linkTo(null);
  linkTo(models.path[row]);
  dialog.showModal();
  dialog.scrollTop = 0;
}

async function findingsOfModel(group, row) {
  const heading = () => el("p.tags", el("strong", group.rule), groupTags(group));
  return (await loadFindings(group))
    .filter((finding) => finding.row === row)
    .map(({ message, fix }) => el(`div.finding.${group.severity}`, heading(), el("p", message), remedy(fix)));
}

function section(name, { total, rows }) {
  const spell = name === "tensors" || name === "files" ? size : count;
  const cell = (value) => (typeof value === "number" ? el("td.number", spell(value)) : el("td", value));
  return el(
    "section",
    el("h3", SECTIONS[name], total > rows.length && el("span.quiet", ` ${rows.length} of ${count(total)}`)),
    el("table", rows.map(([first, ...rest]) => el("tr", el("td", el("code", first)), rest.map(cell)))),
  );
}
