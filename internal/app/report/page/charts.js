// Line and bar charts, drawn at the width that they get so that text keeps its size.

const COLORS = 8;
const color = (n) => "c" + (n % COLORS);

// Each line has a mark of its own, so colour is never the only difference.
const MARKS = [
  "M-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0", "M-3.2-3.2h6.4v6.4h-6.4z", "M0-4.5L4.2 3.2H-4.2z", "M0-4.5L4.5 0L0 4.5L-4.5 0z",
  "M0 4.5L4.2-3.2H-4.2z", "M-1.4-4.4h2.8v3h3v2.8h-3v3h-2.8v-3h-3v-2.8h3z", "M4.5 0L-3.2 4.2V-4.2z",
];
const mark = (n, x, y) => svg("path.mark", { d: MARKS[n % MARKS.length], transform: `translate(${x} ${y})` });

function figure(value) {
  const size = Math.abs(value);
  if (size !== 0 && size < 1e-3) return Number(value.toPrecision(3)).toExponential();
  return value.toLocaleString("en", size >= 1e3 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

// Returns round values, about `most` of them, from at or below low to at or above high.
function ticks(low, high, most, whole = false) {
  if (high <= low) high = low + 1;
  const rough = (high - low) / Math.max(most, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max([1, 2, 2.5, 5, 10].map((m) => m * power).find((s) => s >= rough && !(whole && s === 2.5)), whole ? 1 : 0);
  const values = [];
  for (let i = Math.floor(low / step + 1e-9); i <= Math.ceil(high / step - 1e-9); i++) values.push(i * step + 0);
  return values;
}

const scale = (low, high, from, to) => (v) => from + ((v - low) / (high - low)) * (to - from);
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = "12px system-ui, sans-serif";
const widest = (texts) => Math.max(0, ...texts.map((t) => ruler.measureText(t).width));

function swatch(n) {
  return svg(`svg.swatch.${color(n)}`, { viewBox: "-10 -6 20 12", "aria-hidden": true }, svg("path.line", { d: "M-10 0h20" }), mark(n, 0, 0));
}

function drawLines(chart, lines, width, readout) {
  const seeds = (chart.seeds ?? []).filter((s) => lines.some((l) => l.color === s.color));
  const points = [...lines, ...seeds].flatMap((l) => l.points);
  const xs = [...new Set(points.map((p) => p[0]))].sort((a, b) => a - b);
  const values = points.flatMap((p) => p.slice(1));
  const top = values.reduce((a, b) => Math.max(a, b), chart.top);
  const yTicks = ticks(values.reduce((a, b) => Math.min(a, b), 0), top, 5);
  const height = chart.wide && width > 700 ? 290 : 230;
  const [left, right, bottom] = [widest(yTicks.map(figure)) + 32, width - 14, height - 40];
  const [first, last] = xs.length > 1 ? [xs[0], xs.at(-1)] : [xs[0] - 1, xs[0] + 1];
  const x = scale(first, last, left + 6, right), y = scale(yTicks[0], yTicks.at(-1), bottom, 10);
  const xTicks = xs.length > 1 ? ticks(first, last, (right - left) / 70, true).filter((t) => t >= first && t <= last) : xs;
  const path = (list) => "M" + list.map(([a, b]) => `${x(a).toFixed(1)} ${y(b).toFixed(1)}`).join("L");

  // A stage begins between two batches, or at a version. A name that would cover another is left out.
  let taken = -Infinity;
  const stages = (chart.stages ?? []).filter((s) => s.at >= first && s.at < last).map((s) => {
    const from = x(chart.x === "batch" ? s.at + 0.5 : s.at), end = from + 6 + widest([s.name]);
    const named = from >= taken && end <= width;
    if (named) taken = end;
    return svg(s.color < 0 ? "g" : "g." + color(s.color), svg("title", `${s.name} begins with batch ${s.at + 1}`),
      svg("path.stage", { d: `M${from} 0V${bottom}` }), named && svg("text", { x: from + 4, y: 8 }, s.name));
  });

  const cursor = svg("path.cursor");
  const drawing = svg("svg", { width, height, tabindex: 0, role: "img", "aria-label": `${chart.title}: ${chart.unit} by ${chart.x}. The arrow keys read out values.` },
    yTicks.map((t) => [svg(t === 0 ? "path.axis" : "path.grid", { d: `M${left} ${y(t)}H${right}` }), svg("text.end", { x: left - 7, y: y(t) + 4 }, figure(t))]),
    xTicks.map((t) => [svg("path.axis", { d: `M${x(t)} ${bottom}v4` }), svg("text.middle", { x: x(t), y: bottom + 17 }, figure(t))]),
    svg("text.middle", { x: (left + right) / 2, y: height - 4 }, chart.x),
    svg("text.middle", { transform: `translate(11 ${bottom / 2 + 5}) rotate(-90)` }, chart.unit),
    stages,
    seeds.map((s) => svg("g." + color(s.color), svg("path.seed", { d: path(s.points) + "h0" }))),
    lines.filter((l) => l.points.length > 0).map((l, n) => {
      const every = l.points.length <= 16 ? 1 : Math.ceil(l.points.length / 8);
      const marked = l.points.filter((_, i) => every === 1 || (chart.lines.length > 1 && (i + n * 2) % every === 0));
      return svg("g." + color(l.color),
        l.points[0].length > 2 && svg("path.band", { d: path([...l.points.map((p) => [p[0], p[2]]), ...l.points.map((p) => [p[0], p[3]]).reverse()]) + "z" }),
        svg("path.line", { d: path(l.points) }), marked.map((p) => mark(l.color, x(p[0]), y(p[1]))));
    }), cursor);

  let at = xs.length - 1;
  const point = (i) => {
    at = Math.max(0, Math.min(i, xs.length - 1));
    cursor.setAttribute("d", `M${x(xs[at])} 10V${bottom}`);
    fill(readout, h("div.faint", `${chart.x.split(" (")[0]} ${figure(xs[at])}`), lines.map((l) => {
      const p = l.points.find((q) => q[0] === xs[at]);
      return p && h("div", swatch(l.color), h("span", l.name), h("b", figure(p[1]), p.length > 2 && ` [${figure(p[2])}, ${figure(p[3])}]`));
    }));
    const leftward = x(xs[at]) > width / 2;
    Object.assign(readout.style, { left: leftward ? "" : x(xs[at]) + 12 + "px", right: leftward ? width - x(xs[at]) + 12 + "px" : "" });
  };
  const clear = () => { fill(readout); cursor.removeAttribute("d"); };
  drawing.onpointermove = (e) => {
    const from = e.clientX - drawing.getBoundingClientRect().left;
    point(xs.reduce((best, v, i) => (Math.abs(x(v) - from) < Math.abs(x(xs[best]) - from) ? i : best), 0));
  };
  drawing.onkeydown = (e) => {
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: xs.length - 1 }[e.key];
    if (to !== undefined) { e.preventDefault(); point(to); }
  };
  drawing.onfocus = () => point(at);
  drawing.onpointerleave = drawing.onblur = clear;
  return drawing;
}

// Of several parts, one that goes to the left is a cost, and its name says so. A single value keeps its sign.
const partFigure = (chart, value) => figure(chart.parts.length > 1 ? Math.abs(value) : value);

function drawBars(chart, width) {
  const sum = (b, sign) => (b.values ?? []).filter((v) => v * sign > 0).reduce((a, v) => a + v, 0);
  const ends = chart.bars.flatMap((b) => [sum(b, -1), sum(b, 1), ...(b.interval ?? []), ...(b.seeds ?? [])]);
  const [names, texts] = [widest(chart.bars.map((b) => b.name)), widest(chart.bars.map((b) => b.text))];
  // Where a bar would be squeezed, its name and figure go on a line above it.
  const stacked = width - names - texts < Math.max(width / 2, 260);
  const [left, right, pitch] = stacked ? [14, width - 14, 44] : [names + 14, width - texts - 22, 28];
  const marks = ticks(Math.min(0, ...ends), Math.max(chart.top, ...ends), Math.min((right - left) / 60, 10));
  const x = scale(marks[0], marks.at(-1), left, right), bottom = chart.bars.length * pitch + 6;
  const shorten = (name) => {
    let text = [...name.slice(0, 300)];
    while (stacked && text.length > 4 && widest([text.join("")]) > right - left - texts - 12) text = [...text.slice(0, -3), "…"];
    return text.join("");
  };
  return svg("svg", { width, height: bottom + 40, role: "img", "aria-label": `${chart.title}: ${chart.bars.map((b) => `${b.name}, ${b.text}`).join("; ")}` },
    marks.map((t) => [!stacked && svg(t === 0 ? "path.axis" : "path.grid", { d: `M${x(t)} 0V${bottom}` }), svg("path.axis", { d: `M${x(t)} ${bottom}v4` }),
      svg("text.middle", { x: x(t), y: bottom + 17 }, figure(Math.abs(t) < 1e-12 ? 0 : t))]),
    svg("path.axis", { d: `M${left} ${bottom}H${right}` }),
    svg("text.middle", { x: (left + right) / 2, y: bottom + 36 }, chart.unit),
    chart.bars.map((b, row) => {
      const middle = (row + 1) * pitch - 12, line = stacked ? middle - 14 : middle + 4, reach = { 1: 0, "-1": 0 };
      return svg("g",
        svg(stacked ? "text.name" : "text.name.end", { x: stacked ? left : left - 10, y: line }, shorten(b.name), svg("title", b.name)),
        svg("text.name.end", { x: stacked ? right : width - 2, y: line }, b.text),
        stacked && svg("path.axis", { d: `M${x(0)} ${middle - 10}v20` }),
        b.values?.map((v, i) => {
          if (!v) return null;
          const from = x(reach[Math.sign(v)]), to = x((reach[Math.sign(v)] += v));
          return svg(`rect.${color(chart.parts[i].color)}`, { x: Math.min(from, to), y: middle - 9, width: Math.max(Math.abs(to - from), 1.5), height: 18 },
            svg("title", `${chart.parts[i].name}: ${partFigure(chart, v)} ${chart.unit}`));
        }),
        b.seeds?.map((v) => svg("path.tick", { d: `M${x(v)} ${middle - 11}v6m0 10v6` })),
        b.interval && [svg("path.whisker", { d: `M${x(b.interval[1])} ${middle - 4}v8m0-4H${x(b.interval[2])}m0-4v8` }),
          svg("circle.estimate", { cx: x(b.interval[0]), cy: middle, r: 3 })]);
    }));
}

function numbers(chart) {
  if (chart.bars) {
    return [["", ...chart.parts.map((p) => p.name), ""], ...chart.bars.map((b) => [b.name, ...chart.parts.map((_, i) => (b.values ? partFigure(chart, b.values[i]) : "")), b.text])];
  }
  const lines = [...chart.lines, ...(chart.seeds ?? [])];
  const byX = lines.map((l) => new Map(l.points.map((p) => [p[0], figure(p[1])])));
  const xs = [...new Set(byX.flatMap((m) => [...m.keys()]))].sort((a, b) => a - b);
  return [[chart.x, ...lines.map((l) => l.name || chart.unit)], ...xs.map((at) => [figure(at), ...byX.map((m) => m.get(at) ?? "")])];
}

// One batch makes no curve, so each line becomes a bar.
function asBars(chart) {
  const [first, ...rest] = chart.lines?.flatMap((l) => l.points) ?? [];
  if (chart.seeds || first?.length !== 2 || rest.some((p) => p[0] !== first[0])) return chart;
  const bars = chart.lines.map((l) => ({ name: l.name || `${chart.x} ${figure(first[0])}`, values: [l.points[0][1]], text: figure(l.points[0][1]) }));
  return { ...chart, lines: undefined, parts: [{ name: chart.unit, color: 0 }], bars };
}

function chartCard(chart) {
  chart = asBars(chart);
  const card = h(chart.wide ? "figure.card.wide" : "figure.card", h("figcaption", h("h3", chart.title), h("p.faint", chart.caption)));
  if (!chart.lines && !chart.bars) {
    card.append(h("p.empty", chart.empty));
    return card;
  }
  const plot = h("div.plot"), readout = h("div.readout", { "aria-live": "polite" }), hidden = new Set();
  let width = 0;
  const draw = () => fill(plot, chart.bars ? drawBars(chart, width) : [drawLines(chart, chart.lines.filter((l) => !hidden.has(l)), width, readout), readout]);
  const toggle = (l) => (e) => {
    if (!hidden.delete(l) && hidden.size < chart.lines.length - 1) hidden.add(l);
    e.currentTarget.setAttribute("aria-pressed", !hidden.has(l));
    draw();
  };
  const legend = chart.bars
    ? [chart.parts.map((p) => p.name !== chart.unit && h("span", h("i." + color(p.color)), p.name)),
      chart.whisker && h("span", svg("svg.swatch", { viewBox: "-10 -6 20 12" }, svg("path.whisker", { d: "M-9-4v8m0-4H9m0-4v8" }), svg("circle.estimate", { r: 3 })), chart.whisker)]
    : chart.lines.map((l) => l.name && h("button", { "aria-pressed": "true", title: "Hide or show this line", click: toggle(l) }, swatch(l.color), l.name));
  card.append(h("div.legend", legend), plot, fold("Numbers", () => table(numbers(chart))));
  new ResizeObserver(() => requestAnimationFrame(() => {
    if (plot.clientWidth && plot.clientWidth !== width) { width = plot.clientWidth; draw(); }
  })).observe(plot);
  return card;
}
