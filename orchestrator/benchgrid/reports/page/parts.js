// Small parts of the page. Text enters it only as text nodes.

const STATUS_CLASS = { passed: "good", failed: "bad", error: "odd", missing: "odd", unavailable: "idle",
  skipped: "idle", empty: "idle", "failed (allowed)": "allowed", "error (allowed)": "allowed" };

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

function link(changes, attributes, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
    if (!("cell" in changes)) $("tests-title").focus();
  };
  // The rest of the view may have changed since the link was drawn.
  const refresh = (event) => (event.currentTarget.href = address(changes));
  const handlers = { onclick, onpointerenter: refresh, onfocus: refresh };
  return el("a", { href: address(changes), ...handlers, ...attributes }, children);
}

const count = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const symbol = (letter) => (letter === "." ? "✓" : letter);
const starred = (cell) => cell.name + cell.footnotes;
const quiet = (...children) => el("p", { class: "quiet" }, children);
const block = (text) => el("pre", { tabindex: 0 }, text);
const section = (title, text) => text && [el("h3", {}, title), block(text)];
const row = (tag, texts) => el("tr", {}, texts.map((text) => el(tag, {}, text)));

function outcomeText(letter, cell) {
  return data.outcomes[letter] + (cell.mayFail && isFailing(letter) ? " (allowed)" : "");
}

function outcomeClass(letter, cell) {
  if (isFailing(letter)) return cell.mayFail ? "allowed" : "bad";
  if (letter === "?") return "odd";
  return ".X".includes(letter) ? "good" : "idle";
}

function marginText(value) {
  if (value === null) return "∞";
  if (value >= 1000) return value.toExponential(0);
  return value && value < 0.005 ? "<0.01" : value.toFixed(value < 10 ? 2 : 0);
}

function durationText(value) {
  if (value >= 1) return `${value.toFixed(1)} s`;
  return value >= 1e-3 ? `${(value * 1e3).toFixed(0)} ms` : `${(value * 1e6).toFixed(0)} µs`;
}

function facts(head, rows) {
  return el("table", { class: "facts" }, head && row("th", head), rows.map((texts) => row("td", texts)));
}

function hint([id, advice, line]) {
  const words = advice.split("`").map((part, n) => (n % 2 ? el("code", {}, part) : part));
  return el("p", { class: "hint", title: line }, el("b", {}, `Hint (${id}). `), words);
}

function command(text) {
  const shown = el("pre", {}, text);
  const onclick = async ({ target }) => {
    try {
      await navigator.clipboard.writeText(text);
      target.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(shown);
    }
  };
  return el("div", { class: "command" }, shown, el("button", { onclick }, "Copy"));
}

function some(items, most, draw) {
  const shown = items.slice(0, most).map((item, n) => [n > 0 && ", ", draw(item)]);
  return [shown, items.length > most && ` and ${count(items.length - most)} more`];
}
