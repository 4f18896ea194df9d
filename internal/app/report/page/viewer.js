// The trajectory viewer: a group's members side by side, aligned by chunk and question.

const OPS = ["create", "read", "update", "delete", "scratchpad", "answer", "search", "open_url"];
const MOST_COLUMNS = 4;

const opClass = (op) => (op === "action" ? opClass("answer") : OPS.includes(op) ? color(OPS.indexOf(op)) : "other");
const text = (content) => content && h("div.text", { dir: "auto" }, content);
const goldMark = (note) => note?.gold && h("span.gold", { title: "By a string heuristic, this text spells a gold answer." }, "★ spells gold");
const spans = (passage) => (passage.spans ?? []).map((s) => (s.evidence ? h("mark", { title: "Gold evidence, by the task's labels" }, s.text) : s.text));
const isShort = (passage) => (passage.spans ?? []).reduce((n, s) => n + s.text.length, 0) < 700;
const labelled = (label, ...content) => h("div.row", h("span.label", label), h("div", content));
const passageRow = (p) => labelled(p.label, text(spans(p)));

// A reward that may be any number is neither right nor wrong, so it gets no sign.
function verdictSign(group, score) {
  if (score === undefined) return h("span.sign.bad", { title: "failed" }, "!");
  if (group.shaped) return null;
  return h(`span.sign.${score === 1 ? "good" : score === 0 ? "bad" : "partial"}`, score === 1 ? "✓" : score === 0 ? "✗" : "◐");
}

function taskCard(group) {
  if (group.played) return h("section.card", h("h3", "Task ", group.task), group.fields && fold("Its fields", () => h("div.raw", text(group.fields))));
  const questions = group.questions ?? [];
  const golds = (q) => q.golds?.join(" | ") ?? "(unanswerable)";
  const evidence = (q) => h("div.evidence", q.evidence?.map(passageRow) ?? h("p.faint", "The task labels no evidence."));
  const only = (q) => [labelled("question", h("b", text(q.text))), labelled("gold answer", text(golds(q))),
    q.evidence && labelled("evidence", q.evidence.length <= 2 && q.evidence.every(isShort) ? evidence(q) : fold(count(q.evidence.length, "document"), () => evidence(q)))];
  const list = () => questions.map((q, i) => h("div.question", fold([`${i + 1}. ${q.text} → `, h("b", golds(q))], () => evidence(q))));
  return h("section.card", h("h3", "Task ", group.task),
    questions.length === 1 ? only(questions[0]) : fold(`${questions.length} questions with their gold answers; open one for its evidence`, list, questions.length <= 10),
    group.documents && fold(`The task's ${count(group.documents.length, "document")}`, () => h("div.evidence", group.documents.map(passageRow))));
}

function actionRow(a, verdict) {
  const applied = a.outcome === "applied";
  return h(applied ? "div.row.action" : "div.row.action.refused",
    h("span.op." + opClass(a.op), a.op, a.id && ` #${a.id}`),
    h("div", !applied && h("span.outcome", "refused: " + a.outcome),
      a.was?.text && h("del", text([a.was.text, goldMark(a.was)])),
      text(a.text && [a.text, goldMark(a), applied && a.op === "answer" && verdict && h("span.verdict", verdict)])));
}

function storeAfter(member, step) {
  const entries = new Map();
  for (const s of member.steps) {
    for (const a of s.actions ?? []) {
      if (a.outcome === "applied" && (a.op === "create" || a.op === "update")) entries.set(a.id, a);
      if (a.outcome === "applied" && a.op === "delete") entries.delete(a.id);
    }
    if (s === step) break;
  }
  return entries;
}

function stepBlock(group, member, s) {
  const found = [
    s.scratchpad?.text && labelled("had notes", text([s.scratchpad.text, goldMark(s.scratchpad)])),
    s.query && labelled("had query", text(s.query)),
    s.retrieved?.map((e) => labelled(e.id ? `retrieved #${e.id}` : "shown",
      text([e.text, goldMark(e), e.score !== undefined && h("span.score", { title: "cosine similarity to the query" }, e.score.toFixed(2))]))),
  ].flat().filter(Boolean);
  const size = found.reduce((n, row) => n + row.textContent.length, 0);
  const store = member.skipped ? undefined : storeAfter(member, s);
  const prompt = () => text(s.prompt.length > 1 ? [s.prompt[0], spans(group.chunks[s.chunk]), s.prompt[1]] : s.prompt[0]);
  return h("div.step",
    h("div.faint", h("b", `step ${s.number}`), s.facts && " · " + s.facts),
    group.played && s.seen?.length < 700 ? labelled("observed", text(s.seen)) : s.seen && fold("What the step observed", () => h("div.chunk", { tabindex: 0 }, text(s.seen)), true),
    found.length > 0 && h("div.found", size < 900 ? found : fold([`Memory in the prompt: ${count(s.retrieved?.length ?? 0, "entry", "entries")}`,
      s.scratchpad?.text && " and the scratchpad", goldMark([s.scratchpad, ...(s.retrieved ?? [])].find((n) => n?.gold))], () => found)),
    s.thinking && h("div.thinking", fold("Thinking", () => text(s.thinking), s.thinking.length < 500)),
    s.actions ? s.actions.map((a) => actionRow(a, s.verdict)) : (s.reply || !s.verdict) && labelled("no action", text(s.reply?.length > 300 ? s.reply.slice(0, 300) + "…" : s.reply)),
    s.verdict && !s.actions?.some((a) => a.op === "answer" && a.outcome === "applied") && labelled("no answer", h("span.verdict", s.verdict)),
    s.reward !== undefined && labelled("reward", text(figure(s.reward))),
    s.warning && h("p.warning", s.warning),
    h("div.more",
      store?.size > 0 && fold(`Store (${store.size})`, () => [...store].map(([id, e]) => labelled("#" + id, text([e.text, goldMark(e)])))),
      s.reply && fold("Reply", () => h("div.raw", text(s.reply))),
      s.prompt && fold("Prompt", () => h("div.raw", { tabindex: 0 }, prompt()))));
}

function chunkBlock(passage) {
  const marked = passage.spans?.some((s) => s.evidence);
  const title = [passage.label, marked && h("mark.tag", "gold evidence")];
  if (!passage.spans) return h("div.faint", title);
  if (isShort(passage)) return h("div.chunk", h("div.faint", title), text(spans(passage)));
  return [fold(title, () => h("div.chunk", { tabindex: 0 }, text(spans(passage)))),
    marked && h("div.chunk.excerpt", { tabindex: 0 }, passage.spans.filter((s) => s.evidence).map((s) => text(["… ", h("mark", s.text)])))];
}

function timeline(group, members) {
  const stages = new Map();
  members.forEach((m, column) => m.steps?.forEach((s) => {
    const name = `${s.stage.asking}/${s.stage.index}`;
    if (!stages.has(name)) stages.set(name, { ...s.stage, columns: members.map(() => []) });
    stages.get(name).columns[column].push(s);
  }));
  const sorted = [...stages.values()].sort((a, b) => Number(!!a.asking) - Number(!!b.asking) || a.index - b.index);
  const head = (m) => [verdictSign(group, m.score), h("b", m.name), h("span.faint", m.result)];
  const node = h("div.timeline", h("div.columns.heads", members.map((m) => h("div", head(m)))), sorted.map((stage) => {
    const firsts = stage.columns.map((steps) => steps[0]).filter(Boolean);
    const shared = firsts.every((s) => s.chunk === firsts[0].chunk && s.stage.title === stage.title);
    const shown = (s) => s.chunk !== undefined && chunkBlock(group.chunks[s.chunk]);
    return h("section.card.stage", shared ? [h("h3", stage.title), shown(firsts[0])] : h("h3", stage.asking ? "Answering" : "Reading"),
      h("div.columns", stage.columns.map((steps, i) => h("div.column", h("div.who", head(members[i])),
        steps.length === 0 ? h("p.faint", "No step here.") : !shared && [h("b", steps[0].stage.title), shown(steps[0])],
        steps.map((s) => stepBlock(group, members[i], s))))));
  }));
  node.style.setProperty("--columns", members.length);
  return node;
}

const square = (op, refused) => h(`i.${opClass(op)}${refused ? ".refused" : ""}`, { title: op }, op === "search" ? "W" : op[0].toUpperCase());
const actionsOf = (member) => (member.steps ?? []).flatMap((s) => s.actions ?? []);

// A strip has a member's actions in order or, if asked to tally, the number of each that was applied.
function strip(member, ops, tally) {
  const actions = actionsOf(member);
  return h("span.strip", { "aria-hidden": true }, tally
    ? ops.map((op) => h("span", square(op), String(actions.filter((a) => a.op === op && a.outcome === "applied").length)))
    : actions.map((a) => square(a.op, a.outcome !== "applied")));
}

function groupView(group) {
  const ranked = group.members.toSorted((a, b) => (b.score ?? -Number.MAX_VALUE) - (a.score ?? -Number.MAX_VALUE));
  let chosen = [...new Set([ranked[0], ranked.at(-1)])];
  const body = h("div");
  const ops = [...new Set(group.members.flatMap(actionsOf).map((a) => a.op))].sort((a, b) => OPS.indexOf(a) - OPS.indexOf(b));
  const tally = group.members.some((m) => actionsOf(m).length > 18);
  const buttons = group.members.map((m) => h("button.member", {
    title: m.result,
    click: () => {
      chosen = chosen.includes(m) ? (chosen.length > 1 ? chosen.filter((c) => c !== m) : chosen) : [...chosen, m].slice(-MOST_COLUMNS);
      show();
    },
  }, h("span", verdictSign(group, m.score), h("b", m.name), (group.shaped ? m.score !== undefined : m.score % 1 > 0) && h("span.faint", "· " + figure(m.score))), !m.skipped && strip(m, ops, tally)));
  const show = () => {
    buttons.forEach((b, i) => b.setAttribute("aria-pressed", chosen.includes(group.members[i])));
    fill(body, timeline(group, chosen));
  };
  show();
  return [group.notes?.map((note) => h("p.note", note)), taskCard(group),
    h("section.card", h("h3", "Members"), h("p.faint", `Choose up to ${MOST_COLUMNS} to set side by side. The best and the worst come first. Each shows its ${tally ? "counts of applied actions" : "actions in order"}.`),
      h("div.members", buttons),
      h("div.legend", ops.map((op) => h("span", h("span.strip", square(op)), op)),
        !group.played && [h("span", h("mark.tag", "gold evidence"), "by the task's labels"), h("span", goldMark({ gold: true }), "by a string heuristic")])),
    body];
}

function viewerTab(page) {
  if (!page.groups) return h("p.empty", "No trajectories yet. They appear once a run has written a batch, or an evaluation has finished.");
  const body = h("div.group");
  const menu = h("select", { "aria-label": "Group", change: () => open(menu.selectedIndex) },
    [...new Set(page.groups.map((g) => g.folder))].map((folder) =>
      h("optgroup", { label: folder }, page.groups.filter((g) => g.folder === folder).map((g) => h("option", g.title)))));
  const node = h("div", h("div.toolbar",
    h("button", { "aria-label": "Previous group", title: "Previous group: [", click: () => open(menu.selectedIndex - 1) }, "‹"), menu,
    h("button", { "aria-label": "Next group", title: "Next group: ]", click: () => open(menu.selectedIndex + 1) }, "›"),
    h("p.faint", page.sampled?.join(" "))), body);
  async function open(i) {
    if (!page.groups[i]) return;
    menu.selectedIndex = i;
    history.replaceState(null, "", `#trajectories/${i}`);
    const group = await unpack(i + 1);
    if (menu.selectedIndex !== i) return;
    fill(body, groupView(group)).dataset.group = page.groups[i].id;
  }
  addEventListener("keydown", (e) => {
    const by = { "[": -1, "]": 1 }[e.key];
    if (by && node.isConnected && !e.metaKey) open(menu.selectedIndex + by);
  });
  const linked = Number(location.hash.split("/")[1]);
  open(page.groups[linked] ? linked : page.groups.findIndex((g) => g.first));
  return node;
}
