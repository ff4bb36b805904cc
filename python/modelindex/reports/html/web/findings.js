// The findings, in groups of one rule and severity. New ones come first, and notes last.

const FINDINGS_AT_FIRST = 3;
const FINDINGS_AT_ONCE = 50;

const groupName = (group) => `${group.rule} (${group.isNew ? "new " : ""}${group.severity})`;
const groupTags = (group) => el("span.tags", group.isNew && tag("new", "new"), tag(group.severity, group.severity));

/** Each is `{ path, row, message, fix }`. A finding about a folder has no row in the list of models. */
const loadFindings = (group) => load(`findings-${group.id}`);

function showFindings({ groups, since, resolved, notes }) {
  const fresh = sum(groups, (group) => (group.isNew ? group.findings : 0));
  byId("findings-note").textContent = since
    ? `${count(fresh)} new and ${count(resolved)} gone since crawl ${since.id}, ${moment(since.at)}`
    : "There is no earlier crawl to tell new ones by.";
  byId("findings").append(...groups.map(findingGroup), ...notes.map((note) => el("p.quiet", note)));
  if (!groups.length) byId("findings").prepend(el("p", "No rule fires."));
  if (groups[0]?.isNew) byId("findings").firstChild.open = true;
}

function findingGroup(group) {
  const heading = [el("strong", group.rule), el("span.quiet", group.about), el("span.number", count(group.findings))];
  const details = el("details", el("summary", groupTags(group), heading));
  details.addEventListener("toggle", async () => details.append(await findingList(group)), { once: true });
  return details;
}

async function findingList(group) {
  const [findings, { kinds }] = [await loadFindings(group), await load("summary")];
  let shown = 0;
  const item = ({ path, row, message, fix }, at, batch) => {
    const place = row === null ? el("p.path", path) : button(".plain.path", () => showDetails(row), pathParts(path));
    const isRepeated = fix && fix === batch[at - 1]?.fix;
    return el(`div.finding.${group.severity}`, place, el("p", message), remedy(isRepeated ? "the same" : fix));
  };
  const extend = (step) => {
    actions.before(...findings.slice(shown, shown + step).map(item));
    shown += step;
    more.hidden = shown >= findings.length;
  };
  const more = button(".plain.link", () => extend(FINDINGS_AT_ONCE), "Show more");
  const models = modelsWhere(kinds, (kind) => kind.groups.includes(group));
  const list = () => listModels({ state: groupName(group) });
  const actions = el("p.actions", more, models > 1 && button(".plain.link", list, `List the ${count(models)} models`));
  const body = el("div", actions);
  extend(FINDINGS_AT_FIRST);
  return body;
}

/** A rule writes commands between backticks. */
function remedy(fix) {
  return fix ? el("p.quiet", "Fix: ", fix.split("`").map((part, at) => (at % 2 ? el("code", part) : part))) : null;
}
