"use strict";
// Data reaches the page only as text nodes and attribute values, by way of this file.

// Spells out what could hide or reorder text, as trace.Visible does.
function visible(text) {
  return text.replaceAll("\r\n", "\n").replace(/(?![\n\t])[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (c) => `⟨U+${c.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}⟩`);
}

// Block 0 is the page, and block n its nth group.
async function unpack(n) {
  const packed = document.querySelectorAll('script[type="application/gzip"]')[n].textContent;
  const bytes = Uint8Array.from(atob(packed), (c) => c.charCodeAt(0));
  const text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  return JSON.parse(text, (_, v) => (typeof v === "string" ? visible(v) : v ?? undefined));
}

// A name is "tag.class.class". Children may be nested lists, and false ones are left out.
function build(namespace, name, children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElementNS(namespace, tag);
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [key, value] of Object.entries(children.shift())) {
      if (typeof value === "function") node.addEventListener(key, value);
      else if (value !== undefined && value !== false) node.setAttribute(key, value);
    }
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const h = (name, ...children) => build("http://www.w3.org/1999/xhtml", name, children);
const svg = (name, ...children) => build("http://www.w3.org/2000/svg", name, children);

// A fold builds its content when it is first opened.
function fold(title, content, open = false) {
  const node = h("details", h("summary", title));
  const show = () => node.open && node.children.length === 1 && node.append(h("div.folded", content()));
  node.addEventListener("toggle", show);
  node.open = open;
  show();
  return node;
}

const count = (n, one, many = one + "s") => `${n} ${n === 1 ? one : many}`;

function table([header, ...rows]) {
  const numeric = header.map((_, i) => i > 0 && rows.every((row) => /^([-+<]?\d[^a-z]*( ?[a-z]{1,3})?|-|)$/.test(row[i] ?? "")));
  const cell = (tag) => (text, i) => h(numeric[i] ? tag + ".number" : tag, text);
  return h("div.scroll", { tabindex: 0 }, h("table",
    h("thead", h("tr", header.map(cell("th")))),
    h("tbody", rows.map((row) => h("tr", row.map(cell("td")))))));
}
