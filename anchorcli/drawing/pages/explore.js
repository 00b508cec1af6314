// Shows the anchors of a cell or an object. All of them are looked up in the tables that
// explore.py wrote. Points are [x, y] and boxes are [x1, y1, x2, y2], in input pixels.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const radios = [...document.querySelectorAll("input[name=level]")];

const state = { levels: [], point: null, pinned: false, object: null };

// Looking things up

function cellAt(level, [x, y]) {
  const along = (axis, place) => axis.starts.findLastIndex((start) => start <= place);
  return [along(level.y, y), along(level.x, x)];
}

const pointIn = ({ x, y }, [row, column]) => [x.points[column], y.points[row]];

function cellBox({ x, y }, [row, column]) {
  return [x.edges[column], y.edges[row], x.edges[column + 1], y.edges[row + 1]];
}

function anchorOf(number, row, column, base, iou) {
  const { x, y, indices, colors } = data.levels[number];
  const box = [x.low[column][base], y.low[row][base], x.high[column][base], y.high[row][base]];
  return {
    index: y.indices[row] + x.indices[column] + indices[base],
    level: number,
    center: [x.centers[column], y.centers[row]],
    box,
    area: box.map((edge, k) => (k < 2 ? edge : edge + data.lastPixel)),
    color: colors[base],
    iou,
  };
}

// The smallest object at a point, or else the smallest within `slack` screen pixels of it.
function objectAt([x, y], slack) {
  if (!byId("show-objects").checked) return null;
  const area = ({ size }) => size[0] * size[1];
  for (const reach of [0, slack / byId("input").getScreenCTM().a]) {
    const hits = data.objects.filter(
      ({ box }) => box[0] - reach <= x && x <= box[2] + reach && box[1] - reach <= y && y <= box[3] + reach,
    );
    if (hits.length) return hits.reduce((a, b) => (area(b) < area(a) ? b : a));
  }
  return null;
}

function pointOf(event) {
  const at = new DOMPoint(event.x, event.y).matrixTransform(byId("input").getScreenCTM().inverse());
  const point = [at.x, at.y].map((place) => Math.round(place * data.perPixel) / data.perPixel);
  return point.every((place, k) => place >= 0 && place <= data.input[k]) ? point : null;
}

const onScreen = (point) => new DOMPoint(...point).matrixTransform(byId("input").getScreenCTM());

// Drawing

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function colored(node, color) {
  node.style.setProperty("--color", color);
  return node;
}

function path(outline, kind, color = "#fff") {
  const node = document.createElementNS(byId("moving").namespaceURI, "path");
  node.setAttribute("d", outline);
  node.setAttribute("class", kind);
  return colored(node, color);
}

const around = ([x1, y1, x2, y2]) => `M${x1} ${y1}H${x2}V${y2}H${x1}Z`;
const dot = ([x, y], color) => path(`M${x} ${y}h0`, "dot", color);
const swatch = (color) => colored(element("i"), color);
const short = (number) => String(Number(number.toFixed(1)));
const sides = ([x1, y1, x2, y2]) => `${short(x2 - x1)} × ${short(y2 - y1)}`;

function anchorPaths(anchors) {
  if (!data.hasBoxes) return anchors.map(({ center, color }) => dot(center, color));
  // A dark rim keeps a line visible on a light photo, but would swallow the positives' hairlines.
  const rim = path(anchors.map(({ area, kind }) => (kind === "positive" ? "" : around(area))).join(""), "rim");
  return [rim, ...anchors.map(({ area, kind, color }) => path(around(area), kind ?? "anchor", color))];
}

function describe(heading, details, legend, anchors) {
  byId("heading").textContent = heading;
  byId("details").textContent = details;
  byId("legend").replaceChildren(...legend.map(([name, color]) => element("li", swatch(color), name)));
  const columns = [
    ["Index", true, ({ index }) => index],
    ["Level", state.object || state.levels.length > 1, ({ level }) => level],
    ["Width × height", data.hasBoxes, ({ area }) => sides(area)],
    ["IoU", data.hasBoxes && state.object, ({ iou }) => iou.toFixed(3)],
    ["x1, y1, x2, y2", data.hasBoxes && !state.object, ({ box }) => box.map(short).join(", ")],
    ["Center", !data.hasBoxes, ({ center }) => center.map(short).join(", ")],
  ].filter(([, shown]) => shown);
  const rows = anchors.map((anchor) => {
    const row = element("tr", ...columns.map(([, , value]) => element("td", value(anchor))));
    row.firstChild.prepend(swatch(anchor.color));
    row.onpointerenter = () => singleOut([{ ...anchor, kind: "anchor" }]);
    row.onpointerleave = () => singleOut([]);
    return row;
  });
  byId("anchors").tHead.replaceChildren(element("tr", ...columns.map(([name]) => element("th", name))));
  byId("anchors").tBodies[0].replaceChildren(...rows);
}

function singleOut(anchors) {
  byId("hovered").replaceChildren(...anchorPaths(anchors));
  byId("chosen").classList.toggle("faded", anchors.length > 0);
}

function showCell() {
  const several = state.levels.length > 1;
  const anchors = state.levels.flatMap((level) =>
    level.indices.map((_, base) => {
      const anchor = anchorOf(level.number, ...cellAt(level, state.point), base);
      return several ? { ...anchor, color: level.color } : anchor;
    }),
  );
  const [first] = state.levels;
  const cell = cellAt(first, state.point);
  const square = path(around(cellBox(first, cell)), "cell");
  byId("chosen").replaceChildren(square, dot(anchors[0].center), ...anchorPaths(anchors));
  describe(
    (several ? "All levels" : `Level ${first.number}, cell ${cell}`) + (state.pinned ? " (pinned)" : ""),
    `Nearest to ${state.point} in the input`,
    several ? state.levels.map(({ number, color }) => [`level ${number}`, color]) : first.ratios,
    anchors,
  );
}

function showObject({ name, verdict, color, box, size, count, positives, best }) {
  const anchors = positives.map((entry) => ({ ...anchorOf(...entry), kind: "positive", color: data.colors.positive }));
  const noun = `${data.hasBoxes ? "positive anchor" : "candidate cell"}${count === 1 ? "" : "s"}`;
  const listed = count > positives.length ? `, of which ${positives.length} are shown` : "";
  const legend = [[`${count} ${noun}${listed}`, data.colors.positive]];
  if (best) {
    const anchor = { ...anchorOf(...best), kind: "best", color: data.colors.best };
    const place = anchors.findIndex(({ index }) => index === anchor.index);
    if (place >= 0) anchors.splice(place, 1);
    anchors.unshift(anchor);
    legend.push([`best anchor, ${place < 0 ? "not " : ""}a positive`, anchor.color]);
  }
  byId("chosen").replaceChildren(...anchorPaths(anchors.toReversed()));
  byId("chosen").append(path(around(box), "object", color));
  const details = `${sides([0, 0, ...size])} px in the image, ${sides(box)} in the input`;
  describe(`${name || "Object"}: ${verdict}`, details, legend, anchors);
}

function update(change) {
  Object.assign(state, change);
  byId("objects").selectedIndex = data.objects.indexOf(state.object) + 1;
  byId("outlines").style.opacity = byId("show-objects").checked ? (state.object ? 0.45 : 1) : 0;
  byId("lattices").style.opacity = state.object ? 0 : 1;
  singleOut([]);
  if (state.object) showObject(state.object);
  else showCell();
}

// A grid fades out when it gets too fine for the screen.
function fadeGrid() {
  const { a: across, d: down } = byId("input").getScreenCTM();
  for (const layer of byId("lattices").children) {
    const { x, y } = data.levels[layer.dataset.level];
    const step = Math.min(x.edges[1] * across, y.edges[1] * down);
    layer.style.opacity = Math.max(Math.min((step - 3) / 16, 0.75), 0);
  }
  byId("stage").classList.toggle("blocky", viewport.scale >= 6);
}

// What the user does

function hover(event) {
  const point = pointOf(event);
  const object = point && objectAt(point, 3);
  byId("stage").style.cursor = object ? "pointer" : "";
  if (!point) return singleOut([]);
  if (!state.pinned && !state.object) update({ point });
  const [level] = state.levels;
  const target = object ? object.box : cellBox(level, cellAt(level, point));
  byId("hovered").replaceChildren(path(around(target), "target"));
}

function choose(point, slack) {
  const object = point && objectAt(point, slack);
  if (!point || (object && object === state.object)) return update({ pinned: false, object: null });
  const [level] = state.levels;
  const again = state.pinned && `${cellAt(level, point)}` === `${cellAt(level, state.point)}`;
  update({ point, object, pinned: !object && !again });
}

function step(down, across) {
  const [level] = state.levels;
  const [row, column] = cellAt(level, state.point);
  const point = pointIn(level, [row + down, column + across]);
  if (point.includes(undefined)) return;
  update({ point, object: null });
  viewport.reveal(onScreen(point));
}

function switchLevel() {
  const { value } = radios.find((radio) => radio.checked);
  const numbers = value === "all" ? radios.slice(0, -1).map((radio) => radio.value) : [value];
  const levels = numbers.map((number) => data.levels[number]);
  for (const node of document.querySelectorAll("[data-level]")) {
    node.style.display = node.dataset.level === value ? "" : "none";
  }
  const [level] = levels;
  const buttons = (data.picked ? level.cells : []).map((cell) => {
    const button = element("button", `Cell ${cell}`);
    button.onclick = () => update({ point: pointIn(level, cell), pinned: true, object: null });
    return button;
  });
  byId("cells").replaceChildren(...buttons);
  const windows = levels.map(({ window }) => window);
  viewport.home = [Math.min, Math.min, Math.max, Math.max].map((end, k) => end(...windows.map((box) => box[k])));
  if (!viewport.moved) viewport.fit();
  update({ levels, point: state.point ?? pointIn(level, data.picked ? level.cells[0] : level.middle) });
}

function nextLevel(by) {
  const radio = radios[radios.findIndex(({ checked }) => checked) + by];
  if (radio) radio.checked = true;
  switchLevel();
}

// Zoom to the object with its best anchor.
function goToObject() {
  const object = data.objects[byId("objects").selectedIndex - 1] ?? null;
  update({ object, pinned: false });
  if (!object) return viewport.fit();
  const { x, y, width, height } = byId("input").getBBox();
  const { matrix } = byId("input").transform.baseVal[0];
  const corners = [[x, y], [x + width, y + height]].map((at) => new DOMPoint(...at).matrixTransform(matrix));
  viewport.show(corners.flatMap((corner) => [corner.x, corner.y]), 0.6);
}

const viewport = new Viewport(byId("stage"), {
  onChange: fadeGrid,
  onHover: hover,
  onTap: (event) => choose(pointOf(event), event.pointerType === "touch" ? 12 : 3),
});

const KEYS = {
  ArrowUp: () => step(-1, 0),
  ArrowDown: () => step(1, 0),
  ArrowLeft: () => step(0, -1),
  ArrowRight: () => step(0, 1),
  Enter: () => choose(state.point, 0),
  " ": () => choose(state.point, 0),
  Escape: () => choose(null),
  "[": () => nextLevel(-1),
  "]": () => nextLevel(1),
  "+": () => viewport.zoom(1.5, onScreen(state.point)),
  "=": () => viewport.zoom(1.5, onScreen(state.point)),
  "-": () => viewport.zoom(1 / 1.5, onScreen(state.point)),
  0: () => viewport.fit(),
};

document.addEventListener("keydown", (event) => {
  // Controls keep the keys that work them, and the browser keeps its shortcuts.
  const taken = event.target.matches("input, button") && /^(Arrow|Enter| )/.test(event.key);
  const shortcut = event.metaKey || event.ctrlKey !== event.altKey;
  if (!KEYS[event.key] || taken || shortcut || event.target.matches("select")) return;
  event.preventDefault();
  KEYS[event.key]();
});

for (const radio of radios) radio.onchange = switchLevel;
for (const [k, { name, verdict }] of data.objects.entries()) {
  byId("objects").append(new Option(`${k + 1}. ${name || "object"}: ${verdict}`, k));
}
byId("objects").onchange = goToObject;
byId("show-objects").onchange = () => update({ object: null });
byId("stage").onpointerleave = () => singleOut([]);
byId("zoom-in").onclick = KEYS["+"];
byId("zoom-out").onclick = KEYS["-"];
byId("fit").onclick = KEYS[0];
state.pinned = data.picked;
switchLevel();
