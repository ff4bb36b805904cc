// The list of models. Only one page of it is ever in the document.

const PAGE_SIZE = 25;
const NATURAL = new Intl.Collator("en", { numeric: true });

/** What the "state" filter offers, beside each group of findings. */
const STATES = new Map([
  ["New findings", (kind) => kind.groups.some((group) => group.isNew)],
  ["Any finding", (kind) => kind.groups.length > 0],
  ["No finding", (kind) => kind.groups.length === 0],
  ["Not ok", (kind) => kind.status !== "ok"],
  ["Optimized", (kind) => kind.optimized === true],
  ["Not optimized", (kind) => kind.optimized === false],
  ["Added", (kind) => kind.change === "added"],
  ["Modified", (kind) => kind.change === "modified"],
]);

const list = { kinds: [], models: null, texts: null, order: "", descending: false, sorted: [], rows: [], page: 0 };

async function showModels({ kinds, groups }) {
  // Columns, in the order of the paths.
  Object.assign(list, { kinds, models: await load("models") });
  for (const group of groups) STATES.set(groupName(group), (kind) => kind.groups.includes(group));
  const form = byId("filters");
  const offer = (name, values) => form[name].append(...values.map((value) => new Option(printable(value), value)));
  offer("format", distinct("format"));
  offer("version", distinct("version"));
  offer("state", [...STATES.keys()].filter((state) => kinds.some(STATES.get(state))));
  form.oninput = filterModels;
  form.onsubmit = (event) => event.preventDefault();
  form.onreset = (event) => {
    event.preventDefault();
    setFilters({});
    filterModels();
  };
  for (const header of document.querySelectorAll("#models th button")) {
    header.onclick = () => sortModels(header.value, header.value === list.order ? !list.descending : undefined);
  }
  byId("previous").onclick = () => showPage(list.page - 1);
  byId("next").onclick = () => showPage(list.page + 1);
  await (window.onhashchange = followLink)();
  byId("models").removeAttribute("aria-busy");
}

/** The address holds the filters, the order, the page and the open model, so that each view has a link. */
function linkTo(model) {
  const { order, descending, page } = list;
  const sort = order === "findings" && descending ? "" : `${descending ? "-" : ""}${order}`;
  const view = [...new FormData(byId("filters")), ["sort", sort], ["page", page && page + 1], ["model", model]];
  try {
    history.replaceState(null, "", `#${new URLSearchParams(view.filter(([, value]) => value))}`);
  } catch {
    // A page that is embedded, as in a notebook, has no address of its own.
  }
}

async function followLink() {
  const view = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const sorts = [...document.querySelectorAll("#models th button")].flatMap(({ value }) => [value, `-${value}`]);
  const sort = sorts.includes(view.sort) ? view.sort : "-findings";
  setFilters(view);
  sortModels(sort.replace("-", ""), sort.startsWith("-"));
  if (Number.isInteger(+view.page) && view.page > 0 && (view.page - 1) * PAGE_SIZE < list.rows.length) {
    showPage(view.page - 1);
  }
  if (Object.keys(view).length) byId("models").scrollIntoView();
  const row = list.models.path.indexOf(view.model);
  if (row >= 0) await showDetails(row);
}

function distinct(field) {
  return [...new Set(list.kinds.map((kind) => kind[field]))].filter((value) => value !== null).sort(NATURAL.compare);
}

function setFilters(filters) {
  for (const name of ["search", "format", "version", "state"]) byId("filters")[name].value = filters[name] ?? "";
}

async function listModels(filters, order = "findings") {
  await load("models");
  setFilters(filters);
  sortModels(order);
  byId("models").scrollIntoView();
}

/** A number for each row, or null for an unknown value. */
function sortKeys(order) {
  const { models, kinds } = list;
  const throughKinds = (measure) => {
    const keys = kinds.map(measure);
    return models.kind.map((kind) => keys[kind]);
  };
  if (order === "path") return models.path.map((_, row) => row);
  if (order === "findings") return throughKinds((kind) => (kind.groups.length ? -kind.groups[0].id : null));
  if (order === "architecture") {
    const names = [...new Set(models.architecture)].filter(Boolean).sort(NATURAL.compare);
    const ranks = new Map(names.map((name, rank) => [name, rank]));
    return models.architecture.map((name) => ranks.get(name) ?? null);
  }
  if (order in models) return models[order];
  const ranks = new Map(distinct(order).map((value, rank) => [value, rank]));
  return throughKinds((kind) => ranks.get(kind[order]) ?? null);
}

/** Unknown values come last either way. */
function sortModels(order, descending = !["path", "architecture", "format", "version"].includes(order)) {
  const keys = sortKeys(order).map((key) => (key === null ? Number.MAX_VALUE : descending ? -key : key));
  Object.assign(list, { order, descending, sorted: [...keys.keys()].sort((a, b) => keys[a] - keys[b]) });
  for (const header of document.querySelectorAll("#models th button")) {
    header.parentNode.ariaSort = header.value !== order ? null : descending ? "descending" : "ascending";
  }
  filterModels();
}

/** Every word must be in a model's path, name, architecture, format, version, status or rules. */
function filterModels() {
  const { search, format, version, state } = Object.fromEntries(new FormData(byId("filters")));
  const fold = (text) => text.normalize().toLowerCase();
  const words = fold(search).split(/\s+/).filter(Boolean);
  const { path, name, architecture } = list.models;
  if (words.length) list.texts ??= path.map((own, row) => fold([own, name[row], architecture[row]].join(" ")));
  const wordsForPath = list.kinds.map((kind) => {
    if ((format && kind.format !== format) || (version && kind.version !== version)) return null;
    if (state && !STATES.get(state)(kind)) return null;
    const text = fold([kind.format, kind.version, kind.status, ...kind.groups.map((group) => group.rule)].join(" "));
    return words.filter((word) => !text.includes(word));
  });
  list.rows = list.sorted.filter((row) =>
    wordsForPath[list.models.kind[row]]?.every((word) => list.texts[row].includes(word)),
  );
  const all = plural(list.sorted.length, "model");
  byId("matches").textContent = list.rows.length < list.sorted.length ? `${count(list.rows.length)} of ${all}` : all;
  showPage(0);
}

function showPage(page) {
  const pages = Math.ceil(list.rows.length / PAGE_SIZE);
  list.page = page;
  const rows = list.rows.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE);
  document.querySelector("#models tbody").replaceChildren(...rows.map(modelRow));
  byId("page").textContent = pages ? `Page ${count(page + 1)} of ${count(pages)}` : "No model matches.";
  byId("previous").disabled = page === 0;
  byId("next").disabled = page + 1 >= pages;
  linkTo(null);
}

function modelRow(row) {
  const { models } = list;
  const kind = list.kinds[models.kind[row]];
  const rules = kind.groups.map((group) => tag(group.severity, group.rule));
  const line = el(
    "tr",
    el("td", label(models.path[row], models.name[row])),
    el("td.wider", models.architecture[row]?.split(/(?<=[a-z_.])(?=[A-Z])|(?<=_)/).flatMap((word) => [word, el("wbr")])),
    el("td.wide", kind.format),
    el("td.wider", kind.version),
    el("td.number", known(models.size[row], size)),
    el("td.number.wider", known(models.parameters[row], compact)),
    el("td.number.wider", known(models.modified[row], day)),
    el("td", el("span.tags", kind.groups.some((group) => group.isNew) && tag("new", "new"), rules)),
  );
  return Object.assign(line, { onclick: () => showDetails(row) });
}

/** A path in a Hugging Face cache is mostly a hash, so there the name leads. */
function label(path, name) {
  const [, cache, revision] = path.match(/^(.*)\/models--[^/]+\/snapshots\/([0-9a-f]{7})[0-9a-f]*(\/|$)/) ?? [];
  const [first, second] = name && revision ? [name, `revision ${revision} in ${cache}`] : [pathParts(path), name];
  return [button(".plain.path", null, first), second && el("p.quiet", second)];
}
