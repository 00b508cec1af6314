// Shows the anchors of a cell or an object. All of them are looked up in the tables that
// explore.py wrote. Points are [x, y] and boxes are [x1, y1, x2, y2], in input pixels.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const radios = [...document.querySelectorAll("input[name=level]")];

const MOST_ROWS = 100; // Of the table. The picture has every anchor.
const SLACK = { mouse: 3, touch: 12 }; // How far a pointer may miss an object, in screen pixels.

// `pick` counts through the cells that the command chose, until the user moves on from them.
const state = { levels: [], point: null, pick: null, pinned: false, object: null };

// Looking things up

function cellAt(level, [x, y]) {
  const along = (axis, place) => axis.starts.findLastIndex((start) => start <= place);
  return [along(level.y, y), along(level.x, x)];
}

const currentCell = (level) => level.cells[state.pick] ?? cellAt(level, state.point);

const pointIn = ({ x, y }, [row, column]) => [x.points[column], y.points[row]];

function cellBox({ x, y }, [row, column]) {
  return [x.edges[column], y.edges[row], x.edges[column + 1], y.edges[row + 1]];
}

function anchorOf({ number, start, x, y, indices, colors }, row, column, base) {
  const box = [x.low[column][base], y.low[row][base], x.high[column][base], y.high[row][base]];
  return {
    index: start + y.indices[row] + x.indices[column] + indices[base],
    level: number,
    center: state.object ? [x.tested[column], y.tested[row]] : [x.centers[column], y.centers[row]],
    size: [x.sizes[column][base], y.sizes[row][base]],
    box,
    area: box.map((edge, k) => (k < 2 ? edge : edge + data.lastPixel)),
    color: colors[base],
  };
}

function anchorWith(index) {
  const level = Object.values(data.levels).find(({ start, stop }) => start <= index && index < stop);
  const tables = [level.y.indices, level.x.indices, level.indices];
  const position = [0, 0, 0];
  let rest = index - level.start;
  // The table with the longest steps takes its part first.
  for (const k of [0, 1, 2].sort((a, b) => (tables[b][1] ?? 0) - (tables[a][1] ?? 0))) {
    position[k] = tables[k].findLastIndex((part) => part <= rest);
    rest -= tables[k][position[k]];
  }
  return anchorOf(level, ...position);
}

function positivesOf({ runs, ious }) {
  const indices = runs.flatMap(([first, count]) => Array.from({ length: count }, (_, k) => first + k));
  return indices.map((index, k) => ({ ...anchorWith(index), iou: ious?.[k], kind: "positive", color: data.colors.positive }));
}

// The objects within `slack` screen pixels of a point. Going by the distance to a box's farthest
// corner puts those first that are both small and near.
function objectsAt([x, y], slack) {
  if (!byId("show-objects").checked) return [];
  const reach = slack / byId("input").getScreenCTM().a;
  const near = ({ box: [x1, y1, x2, y2] }) => Math.max(x1 - x, x - x2, y1 - y, y - y2) <= reach;
  const farthest = ({ box: [x1, y1, x2, y2] }) => Math.hypot(Math.max(x - x1, x2 - x), Math.max(y - y1, y2 - y));
  return data.objects.filter(near).sort((a, b) => farthest(a) - farthest(b));
}

function pointOf(event) {
  const at = new DOMPoint(event.x, event.y).matrixTransform(byId("input").getScreenCTM().inverse());
  return [at.x, at.y].map((place) => Math.round(place * data.perPixel) / data.perPixel);
}

const inInput = (point) => point.every((place, k) => place >= 0 && place <= data.input[k]);
const middleOf = ([x1, y1, x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];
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
const spot = ([x, y]) => `M${x} ${y}h0`;
const swatch = (color) => colored(element("i"), color);

// One path for each kind and color, since an object may have thousands of anchors.
function anchorPaths(anchors, asDots) {
  const outlines = new Map();
  for (const { area, center, kind = "anchor", color } of anchors) {
    const key = `${kind} ${color}`;
    outlines.set(key, (outlines.get(key) ?? "") + (asDots ? spot(center) : around(area)));
  }
  return [...outlines].flatMap(([key, outline]) => {
    const [kind, color] = key.split(" ");
    if (asDots) return [path(outline, `dot ${kind}`, color)];
    // A dark rim keeps a line visible on a light photo, but would swallow the positives' hairlines.
    return [...(kind === "positive" ? [] : [path(outline, "rim")]), path(outline, kind, color)];
  });
}

// An object has candidate cells, and no best anchor, where IoU does not decide.
const showsDots = () => !data.hasBoxes || Boolean(state.object && !state.object.best);

function describe({ heading, why = "", details, legend, command }, anchors) {
  byId("heading").textContent = heading;
  byId("why").textContent = why;
  byId("details").textContent = details;
  byId("rule").hidden = !state.object;
  byId("repeat").replaceChildren(...(command ? [command[0], element("code", command[1])] : []));
  byId("legend").replaceChildren(...legend.map(([name, color]) => element("li", swatch(color), name)));
  const dots = showsDots();
  const columns = [
    ["Index", true, ({ index }) => index],
    ["Level", state.object || state.levels.length > 1, ({ level }) => level],
    ["Width × height", !dots, ({ size }) => size.join(" × ")],
    ["IoU", !dots && state.object, ({ iou }) => iou],
    ["x1, y1, x2, y2", !dots && !state.object, ({ box }) => box.join(", ")],
    ["Center", dots, ({ center }) => center.join(", ")],
  ].filter(([, shown]) => shown);
  const rows = anchors.slice(0, MOST_ROWS).map((anchor) => {
    const row = element("tr", ...columns.map(([, , value]) => element("td", value(anchor))));
    row.firstChild.prepend(swatch(anchor.color));
    row.onpointerenter = () => singleOut([{ ...anchor, kind: "anchor" }]);
    row.onpointerleave = () => singleOut([]);
    return row;
  });
  byId("anchors").hidden = !rows.length;
  byId("anchors").tHead.replaceChildren(element("tr", ...columns.map(([name]) => element("th", name))));
  byId("anchors").tBodies[0].replaceChildren(...rows);
  const more = anchors.length - rows.length;
  byId("more").textContent = more ? `The picture shows ${more.toLocaleString("en")} more.` : "";
}

function singleOut(anchors) {
  byId("hovered").replaceChildren(...anchorPaths(anchors, showsDots()));
  byId("chosen").classList.toggle("faded", anchors.length > 0);
}

function showCell() {
  const several = state.levels.length > 1;
  const plain = data.objects.length ? data.colors.positive : null; // The other colors are statuses.
  const anchors = state.levels.flatMap((level) =>
    level.indices.map((_, base) => {
      const anchor = anchorOf(level, ...currentCell(level), base);
      return { ...anchor, color: plain ?? (several ? level.color : anchor.color) };
    }),
  );
  const [first] = state.levels;
  const cell = currentCell(first);
  const marks = [path(around(cellBox(first, cell)), "cell"), path(spot(anchors[0].center), "dot")];
  byId("chosen").replaceChildren(...marks, ...anchorPaths(anchors, showsDots()));
  const heading = (several ? "All levels" : `Level ${first.number}, cell ${cell}`) + (state.pinned ? " (pinned)" : "");
  const legend = several ? state.levels.map(({ number, color }) => [`level ${number}`, color]) : first.ratios;
  describe({ heading, details: `Nearest to ${state.point} in the input`, legend: plain ? [] : legend }, anchors);
}

function showObject(object) {
  const positives = positivesOf(object);
  const shown = ({ level }) => state.levels.some(({ number }) => number === level);
  let anchors = positives.filter(shown).sort((a, b) => b.iou - a.iou);
  const legend = [[object.counts, data.colors.positive]];
  if (object.best) {
    const [index, iou] = object.best;
    const best = { ...anchorWith(index), iou, kind: "best", color: data.colors.best };
    anchors = [best, ...anchors.filter((anchor) => anchor.index !== index)];
    const isPositive = positives.some((anchor) => anchor.index === index);
    legend.push([`best anchor, ${isPositive ? "" : "not "}a positive`, best.color]);
  }
  const outline = path(around(object.box), "object", object.color);
  byId("chosen").replaceChildren(...anchorPaths(anchors.toReversed(), showsDots()), outline);
  describe({ ...object, details: object.place, legend }, anchors);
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

// A grid fades out, and candidates' dots shrink, when the cells get too fine for the screen.
function suitScale() {
  const { a: across, d: down } = byId("input").getScreenCTM();
  const stepOf = ({ x, y }) => Math.min(x.edges[1] * across, y.edges[1] * down);
  for (const layer of byId("lattices").children) {
    layer.style.opacity = Math.max(Math.min((stepOf(data.levels[layer.dataset.level]) - 3) / 16, 0.75), 0);
  }
  byId("moving").style.setProperty("--dot", Math.max(Math.min(...state.levels.map(stepOf), 24) / 3, 1.5));
  byId("stage").classList.toggle("blocky", viewport.scale >= 6);
}

// What the user does

function hover(event) {
  const point = pointOf(event);
  const [object] = objectsAt(point, SLACK.mouse);
  byId("stage").style.cursor = object ? "pointer" : "";
  if (!object && !inInput(point)) return singleOut([]);
  if (!state.pinned && !state.object && inInput(point)) update({ point, pick: null });
  const [level] = state.levels;
  const target = object ? object.box : cellBox(level, cellAt(level, point));
  byId("hovered").replaceChildren(path(around(target), "target"));
}

const letGo = () => update({ pinned: false, object: null });

// Choosing the same place again goes through the objects that lie there, and then lets go.
let lastNearest;
function choose(point, slack) {
  const objects = objectsAt(point, slack);
  const object = objects[objects[0] === lastNearest ? objects.indexOf(state.object) + 1 : 0];
  lastNearest = objects[0];
  if (object) return chooseObject(object);
  if (objects.length || !inInput(point)) return letGo();
  const [level] = state.levels;
  const again = state.pinned && `${cellAt(level, point)}` === `${currentCell(level)}`;
  update({ point, pick: null, object: null, pinned: !again });
}

// The level stays, unless the object has nothing on it and something on another.
function chooseObject(object) {
  const holding = radios.filter(({ value }) => object.levels.includes(Number(value)));
  const { value } = radios.find(({ checked }) => checked);
  if (holding.length && value !== "all" && !holding.some(({ checked }) => checked)) holding[0].checked = true;
  const middle = middleOf(object.box);
  Object.assign(state, { object, pinned: false, pick: null, point: inInput(middle) ? middle.map(Math.floor) : state.point });
  switchLevel({ refit: false });
}

// Choose the object at `position` in the list, and zoom to it with its anchors.
function goToObject(position) {
  const object = data.objects[position];
  if (!object) {
    letGo();
    return viewport.fit();
  }
  chooseObject(object);
  const { matrix } = byId("input").transform.baseVal[0];
  const corners = [0, 2].map((k) => new DOMPoint(...object.window.slice(k, k + 2)).matrixTransform(matrix));
  viewport.show(corners.flatMap(({ x, y }) => [x, y]), 1);
  if (viewport.scale < viewport.homeScale) viewport.fit();
}

function nextObject(by) {
  const { length } = data.objects;
  const position = state.object ? data.objects.indexOf(state.object) + by : Math.min(by, 0);
  if (length) goToObject((position + length) % length);
}

function step(down, across) {
  const [level] = state.levels;
  const [row, column] = currentCell(level);
  const point = pointIn(level, [row + down, column + across]);
  if (point.includes(undefined)) return;
  update({ point, pick: null, object: null });
  viewport.reveal(onScreen(point));
}

// The point stays the user's own on every level. A cell that was named has its own on each.
const picking = (level, pick) => ({ pick, point: data.points[pick] ?? pointIn(level, level.cells[pick]) });

function switchLevel({ refit = true } = {}) {
  const { value } = radios.find((radio) => radio.checked);
  const numbers = value === "all" ? radios.slice(0, -1).map((radio) => radio.value) : [value];
  const levels = numbers.map((number) => data.levels[number]);
  for (const node of document.querySelectorAll("[data-level]")) {
    node.style.display = node.dataset.level === value ? "" : "none";
  }
  const [level] = levels;
  const buttons = (data.picked ? level.cells : []).map((cell, pick) => {
    const button = element("button", `Cell ${cell}`);
    button.onclick = () => update({ ...picking(level, pick), pinned: true, object: null });
    return button;
  });
  byId("cells").replaceChildren(...buttons);
  byId("level-details").textContent = value === "all" ? "" : level.details;
  const windows = levels.map(({ window }) => window);
  viewport.home = [Math.min, Math.min, Math.max, Math.max].map((end, k) => end(...windows.map((box) => box[k])));
  const place = state.pick === null ? { point: state.point ?? pointIn(level, level.middle) } : picking(level, state.pick);
  update({ levels, ...place });
  if (refit && !viewport.moved) viewport.fit();
  else suitScale();
}

function nextLevel(by) {
  const radio = radios[radios.findIndex(({ checked }) => checked) + by];
  if (radio) radio.checked = true;
  switchLevel();
}

// Zoom about the chosen object or the pinned cell, if it is in view, or else about the middle.
function zoom(factor) {
  const chosen = state.object ? middleOf(state.object.box) : state.pinned && state.point;
  const at = chosen && onScreen(chosen);
  viewport.zoom(factor, at && viewport.holds(at) ? at : null);
}

const viewport = new Viewport(byId("stage"), {
  onChange: suitScale,
  onHover: hover,
  onTap: (event) => choose(pointOf(event), SLACK[event.pointerType] ?? SLACK.mouse),
});

const KEYS = {
  arrowup: () => step(-1, 0),
  arrowdown: () => step(1, 0),
  arrowleft: () => step(0, -1),
  arrowright: () => step(0, 1),
  enter: () => choose(state.point, 0),
  " ": () => choose(state.point, 0),
  escape: letGo,
  n: () => nextObject(1),
  p: () => nextObject(-1),
  "[": () => nextLevel(-1),
  "]": () => nextLevel(1),
  "+": () => zoom(1.5),
  "=": () => zoom(1.5),
  "-": () => zoom(1 / 1.5),
  0: () => viewport.fit(),
};

// A control that was reached with Tab keeps the keys that work it. One that was clicked keeps none.
const CONTROL_KEYS = { radio: /^arrow/, checkbox: /^ $/, submit: /^(enter| )$/, "select-one": /^(arrow|enter| )/ };
let tabbing = true;
document.addEventListener("pointerdown", () => (tabbing = false));
document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  tabbing ||= key === "tab";
  const taken = tabbing && CONTROL_KEYS[event.target.type]?.test(key);
  const shortcut = event.metaKey || event.ctrlKey !== event.altKey; // Both together are AltGr.
  if (!KEYS[key] || taken || shortcut) return;
  event.preventDefault();
  if (!tabbing) byId("stage").focus({ preventScroll: true });
  KEYS[key]();
});

for (const radio of radios) radio.onchange = () => switchLevel();
for (const [k, { heading }] of data.objects.entries()) byId("objects").append(new Option(`${k + 1}. ${heading}`, k));
byId("objects").onchange = () => goToObject(byId("objects").selectedIndex - 1);
byId("show-objects").onchange = letGo;
byId("stage").onpointerleave = () => singleOut([]);
for (const [id, key] of Object.entries({ "zoom-in": "+", "zoom-out": "-", fit: 0, next: "n", previous: "p" })) {
  byId(id).onclick = KEYS[key];
}
Object.assign(state, { pinned: data.picked, pick: data.picked ? 0 : null });
switchLevel();
