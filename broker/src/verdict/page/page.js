// Only what is in view is drawn, a mark to a few pixels, so the history's length does not matter.
// Every string from the data goes in through textContent.
"use strict";

const LANE = 46, GUTTER = 170, AXIS = 22, ROW = 20, MAX_LANES = 150, NARROWEST = 8, LABEL_ROOM = 7;
const BAR = 20, MAX_TRACKS = 4, MAX_LABEL = 400, MAX_LIST_HEIGHT = 16e6;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const svg = byId("timeline");
const steps = data.steps.map(([ms, instance, client, fault, text], index) => ({ index, ms, instance, client, fault, text }));
const lines = (data.run?.output ?? []).map(([ms, instance, text]) => ({ ms, instance, text, isOutput: true }));
const story = interleave();
const hasSeveralInstances = story.some((it) => it.instance > 1);
const indexOf = (number) => number - data.first;
const evidence = new Set(data.findings.flatMap((it) => it.steps.map((step) => indexOf(step.number))));
const accused = Map.groupBy(data.findings.flatMap((it) => it.records), (it) => `${it.topic}-${it.partition}`);
const faults = steps.filter((step) => step.fault);
const lanes = makeLanes();
let listed = story;
let view = { from: 0, span: steps.length };
let chosen = null;

/** The steps and the lines, by time. Each line is given an index between those of its steps. */
function interleave() {
  // The sort is stable, so a line follows the steps of its own millisecond.
  const all = [...steps, ...lines].sort((one, other) => one.ms - other.ms);
  let before = -1, pending = [];
  const spread = () => pending.forEach((line, place) => (line.index = before + 0.25 + (place + 0.5) / pending.length / 2));
  for (const item of all) {
    if (item.isOutput) {
      pending.push(item);
    } else {
      spread();
      [before, pending] = [item.index, []];
    }
  }
  spread();
  return all;
}

function makeLanes() {
  const kinds = [actorLanes(), data.offsets.map(offsetsLane), data.logs.map(logLane)];
  const shown = kinds.flatMap((some) => some.slice(0, MAX_LANES));
  const hidden = kinds.flat().length - shown.length;
  return shown.concat(hidden ? [{ name: `${hidden} more lanes`, note: "see the steps", draw() {} }] : []);
}

/** A lane for each instance of a worker, or else for each client, and one for the cluster. */
function actorLanes() {
  const found = new Map(), isByInstance = data.run !== null || hasSeveralInstances;
  const laneOf = ({ instance, client }) => {
    const key = client === null ? null : isByInstance ? instance ?? 1 : client;
    const name = key === null ? "cluster" : isByInstance ? `instance ${key}` : client || "(no client id)";
    return found.get(key) ?? found.set(key, { key, name, steps: [], lines: [], bars: [], trackEnds: [], draw: drawActor }).get(key);
  };
  steps.filter((step) => step.client !== null || step.fault).forEach((step) => laneOf(step).steps.push(step));
  lines.forEach((line) => laneOf(line).lines.push(line));
  for (const [first, last, outcome, name] of data.transactions) {
    const from = indexOf(first), to = last === null ? steps.length : indexOf(last);
    // Transactions that overlap share the height of their lane.
    const { bars, trackEnds } = laneOf(steps[from]), free = trackEnds.findIndex((end) => end < from);
    const track = free >= 0 ? free : Math.min(trackEnds.length, MAX_TRACKS - 1);
    trackEnds[track] = Math.max(to, trackEnds[track] ?? 0);
    bars.push({ from, to, outcome, name, track });
  }
  const all = [...found.values()];
  for (const lane of all.filter((it) => it.key !== null)) {
    lane.note = isByInstance ? [...new Set(lane.steps.map((step) => step.client))].join(", ") : "client";
  }
  return isByInstance ? all.sort((one, other) => (one.key ?? Infinity) - (other.key ?? Infinity)) : all;
}

function offsetsLane({ group, commits }) {
  const cells = commits.map(([number, kind, offsets, named]) => ({ index: indexOf(number), kind, offsets, named }));
  return { name: "committed offsets", note: `group ${group}`, cells, draw: drawOffsets };
}

function logLane({ name, stable, end, cells }) {
  return {
    name, stable, note: `stable ${stable}, end ${end}`, draw: drawLog,
    cells: cells.map(([number, first, last, kind, key]) => ({ index: indexOf(number), first, last, kind, key })),
  };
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
const cellWidth = () => Math.max(2, Math.min(scale() - 2, 70));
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

/** Writes under the marks of a lane, leaving out what would overlap. Faults have the first claim. */
function drawLabels(top, labels) {
  const taken = [];
  for (const { index, text, isAlarm } of [...labels.filter((it) => it.isAlarm), ...labels.filter((it) => !it.isAlarm)]) {
    const shown = clipped(text, MAX_LABEL), width = (shown.length + 1) * (isAlarm ? 7 : 6.3);
    const x = Math.min(xOf(index) - 5, svg.clientWidth - width);
    if (xOf(index) < GUTTER || xOf(index) > svg.clientWidth || taken.some(([left, right]) => x < right && left < x + width)) continue;
    draw("text", { x, y: top + 40, class: `label ${isAlarm ? "alarm" : "faint"}` }, shown);
    taken.push([x, x + width]);
  }
}

function drawActor(lane, top) {
  const gap = 3 / scale(), lastOf = {}, height = BAR / lane.trackEnds.length;
  for (const { from, to, outcome, name, track } of lane.bars) {
    if (to < view.from - 1 || from > view.from + view.span || to - (lastOf[outcome] ?? -Infinity) < gap) continue;
    lastOf[outcome] = to;
    const x = Math.max(xOf(from) - LABEL_ROOM, 0), width = Math.min(xOf(to) + LABEL_ROOM - x, svg.clientWidth);
    draw("rect", { x, y: top + 6 + track * height, width, height, rx: Math.min(6, height / 2), class: `bar ${outcome}` }, "", `${name}: ${outcome}`);
  }
  for (const line of visible(lane.lines)) {
    draw("rect", { x: xOf(line.index) - 1.5, y: top, width: 3, height: 7, class: "output" }, "", line.text).onpointerdown = () => choose(line);
  }
  const matters = (step) => step.fault || evidence.has(step.index);
  const shown = visible(lane.steps, matters);
  for (const step of shown) {
    const kind = `${step.fault ? "fault" : ""} ${evidence.has(step.index) ? "evidence" : ""}`;
    draw("circle", { cx: xOf(step.index), cy: top + 16, r: matters(step) ? 5 : 3, class: kind }, "", step.text).onpointerdown = () => choose(step);
  }
  const label = ({ index, client, text, fault }) => ({ index, text: client === null ? text : text.split(" ")[0], isAlarm: fault });
  drawLabels(top, (scale() > 70 ? shown : shown.filter(matters)).map(label));
}

function drawCell({ index, kind }, top, { isEvidence, isMarker, text, hint }) {
  const width = cellWidth(), shape = { x: xOf(index) - width / 2, y: top + 6, width, height: BAR, rx: isMarker ? 10 : 2 };
  draw("rect", { ...shape, class: `cell ${kind} ${isEvidence ? "evidence" : ""}` }, "", hint).onpointerdown = () => choose(steps[index]);
  if (width >= 12) draw("text", { x: xOf(index), y: top + 20, "text-anchor": "middle" }, clipped(text, width));
}

function drawOffsets(lane, top) {
  const matters = (cell) => evidence.has(cell.index), shown = visible(lane.cells, matters);
  for (const cell of shown) {
    const fate = cell.kind === "plain" ? "no transaction" : cell.kind;
    drawCell(cell, top, { isEvidence: matters(cell), text: cell.offsets, hint: `${cell.named}: ${fate}` });
  }
  drawLabels(top, shown.map(({ index, named }) => ({ index, text: named })));
}

function drawLog(lane, top) {
  const records = accused.get(lane.name) ?? [];
  const matters = (cell) => records.some(({ offset }) => cell.first <= offset && offset <= cell.last);
  const width = cellWidth();
  for (const cell of visible(lane.cells, matters)) {
    const { index, first, last, kind, key } = cell;
    const offsets = first === last ? `${first}` : `${first}–${last}`, sign = { commit: "✓", abort: "✗" }[kind];
    const hint = `${lane.name} at ${offsets}: ${sign ? `${kind} marker` : `${kind}, key ${key}`}`;
    drawCell(cell, top, { isEvidence: matters(cell), isMarker: Boolean(sign), text: sign ?? key ?? "", hint });
    if (width < 12) continue;
    draw("text", { x: xOf(index), y: top + 40, "text-anchor": "middle", class: "faint" }, clipped(offsets, width + 8));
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
    if (xOf(index) < svg.clientWidth - 60) draw("text", { x: xOf(index), y: 14, class: "faint" }, seconds(steps[index].ms));
  }
  const drawAcross = ({ index }, kind) => draw("line", { x1: xOf(index), x2: xOf(index), y1: AXIS, y2: height, class: kind });
  visible(faults).forEach((step) => drawAcross(step, "fault"));
  if (chosen) drawAcross(chosen, "open");
  lanes.forEach((lane, place) => lane.draw(lane, topOf(place)));
  draw("rect", { width: GUTTER - 8, height, class: "gutter" });
  lanes.forEach((lane, place) => {
    draw("text", { y: topOf(place) + 20, class: "name" }, clipped(lane.name, GUTTER - 25));
    draw("text", { y: topOf(place) + 36, class: "faint" }, clipped(lane.note ?? "", GUTTER - 10));
  });
  const last = Math.min(Math.ceil(view.from + view.span), steps.length);
  byId("range").textContent = `steps ${Math.min(Math.floor(view.from) + 1, last)}–${last} of ${steps.length}`;
}

const rowHeight = () => Math.min(ROW, MAX_LIST_HEIGHT / listed.length);

function rowText({ ms, instance, client, text, isOutput }) {
  const sender = hasSeveralInstances && instance ? `[instance ${instance}] ` : "";
  return `${seconds(ms).padStart(10)}  ${sender}${isOutput ? "│ " : client ? `${client}: ` : ""}${text}`;
}

function renderRows() {
  const list = byId("steps"), first = Math.floor(list.scrollTop / rowHeight());
  const rows = listed.slice(first, first + Math.ceil(list.clientHeight / ROW) + 1).map((item) => {
    const row = document.createElement("div");
    row.textContent = rowText(item);
    row.className = [item.isOutput && "output", item.fault && "fault", evidence.has(item.index) && "evidence", item === chosen && "chosen"].filter(Boolean).join(" ");
    row.onclick = () => {
      // Choosing draws the rows anew, which would undo a selection of their text.
      if (!getSelection().containsNode(row, true) || getSelection().isCollapsed) choose(item);
    };
    return row;
  });
  Object.assign(byId("rows").style, { height: `${listed.length * rowHeight()}px`, paddingTop: `${first * rowHeight()}px` });
  byId("rows").replaceChildren(...rows);
}

/** Scrolls the list to a step or a line, or to the next step if lines are not listed. */
function reveal({ index }) {
  const list = byId("steps"), top = listed.findIndex((item) => item.index >= index) * rowHeight();
  if (top < list.scrollTop || top > list.scrollTop + list.clientHeight - ROW) list.scrollTop = top - list.clientHeight / 3;
  renderRows();
}

function show(from, span) {
  const width = Math.min(Math.max(span, NARROWEST), steps.length);
  view = { from: Math.max(0, Math.min(from + (span - width) / 2, steps.length - width)), span: width };
  render();
}

function choose(item) {
  const { index } = item;
  chosen = item;
  reveal(item);
  const span = Math.min(view.span, 200), inView = span === view.span && index >= view.from && index < view.from + span;
  show(inView ? view.from : index - span / 2, span);
}

function focus(finding) {
  const indexes = finding.steps.map((step) => indexOf(step.number)).filter((index) => index in steps);
  if (!indexes.length) return;
  choose(steps[indexes[0]]);
  show(indexes[0] - 4, indexes.at(-1) - indexes[0] + 9);
}

function zoom(factor, anchor = 0.5) {
  const span = Math.max(view.span * factor, NARROWEST);
  show(view.from + (view.span - span) * anchor, span);
}

byId("outcome").textContent = byId("outcome").className = data.outcome;
byId("caption").textContent = data.caption;
byId("replay").hidden = !data.run?.replay;
byId("replay").lastChild.textContent = data.run?.replay;
byId("cut").hidden = !data.run?.cut;
document.body.classList.toggle("no-output", !lines.length);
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
byId("with-output").onchange = ({ target }) => {
  listed = target.checked ? story : steps;
  renderRows();
  if (chosen) reveal(chosen);
};
svg.onpointermove = ({ buttons, movementX }) => buttons === 1 && show(view.from - movementX / scale(), view.span);
svg.onwheel = (wheel) => {
  if (!wheel.ctrlKey) return;
  wheel.preventDefault();
  zoom(wheel.deltaY > 0 ? 1.3 : 1 / 1.3, (wheel.offsetX - GUTTER) / (svg.clientWidth - GUTTER));
};
window.onresize = () => {
  render();
  renderRows();
};
render();
renderRows();
if (data.run && faults.length) reveal(faults[0]);
if (steps.length > 80 && data.findings.length) focus(data.findings[0]);
