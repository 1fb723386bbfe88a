// Builds the page's elements. Strings only ever become text nodes, so a user's text stays text.

const MAX_ROWS = 100;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child != null));
  return made;
}

const paragraph = (...children) => element("p", {}, ...children);
const link = (href, text) => element("a", { href }, text);
const status = (word) => element("span", { className: `status ${word}` }, word);
const count = (number) => number.toLocaleString("en");
const moment = (text) => new Date(text).toLocaleString();

// Only a web address becomes a link, whatever a client has sent.
const jobLink = ({ job_url: href }, text) =>
  /^https?:\/\//.test(href) ? element("a", { href, rel: "noreferrer", target: "_blank" }, text) : null;

function tally({ add, change, remove, import: imported, forget }) {
  const part = (className, text) => element("span", { className: `status ${className}` }, text);
  const title = `${add} to add, ${change} to change, ${remove} to destroy`;
  return element(
    "span", { className: "tally", title },
    part(add ? "succeeded" : "", `+${count(add)} `),
    part(change ? "critical" : "", `~${count(change)} `),
    part(remove ? "failed" : "", `-${count(remove)}`),
    imported ? `, ${count(imported)} imported` : null,
    forget ? `, ${count(forget)} forgotten` : null,
  );
}

function duration(microseconds) {
  const seconds = microseconds / 1e6;
  if (seconds < 1) return `${+(seconds * 1000).toPrecision(3)}\u00a0ms`;
  if (seconds < 120) return `${+seconds.toPrecision(3)}\u00a0s`;
  return `${Math.floor(seconds / 60)}\u00a0min ${Math.floor(seconds % 60)}\u00a0s`;
}

// Only the first `most` items become rows, however many there are.
function section(title, headings, items, cells, { empty = "None.", most = MAX_ROWS } = {}) {
  const row = (tag, values) => element("tr", {}, ...values.map((value) => element(tag, {}, value)));
  const rows = items.slice(0, most).map((item) => row("td", cells(item)));
  return element(
    "section",
    { id: title.toLowerCase().replaceAll(" ", "-") },
    element("h2", {}, title),
    rows.length ? element("table", {}, row("th", headings), ...rows) : paragraph(empty),
    items.length > most ? paragraph(`And ${count(items.length - most)} more.`) : null,
  );
}

// Leaves what has not changed alone, so that a selection or the focus survives a refresh.
function fill(parent, ...children) {
  if (parent.children.length !== children.length) return parent.replaceChildren(...children);
  children.forEach((child, index) => {
    if (!parent.children[index].isEqualNode(child)) parent.children[index].replaceWith(child);
  });
}
