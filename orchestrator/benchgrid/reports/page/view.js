"use strict";
// The data, and the view of it. The view lives in the address, so a link keeps it.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const testKeys = data.tests.map((test) => test.join(":"));
const FILTERS = ["q", "in", "show", "as"];
const DEFAULTS = {
  q: "",
  in: "",
  show: data.findingCount ? "failing" : "all",
  as: "outcome",
  page: "1",
  cell: "",
  test: "",
};
let view = {};

const toResult = (cell, test) => ({ cell: cell.name, test: testKeys[test] });
const toCell = (cell) => ({ cell: cell.name, test: "" });

function address(changes) {
  const entries = Object.entries({ ...view, ...changes });
  return "#" + new URLSearchParams(entries.filter(([name, value]) => String(value) !== DEFAULTS[name]));
}

function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address(changes));
  update();
}

function update() {
  const before = view;
  view = { ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
  for (const name of FILTERS) {
    if ($(name).value !== view[name]) $(name).value = view[name];
    // A menu given a value that it lacks comes out empty.
    view[name] = $(name).value || ($(name).value = DEFAULTS[name]);
  }
  if ([...FILTERS, "page"].some((name) => view[name] !== before[name])) drawTests();
  drawPanel();
}

const isFailing = (letter) => data.failing.includes(letter);

// Reverses `_scaled` in html.py, to the middle of a step.
const unscale = (character) => (character === "#" ? 0 : Math.exp((character.charCodeAt(0) - 93.5) / 5));

// A result's "margin" or "duration", or null.
function measure(cell, test, name) {
  const detail = cell.details[test];
  if (detail) return detail[name] ?? null;
  const character = (name === "margin" ? cell.margins : cell.durations)[test];
  return character === " " ? null : unscale(character);
}
