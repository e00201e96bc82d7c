// The panel that a click opens, on one result or one cell.

const TEXTS = { message: "Message", details: "Details", output: "Output", notes: "Notes" };

const shellQuote = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
const rerun = (text) => [el("h3", {}, "Run it again"), command(text)];

function resultParts(cell, test) {
  const [suite, id] = data.tests[test];
  const letter = cell.outcomes[test];
  const detail = cell.details[test] ?? {};
  const about = cell.details[test] ? "" : "about ";
  const [margin, duration] = [measure(cell, test, "margin"), measure(cell, test, "duration")];
  const start = new Map(cell.commands).get(suite);
  return [
    el("h2", { id: "panel-title" }, id),
    el("p", {},
      el("span", { class: `note ${outcomeClass(letter, cell)}` }, outcomeText(letter, cell)),
      " in ", link(toCell(cell), {}, cell.name), `, suite ${suite}. `,
      duration !== null && `Took ${about}${durationText(duration)}. `,
      margin !== null && `Margin ${about}${marginText(margin)}.`),
    el("p", { class: "lines" }, data.texts[detail.facts]),
    (detail.hints ?? []).map(hint),
    // A failure of start-up or shutdown belongs to no test.
    rerun(id.startsWith("(") ? start.replace(/ --$/, "") : `${start} ${shellQuote(id)}`),
    Object.entries(TEXTS).map(([name, title]) => section(title, data.texts[detail[name]])),
    about && quiet("In a grid this large, the output of a plain pass is only in the JSON report."),
  ];
}

function cellParts(cell) {
  const failing = [...testKeys.keys()].filter((test) => isFailing(cell.outcomes[test]));
  const entry = (test) => el("li", {}, link(toResult(cell, test), { class: "id" }, data.tests[test][1]));
  return [
    el("h2", { id: "panel-title" }, cell.name),
    el("p", {}, el("span", { class: `note ${STATUS_CLASS[cell.status]}` }, cell.status), " ", cell.tally),
    section("Reason", cell.reason),
    failing.length > 0 && [el("h3", {}, "Failing"), el("ul", {}, failing.slice(0, 10).map(entry))],
    failing.length > 10 && quiet(`and ${count(failing.length - 10)} more`),
    rerun(cell.command),
    cell.summaries.map(([suite, text]) => [
      el("h3", {}, `From pytest's summary of ${suite}`),
      el("pre", { class: "table", tabindex: 0 }, data.texts[text]),
    ]),
    cell.preambles.map(([suite, text]) => section(`Printed outside the tests of ${suite}`, data.texts[text])),
  ];
}

function environmentParts(cell) {
  const packages = Object.entries(cell.packages);
  return [
    cell.standIns.map((text) => warning(`Stand-in, ${text}.`)),
    el("h3", {}, "The cell"),
    facts(["Axis", "Claimed", "Observed"], cell.claims),
    quiet(cell.about.map(([name, value]) => `${name}: ${value}. `), cell.notes.map((note) => `Note: ${note}. `)),
    packages.length > 0 && folded(plural(packages.length, "package"), facts(null, packages)),
  ];
}

function closePanel() {
  go({ cell: "", test: "" }, { replace: true });
}

function drawPanel() {
  const cell = data.cells.find(({ name }) => name === view.cell);
  if (!cell) return $("panel").close();
  const test = testKeys.indexOf(view.test);
  const hasResult = (cell.outcomes[test] ?? " ") !== " ";
  const close = el("button", { onclick: closePanel }, "Close");
  const parts = [hasResult ? resultParts(cell, test) : cellParts(cell), environmentParts(cell)];
  $("panel").replaceChildren(close, el("div", {}, parts));
  if (!$("panel").open) $("panel").showModal();
  close.focus();
}
