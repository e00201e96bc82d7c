// The table of tests by cells, one page at a time.

const LEGENDS = {
  margin: "The worst margin first; deeper is nearer to failing.",
  duration: "The slowest first; deeper is longer. Differences between cells may be noise: compare them with `benchgrid bench`. Stand-ins are not timed.",
};

const wordsOf = (text) => text.toLowerCase().split(/\s+/).filter(Boolean);
const hasAll = (text, words) => words.every((word) => text.toLowerCase().includes(word));

// A stand-in's time says nothing about the hardware that it stands for.
function shownValue(cell, test) {
  const isHidden = view.as === "outcome" || (view.as === "duration" && cell.standIns.length);
  return isHidden ? null : measure(cell, test, view.as);
}

function heat(share) {
  if (share > 1) return { style: "color: var(--page); background: var(--bad)" };
  return { style: `background: rgb(var(--heat) / ${Math.sqrt(share).toFixed(2)})` };
}

// From 0 at 10 ms to 1 at 100 s. It goes by the time alone, so that no cell is marked as the winner.
const shareOfTime = (seconds) => Math.min(1, Math.max(0, Math.log10(seconds * 100) / 4)) ** 2;

function testFilter(cells) {
  const ofFinding = new Set(data.findings[view.show.replace("finding-", "") - 1]?.tests);
  const letters = (test) => new Set(cells.map((cell) => cell.outcomes[test]).filter((letter) => letter !== " "));
  const filters = {
    all: (test) => cells.some((cell) => cell.outcomes[test] !== " "),
    failing: (test) => cells.some((cell) => isFailing(cell.outcomes[test])),
    differing: (test) => letters(test).size > 1,
    near: (test) => cells.some((cell) => measure(cell, test, "margin") > 0.5),
    skipped: (test) => cells.some((cell) => "s?".includes(cell.outcomes[test])),
  };
  return filters[view.show] ?? ((test) => ofFinding.has(test));
}

function chosenTests(cells) {
  const [words, isWanted] = [wordsOf(view.q), testFilter(cells)];
  const tests = [...testKeys.keys()].filter((test) => hasAll(testKeys[test], words) && isWanted(test));
  if (view.as === "outcome") return tests;
  const worstOf = (test) => cells.reduce((worst, cell) => Math.max(worst, shownValue(cell, test) ?? -1), -1);
  const worst = new Map(tests.map((test) => [test, worstOf(test)]));
  return tests.sort((one, other) => worst.get(other) - worst.get(one));
}

function resultTile(cell, test) {
  const letter = cell.outcomes[test];
  if (letter === " ") return el("td", {});
  const value = shownValue(cell, test);
  let [text, label, look] = [symbol(letter), `${outcomeText(letter, cell)} in ${cell.name}`, { class: outcomeClass(letter, cell) }];
  if (value !== null) {
    const number = view.as === "margin" ? marginText(value) : durationText(value);
    text = letter === "." ? number : `${letter} ${number}`;
    label += `, ${view.as} ${number}`;
    const share = view.as === "margin" ? value : shareOfTime(value);
    if (share > 1 || !isFailing(letter)) look = heat(share);
  } else if (view.as !== "outcome" && letter === ".") look = { class: "idle" };
  return el("td", {}, link(toResult(cell, test), { ...look, tabindex: -1, title: label, "aria-label": label }, text));
}

function testRow(test, cells) {
  const [suite, id] = data.tests[test];
  const cut = id.includes("::") ? id.indexOf("::") + 2 : 0;
  const name = [el("span", { class: "file" }, id.slice(0, cut)), el("wbr", {}), id.slice(cut)];
  // The failing cells of a wide table may be out of sight.
  const failing = cells.length > 12 && cells.filter((cell) => isFailing(cell.outcomes[test]));
  const look = failing && failing.every((cell) => cell.mayFail) ? "allowed" : "bad";
  const badge = failing.length > 0 && el("span", { class: `badge ${look}` }, `fails in ${failing.length}`);
  return el("tr", {},
    el("th", { class: "id", scope: "row", title: `suite ${suite}` }, badge, name),
    cells.map((cell) => resultTile(cell, test)));
}

function drawTests() {
  const cells = data.cells.filter((cell) => cell.outcomes && hasAll(cell.name, wordsOf(view.in)));
  const tests = chosenTests(cells);
  const size = cells.length > 40 ? 25 : 100;
  const pages = Math.max(1, Math.ceil(tests.length / size));
  const page = Math.min(pages, Math.max(1, parseInt(view.page) || 1));
  const head = cells.map((cell) => el("th", { scope: "col" }, link(toCell(cell), { tabindex: -1 }, starred(cell), cell.mayFail && " (may fail)")));
  const body = tests.slice((page - 1) * size, page * size).map((test) => testRow(test, cells));
  const table = el("table", { class: "tests" }, el("thead", {}, el("tr", {}, el("td", {}), head)), el("tbody", {}, body));
  $("table").replaceChildren(body.length ? table : el("p", {}, "No test matches."));
  $("table").scrollTop = 0;
  table.querySelector("tbody a")?.setAttribute("tabindex", 0);

  const used = Object.entries(data.outcomes).filter(([letter]) => cells.some((cell) => cell.outcomes.includes(letter)));
  $("count").textContent = `${count(tests.length)} of ${plural(data.tests.length, "test")}.`;
  $("legend").textContent = `${used.map(([letter, name]) => `${symbol(letter)} ${name}`).join(", ")}. ${LEGENDS[view.as] ?? ""}`;
  const turn = (to, text) => (to >= 1 && to <= pages ? link({ page: to }, {}, text) : "");
  const turns = [turn(page - 1, "Previous"), `Page ${page} of ${pages}`, turn(page + 1, "Next")];
  $("pages").replaceChildren(...(pages > 1 ? turns : []));
}

// A table is one stop for Tab. The arrows move within it, over any gaps.
function moveFocus(event) {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  const from = event.target.closest("td, th");
  if (!step || !from || event.altKey) return;
  event.preventDefault();
  const [rows, [down, right]] = [from.closest("table").rows, step];
  for (let y = from.parentNode.rowIndex + down, x = from.cellIndex + right; rows[y]?.cells[x]; y += down, x += right) {
    const target = rows[y].cells[x].querySelector("a");
    if (!target) continue;
    [event.target.tabIndex, target.tabIndex] = [-1, 0];
    return target.focus();
  }
}
