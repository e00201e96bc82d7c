// What is drawn once: the verdict, the findings, the grid of cells and the margins.

const MOST_CARDS = 7;

function drawHeader() {
  const looks = { passed: ["✓", "good"], failed: ["✗", "bad"] };
  const [sign, style] = looks[data.verdict.split(",")[0]] ?? ["!", "odd"];
  Object.assign($("verdict"), { textContent: `${sign} ${data.verdict}`, className: style });
  document.title = `benchgrid: ${data.verdict}`;
  $("tested").textContent = data.tested;
  $("summary").textContent = data.summary;
  $("warnings").append(...data.warnings.slice(0, 3).map(warning));
  const rest = data.warnings.slice(3);
  if (rest.length) $("warnings").append(folded(plural(rest.length, "more warning"), rest.map(warning)));
}

const warning = (text) => el("p", { class: "note odd" }, text);
const gist = (name, text) => el("span", { class: "gist id" }, el("span", {}, name), el("span", { class: "idle" }, text));
const folded = (title, ...children) => el("details", { class: "more" }, el("summary", {}, title), children);

// Pointing at a card marks its cells in the grid.
function card(kind, cells, summary, ...body) {
  const mark = (on) => () => {
    for (const n of cells) $(`cell-${n}`).classList.toggle("marked", on);
  };
  const node = el("details", { class: `card ${kind}` }, el("summary", {}, summary), body);
  for (const name of ["pointerenter", "focusin"]) node.addEventListener(name, mark(true));
  for (const name of ["pointerleave", "focusout"]) node.addEventListener(name, mark(false));
  return node;
}

function findingTitle({ title, conditions }) {
  const parts = title.split(/(?<= when )|(?=, or equally when | \(allowed\)$)/);
  return el("h3", {}, parts.map((part) => (conditions.includes(part) ? el("mark", {}, part) : part)));
}

function testList(finding, number) {
  const toAll = { show: `finding-${number + 1}`, q: "", in: "", page: "1" };
  const entry = ([name, extent, cell, test]) =>
    el("li", {}, link(toResult(data.cells[cell], test), { class: "id" }, name), extent && el("span", { class: "idle" }, ` (${extent})`));
  const isWhole = finding.outline.length === finding.tests.length;
  return el("ul", { class: "outline" },
    finding.outline.map(entry),
    !isWhole && el("li", {}, link(toAll, {}, finding.rest || `All ${count(finding.tests.length)}`)));
}

function findingCard(finding, number) {
  const where = some(finding.failing, 3, ([n, test]) => link(toResult(data.cells[n], test), { class: "id" }, starred(data.cells[n])));
  const [name, extent] = finding.outline[0];
  const shortName = name.includes("::") ? name.replace(/^[^:]*\//, "") : name;
  const others = finding.outline.length > 1 ? " and others" : "";
  return card(finding.allowed ? "allowed" : "", finding.failing.map(([n]) => n),
    [findingTitle(finding), gist(`${shortName}${extent && ` (${extent})`}${others}`, finding.headline)],
    testList(finding, number),
    finding.differ && el("p", {}, finding.differ),
    finding.message && block(finding.message),
    data.cells.length > 1 && el("p", {}, "In ", where, finding.passing ? `; passes in ${plural(finding.passing, "other")}.` : "."),
    ...finding.causes.map((cause) => el("p", {}, el("strong", {}, cause))),
    finding.remarks.length > 0 && el("p", {}, finding.remarks.join(" ")),
    finding.hints.map(hint),
    command(finding.command));
}

function troubleCard({ status, allowed, reason, cells, hints }) {
  const title = `${plural(cells.length, "cell")} ${cells.length > 1 ? "are" : "is"} ${status === "error" ? "in error" : status}`;
  return card(allowed ? "allowed" : "trouble", cells,
    [el("h3", {}, title, allowed && " (allowed)"), gist(data.cells[cells[0]].name, reason)],
    el("p", {}, some(cells, 3, (n) => link(toCell(data.cells[n]), { class: "id" }, data.cells[n].name))),
    block(reason),
    hints.map(hint));
}

function allClear() {
  const ran = data.cells.filter((cell) => cell.outcomes && cell.status !== "skipped").length;
  if (!ran) return "No test ran.";
  if (ran === data.cells.length) return "No test failed.";
  return `No test failed in the ${plural(ran, "cell")} that ran. Nothing is known of the other ${data.cells.length - ran}.`;
}

function drawFindings() {
  const troubles = data.troubles.filter(({ status }) => status !== "unavailable").map(troubleCard);
  const findings = data.findings.map(findingCard);
  const isAllowed = (each) => each.classList.contains("allowed");
  const cards = [...troubles, ...findings].sort((one, other) => isAllowed(one) - isAllowed(other));
  // With many, every title on the first screen matters more than any one body.
  if (cards.length <= 2) for (const each of cards) each.open = true;
  else if (cards.length <= 4) (findings.find((each) => !isAllowed(each)) ?? cards[0]).open = true;
  const headings = new Map(findings.map((each, n) => [each, data.findings[n].heading]));
  const withHeading = (each) => {
    const heading = headings.get(each);
    const isFirst = heading && heading !== headings.get(cards[cards.indexOf(each) - 1]);
    return [isFirst && el("h3", { class: "age" }, heading), each];
  };
  const shown = cards.length > MOST_CARDS + 1 ? MOST_CARDS : cards.length;
  const rest = cards.slice(shown);
  const unlisted = data.findingCount - findings.length;
  $("findings").append(el("div", {},
    cards.length ? cards.slice(0, shown).map(withHeading) : el("p", {}, allClear()),
    rest.length > 0 && folded(`${count(rest.length + unlisted)} more`, rest.map(withHeading),
      unlisted > 0 && quiet(`The last ${count(unlisted)} are only in the table of tests.`)),
    data.fixed.length > 0 && [
      el("h3", { class: "age" }, "Fixed by the change"),
      el("ul", { id: "fixed", class: "outline" }, data.fixed.map((line) => el("li", { class: "id" }, line)))],
    data.findings.some(({ title }) => title.includes(" when ")) &&
      quiet("“When” is what the failing cells share. It is a correlation, not a cause.")));
  $("overview").classList.toggle("clear", !cards.length);
  for (const [n, { title, tests }] of data.findings.entries()) {
    if (tests.length > 1) $("show").append(el("option", { value: `finding-${n + 1}` }, title));
  }
}

function cellTile(number) {
  const cell = data.cells[number];
  const label = `${cell.name}: ${cell.status}. ${cell.tally || cell.reason}`;
  const attributes = { id: `cell-${number}`, class: STATUS_CLASS[cell.status], title: label, "aria-label": label };
  return link(toCell(cell), { ...attributes, tabindex: -1 }, cell.mark.replace(/^-/, "n/a"));
}

function drawCells() {
  const { columns, rows } = data.pivot;
  const head = columns[0].map((_, level) => {
    const keys = columns.map((key) => key.slice(0, level + 1).join("-"));
    const heading = (key, n) => el("th", { colspan: keys.filter((each) => each === key).length }, columns[n][level]);
    return el("tr", {}, el("td", {}), keys.map((key, n) => key !== keys[n - 1] && heading(key, n)));
  });
  const body = rows.map(([name, cells]) =>
    el("tr", {}, el("th", { scope: "row" }, name), cells.map((n) => el("td", {}, n !== null && cellTile(n)))));
  const unavailable = data.troubles.filter(({ status }) => status === "unavailable");
  $("cells").append(
    el("div", { class: "scroll" }, el("table", { class: "pivot" }, el("thead", {}, head), el("tbody", {}, body))),
    ...unavailable.map(({ reason, cells }) => quiet(`n/a (${plural(cells.length, "cell")}): ${reason}.`)));
  $("cells").querySelector("a").tabIndex = 0;
}

function drawMargins() {
  $("margins").hidden = !data.sites.length;
  const advised = data.sites.some(({ advice }) => advice);
  const head = ["Margin", "Comparison", "Tolerance", "Worst cell", ...(advised ? ["Advice"] : [])];
  const rows = data.sites.map((site) => [
    el("b", { class: "margin", ...heat(site.margin ?? Infinity) }, marginText(site.margin)),
    link(toResult(data.cells[site.cell], site.test), { class: "id", title: site.function }, site.site),
    `${site.tolerance}, ${site.dtype}`,
    starred(data.cells[site.cell]),
    site.advice,
  ].slice(0, head.length));
  $("margins").append(
    quiet("A margin is a comparison's worst error divided by its tolerance. Above 1 fails."),
    el("div", { class: "scroll" },
      facts(head, rows.slice(0, 6)),
      rows.length > 6 && folded(`${rows.length - 6} more`, facts(head, rows.slice(6)))));
}
