// Only what is in view is drawn, a mark to a few pixels, so the history's length does not matter.
// Every string from the data goes in through textContent.
"use strict";

const LANE = 46, GUTTER = 170, AXIS = 22, ROW = 20, MAX_LANES = 150, NARROWEST = 8, LABEL_ROOM = 7;
const MAX_LIST_HEIGHT = 16e6;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const svg = byId("timeline");
const steps = data.steps.map(([ms, client, fault, text], index) => ({ index, ms, client, fault, text }));
const indexOf = (number) => number - data.first;
const evidence = new Set(data.findings.flatMap((it) => it.steps.map((step) => indexOf(step.number))));
const accused = Map.groupBy(data.findings.flatMap((it) => it.records), (it) => `${it.topic}-${it.partition}`);
const lanes = makeLanes();
const rowHeight = Math.min(ROW, MAX_LIST_HEIGHT / steps.length);
let view = { from: 0, span: steps.length };
let chosen = -1;

function makeLanes() {
  const clients = new Map();
  const laneOf = (client) => {
    const name = client === null ? "cluster" : client || "(no client id)";
    return clients.get(client) ?? clients.set(client, { name, steps: [], bars: [], cells: [] }).get(client);
  };
  steps.filter((step) => step.client !== null || step.fault).forEach((step) => laneOf(step.client).steps.push(step));
  for (const [first, last, outcome, name] of data.transactions) {
    const bar = { from: indexOf(first), to: last === null ? steps.length : indexOf(last), outcome, name };
    laneOf(steps[bar.from].client).bars.push(bar);
  }
  const logs = data.logs.map(({ name, stable, end, cells }) => ({
    name, stable, note: `stable ${stable}, end ${end}`, steps: [], bars: [],
    cells: cells.map(([number, first, last, kind, key]) => ({ index: indexOf(number), first, last, kind, key })),
  }));
  const shown = [[...clients.values()], logs].map((some) => some.slice(0, MAX_LANES));
  const hidden = clients.size + logs.length - shown.flat().length;
  return shown.flat().concat(hidden ? [{ name: `${hidden} more lanes`, note: "see the steps", steps: [], bars: [], cells: [] }] : []);
}

function draw(tag, attributes, text, hint) {
  const node = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  if (text) node.textContent = text;
  if (hint) node.appendChild(document.createElementNS(svg.namespaceURI, "title")).textContent = hint;
  return node;
}

const scale = () => (svg.clientWidth - GUTTER) / Math.max(view.span, 1);
const xOf = (index) => GUTTER + (index + 0.5 - view.from) * scale();
const seconds = (ms) => `${(ms / 1000).toFixed(3)} s`;
const clipped = (text, pixels) => (text.length * 6.3 <= pixels ? text : pixels < 30 ? "" : `${text.slice(0, pixels / 6.3 - 1)}…`);

/** The items in view, leaving out ordinary ones that would fall on the same pixels as the last. */
function visible(items, matters = () => false) {
  const gap = 3 / scale(), last = [-Infinity, -Infinity];
  return items.filter((item) => {
    if (item.index < view.from - 1 || item.index > view.from + view.span) return false;
    const rank = Number(matters(item)), shown = item.index - last[rank] >= gap;
    if (shown) last[rank] = item.index;
    return shown;
  });
}

function drawClient(lane, top, height) {
  const gap = 3 / scale(), lastOf = {};
  for (const { from, to, outcome, name } of lane.bars) {
    if (to < view.from - 1 || from > view.from + view.span || to - (lastOf[outcome] ?? -Infinity) < gap) continue;
    lastOf[outcome] = to;
    const x = Math.max(xOf(from) - LABEL_ROOM, 0), width = Math.min(xOf(to) + LABEL_ROOM - x, svg.clientWidth);
    draw("rect", { x, y: top + 6, width, height: 20, rx: 6, class: `bar ${outcome}` }, "", `${name}: ${outcome}`);
  }
  const matters = (step) => step.fault || evidence.has(step.index);
  const shown = visible(lane.steps, matters);
  for (const step of shown) {
    const x = xOf(step.index), kind = `${step.fault ? "fault" : ""} ${evidence.has(step.index) ? "evidence" : ""}`;
    if (step.fault) draw("line", { x1: x, x2: x, y1: AXIS, y2: height, class: "fault" });
    const dot = draw("circle", { cx: x, cy: top + 16, r: matters(step) ? 5 : 3, class: kind }, "", step.text);
    dot.dataset.step = step.index;
  }
  let free = 0;
  for (const step of scale() > 70 ? shown : shown.filter(matters)) {
    const x = xOf(step.index) - 5, text = clipped(step.client === null ? step.text : step.text.split(" ")[0], svg.clientWidth - x);
    if (x < free || !text) continue;
    draw("text", { x, y: top + 39, class: step.fault ? "alarm" : "faint" }, text);
    free = x + (text.length + 1) * 7;
  }
}

function drawLog(lane, top) {
  const records = accused.get(lane.name) ?? [];
  const matters = (cell) => records.some(({ offset }) => cell.first <= offset && offset <= cell.last);
  const width = Math.max(2, Math.min(scale() - 2, 70));
  for (const cell of visible(lane.cells, matters)) {
    const { index, first, last, kind, key } = cell, x = xOf(index) - width / 2;
    const offsets = first === last ? `${first}` : `${first}–${last}`, sign = { commit: "✓", abort: "✗" }[kind];
    const hint = `${lane.name} at ${offsets}: ${sign ? `${kind} marker` : `${kind}, key ${key}`}`;
    const shape = { x, y: top + 6, width, height: 20, rx: sign ? 10 : 2 };
    draw("rect", { ...shape, class: `cell ${kind} ${matters(cell) ? "evidence" : ""}` }, "", hint).dataset.step = index;
    if (width < 12) continue;
    draw("text", { x: xOf(index), y: top + 20, "text-anchor": "middle" }, sign ?? clipped(key ?? "", width));
    draw("text", { x: xOf(index), y: top + 39, "text-anchor": "middle", class: "faint" }, clipped(offsets, width + 8));
  }
  const held = lane.cells.find((cell) => cell.first >= lane.stable), edge = held ?? lane.cells.at(-1);
  if (!edge) return;
  const x = xOf(edge.index) + (held ? -1 : 1) * (width / 2 + 3);
  draw("line", { x1: x, x2: x, y1: top + 2, y2: top + 30, class: "stable" }, "", `stable offset ${lane.stable}`);
}

function render() {
  const height = AXIS + lanes.length * LANE, topOf = (place) => AXIS + place * LANE;
  svg.replaceChildren();
  svg.setAttribute("height", height);
  lanes.forEach((_, place) => place % 2 || draw("rect", { y: topOf(place), width: "100%", height: LANE, class: "band" }));
  const stride = Math.ceil(110 / scale());
  for (let index = Math.ceil(view.from / stride) * stride; index < Math.min(view.from + view.span, steps.length); index += stride) {
    draw("text", { x: xOf(index), y: 14, class: "faint" }, seconds(steps[index].ms));
  }
  if (chosen >= 0) draw("line", { x1: xOf(chosen), x2: xOf(chosen), y1: AXIS, y2: height, class: "open" });
  lanes.forEach((lane, place) => (lane.cells.length ? drawLog : drawClient)(lane, topOf(place), height));
  draw("rect", { width: GUTTER - 8, height, class: "gutter" });
  lanes.forEach((lane, place) => {
    draw("text", { y: topOf(place) + 20, class: "name" }, clipped(lane.name, GUTTER - 25));
    draw("text", { y: topOf(place) + 36, class: "faint" }, lane.note ?? (lane.name === "cluster" ? "" : "client"));
  });
  const last = Math.min(Math.ceil(view.from + view.span), steps.length);
  byId("range").textContent = `steps ${Math.min(Math.floor(view.from) + 1, last)}–${last} of ${steps.length}`;
}

function renderRows() {
  const list = byId("steps"), first = Math.floor(list.scrollTop / rowHeight);
  const rows = steps.slice(first, first + Math.ceil(list.clientHeight / ROW) + 1).map((step) => {
    const row = document.createElement("div");
    row.textContent = `${seconds(step.ms).padStart(10)}  ${step.client ? `${step.client}: ` : ""}${step.text}`;
    row.className = [step.fault && "fault", evidence.has(step.index) && "evidence", step.index === chosen && "chosen"].filter(Boolean).join(" ");
    row.onclick = () => choose(step.index);
    return row;
  });
  Object.assign(byId("rows").style, { height: `${steps.length * rowHeight}px`, paddingTop: `${first * rowHeight}px` });
  byId("rows").replaceChildren(...rows);
}

function show(from, span) {
  const width = Math.min(Math.max(span, NARROWEST), steps.length);
  view = { from: Math.max(0, Math.min(from + (span - width) / 2, steps.length - width)), span: width };
  render();
}

function choose(index) {
  const list = byId("steps"), top = index * rowHeight;
  chosen = index;
  if (top < list.scrollTop || top > list.scrollTop + list.clientHeight - ROW) list.scrollTop = top - list.clientHeight / 3;
  renderRows();
  const span = Math.min(view.span, 200), inView = span === view.span && index >= view.from && index < view.from + span;
  show(inView ? view.from : index - span / 2, span);
}

function focus(finding) {
  const indexes = finding.steps.map((step) => indexOf(step.number));
  if (!indexes.length) return;
  choose(indexes[0]);
  show(indexes[0] - 4, indexes.at(-1) - indexes[0] + 9);
}

function zoom(factor, anchor = 0.5) {
  const span = Math.max(view.span * factor, NARROWEST);
  show(view.from + (view.span - span) * anchor, span);
}

byId("outcome").textContent = byId("outcome").className = data.outcome;
byId("caption").textContent = data.caption;
byId("report").textContent = data.report;
for (const finding of data.findings) {
  const button = byId("findings").appendChild(document.createElement("button"));
  button.textContent = `${finding.kind}: ${finding.summary}`;
  button.onclick = () => focus(finding);
}
byId("in").onclick = () => zoom(1 / 2);
byId("out").onclick = () => zoom(2);
byId("all").onclick = () => show(0, steps.length);
byId("steps").onscroll = renderRows;
svg.onpointerdown = ({ target }) => target.dataset.step && choose(Number(target.dataset.step));
svg.onpointermove = ({ buttons, movementX }) => buttons === 1 && show(view.from - movementX / scale(), view.span);
svg.onwheel = (wheel) => {
  if (!wheel.ctrlKey) return;
  wheel.preventDefault();
  zoom(wheel.deltaY > 0 ? 1.3 : 1 / 1.3, (wheel.offsetX - GUTTER) / (svg.clientWidth - GUTTER));
};
window.onresize = render;
render();
renderRows();
if (steps.length > 80 && data.findings.length) focus(data.findings[0]);
