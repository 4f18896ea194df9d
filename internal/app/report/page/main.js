// The frame of the page: its title, tabs and theme.

function summaryTab(tab) {
  return h("div",
    tab.notes?.map((note) => h("p.note", note)),
    tab.tiles && h("div.tiles", tab.tiles.map((t) => h("div.card", h("div.faint", t.label), h("div.value", t.value), h("div.faint", t.detail)))),
    tab.sections?.map((s) => h("section", h("h2", s.title),
      s.charts && h("div.charts", s.charts.map(chartCard)),
      s.tables?.map((t) => h("div.card.sheet", t.title ? fold(t.title, () => table(t.rows), !t.folded) : table(t.rows))))));
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
}

unpack(0).then((page) => {
  const tabs = [...page.tabs.map((t) => ({ name: t.name, build: () => summaryTab(t) })), { name: "Trajectories", build: () => viewerTab(page) }];
  for (const t of tabs) t.link = h("a", { href: "#" + t.name.toLowerCase() }, t.name);
  document.title = `${page.title} · memroll`;
  fill(document.querySelector("header"),
    h("h1", h("span.faint", "memroll"), page.title), h("nav", tabs.map((t) => t.link)),
    h("button", { "aria-label": "Switch between light and dark", title: "Light or dark", click: switchTheme }, "◐"));
  const show = () => {
    const current = tabs.find((t) => t.link.hash === location.hash.split("/")[0]) ?? tabs[0];
    for (const t of tabs) t.link.setAttribute("aria-current", t === current && "page");
    fill(document.querySelector("main"), page.warnings?.map((w) => h("p.note.warning", w)), (current.node ??= current.build()));
  };
  addEventListener("hashchange", () => { show(); scrollTo(0, 0); });
  show();
});
