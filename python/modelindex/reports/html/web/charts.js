// The totals, the bar charts and the trend.
// A kind is all the models that agree in format, version, status, optimization, change and findings.

const BARS_SHOWN = 6;
const TREND_WIDTH = 300;
const TREND_HEIGHT = 100;
const WIDEST_COLUMN = 14;

const modelsOf = (kinds) => sum(kinds, (kind) => kind.models);
const modelsWhere = (kinds, test) => modelsOf(kinds.filter(test));
const bytesOf = (kinds) => sum(kinds, (kind) => kind.bytes);
const key = (tone, text) => el(`span.key.${tone}`, text);

function showTotals({ kinds, groups, since, trend }) {
  const tile = (name, value, note, tone = "") =>
    el("div.card", el("h2", name), el(`strong.${tone}`, value), el("p.quiet", note));
  const before = trend.find((point) => point.id === since?.id);
  const growth = (step, spell) => `${step ? signed(step, spell) : "no change"} since crawl ${since.id}`;
  const findings = (name, severity) => {
    const own = groups.filter((group) => group.severity === severity);
    const all = sum(own, (group) => group.findings);
    const fresh = sum(own, (group) => (group.isNew ? group.findings : 0));
    const affected = modelsWhere(kinds, (kind) => kind.groups.some((group) => group.severity === severity));
    const note = `in ${plural(affected, "model")}${since ? ` · ${count(fresh)} new` : ""}`;
    return tile(name, count(all), note, all ? severity : "good");
  };
  const [models, { bytes }] = [modelsOf(kinds), trend.at(-1)];
  const changed = () => `${count(modelsWhere(kinds, (kind) => kind.change))} new or changed`;
  const formats = new Set(kinds.map((kind) => kind.format)).size;
  const judged = modelsWhere(kinds, (kind) => kind.optimized !== null);
  const optimized = modelsWhere(kinds, (kind) => kind.optimized);
  byId("totals").append(
    tile("Models", count(models), before ? changed() : `in ${plural(formats, "format")}`),
    tile("Storage", size(bytes), before ? growth(bytes - before.bytes, size) : "each file counted once"),
    findings("Errors", "error"),
    findings("Warnings", "warning"),
    tile("Optimized", judged ? percent(optimized, judged) : "–", `of ${plural(judged, "deployable model")}`),
  );
}

function showCharts({ kinds, folders, ages, roots }) {
  const isOutdated = (kind) =>
    kind.groups.some(({ rule, severity }) => rule === "outdated-version" && severity !== "note");
  const split = (own, tone, isFlagged, otherTone = "") => {
    const flagged = modelsWhere(own, isFlagged);
    return [[otherTone, modelsOf(own) - flagged], [tone, flagged]];
  };
  const byFormat = (chosen) => [...Map.groupBy(chosen, (kind) => kind.format)];

  const formats = byFormat(kinds).map(([format, own]) => ({
    name: format,
    value: count(modelsOf(own)),
    parts: split(own, "error", (kind) => kind.status !== "ok"),
    filters: { format },
  }));
  showBars("formats", formats, key("error", "not ok"));

  const versions = byFormat(kinds.filter((kind) => kind.version !== null)).flatMap(([format, all]) =>
    [...Map.groupBy(all, (kind) => kind.version)].map(([version, own]) => ({
      name: `${format} · ${version}`,
      value: count(modelsOf(own)),
      parts: split(own, "warning", isOutdated),
      filters: { format, version },
      isUrgent: own.some(isOutdated),
    })),
  );
  showBars("versions", versions, key("warning", "outdated"));

  const optimized = byFormat(kinds.filter((kind) => kind.optimized !== null)).map(([format, own]) => ({
    name: format,
    value: `${count(modelsWhere(own, (kind) => kind.optimized))} of ${count(modelsOf(own))}`,
    parts: split(own, "warning", (kind) => !kind.optimized, "good"),
    whole: modelsOf(own),
    filters: { format, state: own.every((kind) => kind.optimized) ? "Optimized" : "Not optimized" },
  }));
  showBars("optimized", optimized, key("good", "yes"), key("warning", "no"));

  const storage = byFormat(kinds).map(([format, own]) => ({
    name: format,
    value: size(bytesOf(own)),
    parts: [["", bytesOf(own)]],
    filters: { format },
    order: "size",
  }));
  showBars("storage", storage);

  const stored = ([name, bytes, state]) => ({
    name,
    value: size(bytes),
    parts: [["", bytes - state], ["warning", state]],
  });
  const legend = () => key("warning", "training state");
  const above = roots.length === 1 ? `${roots[0]}/` : "";
  const byFolder = folders.map(stored).map((bar) => ({
    ...bar,
    name: bar.name.startsWith(above) ? bar.name.slice(above.length) : bar.name,
    filters: { search: `${bar.name}/` },
    order: "size",
  }));
  showBars("folders", byFolder, legend());
  showBars("ages", ages.map((age, rank) => ({ ...stored(age), rank, filters: {}, order: "modified" })), legend());
}

/** By their rank if they have one, or else urgent bars first and then the longest. A click on a bar lists its models. */
function showBars(id, bars, ...legend) {
  const length = (bar) => sum(bar.parts, ([, amount]) => amount);
  const longest = bars.reduce((most, bar) => Math.max(most, length(bar)), 0);
  const rank = (bar) => bar.rank ?? !bar.isUrgent;
  bars.sort((a, b) => rank(a) - rank(b) || length(b) - length(a) || a.name.localeCompare(b.name));
  const draw = (bar) => {
    const track = el("span.track");
    for (const [tone, amount] of bar.parts.filter(([, amount]) => amount)) {
      track.appendChild(el(`i.${tone}`)).style.width = `${(100 * amount) / (bar.whole ?? longest)}%`;
    }
    const list = () => listModels(bar.filters, bar.order);
    const row = button(".plain.bar", list, el("span", bar.name), el("span.number", bar.value), track);
    return Object.assign(row, { title: printable(bar.name) });
  };
  const card = byId(id);
  card.querySelector("header").append(el("p.quiet", legend));
  card.append(...bars.slice(0, BARS_SHOWN).map(draw));
  if (!bars.length) card.append(el("p.quiet", "No such models."));
  if (bars.length > BARS_SHOWN) {
    const showAll = () => more.replaceWith(el("div", bars.slice(BARS_SHOWN).map(draw)));
    const more = card.appendChild(button(".plain.link", showAll, `${count(bars.length - BARS_SHOWN)} more`));
  }
}

function svg(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [attribute, value] of Object.entries(attributes)) element.setAttribute(attribute, value);
  element.append(...children);
  return element;
}

/** Three charts over the crawls, each from zero. Pointing at a crawl in one shows its figures in all. */
function showTrend({ trend }) {
  if (trend.length < 2) {
    byId("trend-note").textContent = "It starts with the second crawl.";
    return;
  }
  const columnWidth = Math.min(WIDEST_COLUMN, (0.7 * TREND_WIDTH) / trend.length);
  const middle = (at) => columnWidth / 2 + (at * (TREND_WIDTH - columnWidth)) / (trend.length - 1);
  const curve = (measure) => (y) => {
    const points = trend.map((point, at) => `${middle(at)},${y(measure(point))}`).join(" ");
    const area = `M${middle(0)},${y(0)} L${points} V${y(0)}`;
    return [svg("path", { class: "area", d: area }), svg("path", { class: "line", d: `M${points}` })];
  };
  const changes = [["good", "added"], ["new", "modified"], ["error", "removed"]];
  const changed = (point, layers = changes.length) => sum(changes.slice(0, layers), ([, change]) => point[change]);
  const columns = (y) =>
    changes.map(([tone], layer) => {
      const column = (point, at) =>
        `M${middle(at) - columnWidth / 2},${y(changed(point, layer))} V${y(changed(point, layer + 1))} ` +
        `h${columnWidth} V${y(changed(point, layer))}z`;
      return svg("path", { class: `columns ${tone}`, d: trend.map(column).join(" ") });
    });

  const chart = (name, measure, spell, shapes = curve(measure), caption = (point) => [spell(measure(point))]) => {
    const top = trend.reduce((most, point) => Math.max(most, measure(point)), 1);
    const [cursor, figures] = [svg("path", { class: "cursor" }), el("span.number")];
    const plot = svg(
      "svg",
      { viewBox: `0 0 ${TREND_WIDTH} ${TREND_HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": name },
      ...shapes((value) => TREND_HEIGHT * (1 - value / top)),
      cursor,
    );
    plot.onpointermove = (event) => {
      const { left, width } = plot.getBoundingClientRect();
      const at = Math.round(((event.clientX - left) / width) * (trend.length - 1));
      pointAt(Math.max(0, Math.min(trend.length - 1, at)));
    };
    plot.onpointerleave = () => pointAt(trend.length - 1);
    const axis = el("div.axis", el("span", day(trend[0].at)), el("span", day(trend.at(-1).at)));
    const heading = el("figcaption", el("span", name), figures);
    byId("trend").append(el("figure", heading, el("p.scale", spell(top)), plot, axis));
    return (at) => {
      cursor.setAttribute("d", `M${middle(at)},0 V${TREND_HEIGHT}`);
      figures.replaceChildren(...caption(trend[at]));
    };
  };
  const charts = [
    chart("Model files", (point) => point.models, count),
    chart("Storage", (point) => point.bytes, size),
    chart("Changes", changed, count, columns, (point) =>
      changes.map(([tone, change]) => key(tone, `${compact(point[change])} ${change}`)),
    ),
  ];
  function pointAt(at) {
    byId("trend-note").textContent = `Crawl ${trend[at].id}, ${moment(trend[at].at)}`;
    for (const update of charts) update(at);
  }
  pointAt(trend.length - 1);
}
