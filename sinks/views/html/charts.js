// The charts. Each takes its part of the content, and gives a card, or null if there is nothing to draw.

// --- Frame times ---

function roundStep(most) {
  const power = 10 ** Math.floor(Math.log10(most / 4));
  return power * [1, 2, 5, 10].find((factor) => 4 * factor * power >= most);
}

// Each of `means` and `longests` stands for `stride` frames.
function drawFrameTimes({ first: firstFrame, frames_per_point: stride, mean_ns: means, max_ns: longests, median_ns }) {
  // One slow first frame would flatten the rest, so the axis ends at four times the usual and taller bars are marked.
  const usual = [...means].sort((a, b) => a - b)[Math.floor(0.9 * (means.length - 1))];
  const highest = Math.max(...longests), most = Math.max(1, Math.min(highest, 4 * usual));
  const step = roundStep(most), top = step * Math.ceil(most / step);
  const height = (ns) => percent(Math.min(1, ns / top));
  const lines = [];
  for (let ns = 0; ns <= top; ns += step)
    lines.push(make("div.rule", { style: { bottom: height(ns) } }, make("span", {}, ns ? wordTime(ns) : "0")));
  const bars = means.map((mean, index) => {
    const first = firstFrame + index * stride, longest = longests[index];
    if (!mean) return make("div.frame");
    const tip = stride > 1
      ? withTip(`Up to ${stride} frames from frame ${first}`, `mean ${wordTime(mean)}`, `longest ${wordTime(longest)}`)
      : withTip(`Frame ${first}`, wordTime(mean));
    const isSlow = longest > 1.5 * median_ns;
    return make(`div.frame${isSlow ? ".slow" : ""}${longest > top ? ".cut" : ""}`, tip,
      make("i.longest", { style: { height: height(longest) } }), make("i", { style: { height: height(mean) } }));
  });
  return make("div", {},
    make("div.plot", {}, lines, make(means.length > 150 ? "div.frames.dense" : "div.frames", {}, bars),
      make("div.rule.median", { style: { bottom: height(median_ns) } })),
    make("div.axis", {}, make("span", {}, `frame ${firstFrame}`),
      make("span", {}, `dashed: the median, ${wordTime(median_ns)}; longest: ${wordTime(highest)}`),
      make("span", {}, `frame ${firstFrame + (means.length - 1) * stride}`)));
}

const frameTimesCard = (charts) => (charts.length ? card("Frame times", tabs(charts, drawFrameTimes)) : null);

// --- Memory ---

function drawMemory({ bytes, ns_per_point, peak_bytes, limit_bytes }) {
  const showsLimit = limit_bytes > 0 && limit_bytes < 2 * peak_bytes;
  const most = Math.max(1, ...bytes, showsLimit ? limit_bytes : 0);
  const step = 2 ** Math.ceil(Math.log2(most / 5)), top = step * Math.ceil(most / step);
  const height = (value) => percent(value / top);
  const lines = [];
  for (let value = 0; value <= top; value += step)
    lines.push(make("div.rule", { style: { bottom: height(value) } }, make("span", {}, value ? wordBytes(value) : "0")));
  const bars = bytes.map((value, index) =>
    make("div.frame", withTip(wordBytes(value), `after ${wordTime(index * ns_per_point)}`),
      make("i", { style: { height: height(value) } })));
  return make("div", {},
    make("div.plot", {}, lines, make("div.frames.dense", {}, bars),
      showsLimit && make("div.rule.median", { style: { bottom: height(limit_bytes) } })),
    make("div.axis", {}, make("span", {}, "start"),
      make("span", {}, `peak: ${wordBytes(peak_bytes)}${showsLimit ? `; dashed: the limit, ${wordBytes(limit_bytes)}` : ""}`),
      make("span", {}, wordTime(bytes.length * ns_per_point))));
}

const memoryCard = (charts) => (charts.length ? card("Resident memory", tabs(charts, drawMemory)) : null);

// --- Flame graph ---

const FLAME_ROW = 21;
const THINNEST_SHARE = 0.0015;

function flameTree(packed) {
  const root = { name: "all", children: [], ns: 0 };
  const nodes = packed.map(([name, , ns, isPython]) => ({ name, ns, isPython, children: [] }));
  nodes.forEach((node, index) => {
    node.parent = nodes[packed[index][1]] ?? root;
    node.parent.children.push(node);
  });
  for (const node of [root, ...nodes].reverse()) {
    node.children.sort((a, b) => b.ns - a.ns);
    node.inChildren = sum(node.children.map((child) => child.ns));
    node.ns = Math.max(node.ns, node.inChildren);
  }
  return root;
}

// Names of one module or namespace share a hue. Python's frames are all green, to set them off from native ones.
function flameHue({ name, isPython }) {
  let hash = 0;
  for (const character of name.split(/[.:/(<]/)[0]) hash = (31 * hash + character.codePointAt(0)) % 9973;
  return isPython ? 125 + (hash % 40) : [18, 32, 44, 192, 208, 224, 256, 340][hash % 8];
}

function drawFlame({ nodes, in_bytes }) {
  const word = in_bytes ? wordBytes : wordTime;
  const root = flameTree(nodes), graph = make("div.flame");
  let focus = root;
  const draw = () => {
    const boxes = [];
    let rows = 0;
    const addBox = (node, row, left, width) => {
      const isDim = search.text ? !search.matches(node.name) : node.ns > focus.ns;
      const box = make(`div.box${isDim ? ".dim" : ""}${node === root ? ".root" : ""}`, {
        ...withTip(node.name, `${word(node.ns)}, ${wordShare(node.ns / root.ns)} of all`,
          `${word(node.ns - node.inChildren)} not in the boxes below`),
        style: { left: percent(left), width: percent(width), top: `${row * FLAME_ROW}px` },
        onclick() {
          focus = node;
          tooltip.hidden = true;
          draw();
        },
      }, width > 0.018 ? node.name : "");
      box.style.setProperty("--hue", flameHue(node));
      boxes.push(box);
      rows = Math.max(rows, row + 1);
    };
    const above = [];
    for (let node = focus.parent; node; node = node.parent) above.unshift(node);
    above.forEach((node, row) => addBox(node, row, 0, 1));
    for (const waiting = [[focus, above.length, 0]]; waiting.length; ) {
      let [node, row, left] = waiting.pop();
      addBox(node, row, left, node.ns / focus.ns);
      for (const child of node.children.filter((child) => child.ns / focus.ns >= THINNEST_SHARE)) {
        waiting.push([child, row + 1, left]);
        left += child.ns / focus.ns;
      }
    }
    graph.replaceChildren(...boxes);
    graph.style.height = `${rows * FLAME_ROW}px`;
  };
  search.followers.push(() => graph.isConnected && draw());
  draw();
  return make("div.scroll", {}, graph);
}

function flameCard(flames) {
  if (!flames.length) return null;
  return card("Flame graph", tabs(flames, drawFlame),
    make("p.hint", {}, "Click a box to zoom in, and one above it to zoom out."));
}

// --- Stacked bars. A part is [label, colour's name in the style sheet, nanoseconds]. ---

function stackedBar(parts, whole) {
  const total = sum(parts.map((part) => part[2]));
  return make("div.stack", {}, parts.filter((part) => part[2] > 0).map(([label, colour, ns]) =>
    make("div", {
      ...withTip(label, `${wordTime(ns)}, ${wordShare(ns / total)}`),
      style: { width: percent(ns / whole), background: `var(--${colour}, var(--idle))` },
    }, ns / whole > 0.045 ? wordShare(ns / total) : "")));
}

function legend(parts) {
  const used = new Map(parts.filter((part) => part[2] > 0).map(([label, colour]) => [label, colour]));
  return make("div.legend", {}, [...used].map(([label, colour]) =>
    make("span", {}, make("i", { style: { background: `var(--${colour}, var(--idle))` } }), label)));
}

const barRow = (label, bar, figure) =>
  make("div.bar-row", {}, make("span.label", { title: label }, label), bar, make("span.figure", {}, figure));

const IDLE_CAUSES = {
  host: ["Idle: the host had not launched", "cpu"],
  launch: ["Idle: launch latency", "launch"],
  stream: ["Idle: waiting for another stream", "sync"],
  gaps: ["Idle: gaps between kernels", "gap"],
};

function gpuParts({ figures: times, idle_causes }) {
  const overlap = times.overlap_ns ?? 0;
  const busy = "compute_ns" in times
    ? [["Compute", "kernel", times.compute_ns - overlap], ["Compute and communication", "overlap", overlap],
       ["Exposed communication", "communication", times.communication_ns - overlap],
       ["Copies", "copy", times.transfer_ns ?? 0]]
    : [["Busy", "kernel", times.busy_ns]];
  const idle = Object.entries(IDLE_CAUSES).map(([key, words]) => [...words, idle_causes[key] ?? 0]);
  return [...busy, ...idle, ["Idle", "idle", (times.idle_ns ?? 0) - sum(idle.map((part) => part[2]))]];
}

function gpuCard(gpus) {
  if (!gpus.length) return null;
  const parts = gpus.map(gpuParts), totals = parts.map((own) => sum(own.map((part) => part[2])));
  const label = ({ owner, figures }) => `${owner}${owner && ", "}GPU ${figures.id}`;
  return card("Where the GPU's time goes",
    gpus.map((gpu, index) =>
      barRow(label(gpu), stackedBar(parts[index], Math.max(...totals)), wordTime(totals[index]))),
    legend(parts.flat()));
}

const STEP_KINDS = {
  cpu: "Host code", waiting: "Waiting", input: "Input", launch: "Launches", call: "CUDA calls", sync: "Synchronising",
  kernel: "Kernels", communication: "Communication", copy: "Copies", gap: "Gaps",
};

function drawPath({ facts, by_kind, steps }) {
  const part = (kind, ns) => (Object.hasOwn(STEP_KINDS, kind) ? [STEP_KINDS[kind], kind, ns] : [kind, "idle", ns]);
  const parts = Object.entries(by_kind).map(([kind, ns]) => part(kind, ns)).sort((a, b) => b[2] - a[2]);
  const label = ["frame", "rank"].filter((key) => key in facts).map((key) => `${key} ${facts[key]}`).join(", ");
  const stepBar = ({ kind, total_ns }) => make("div.stack.thin", {}, make("div", {
    style: { width: percent(total_ns / steps[0].total_ns), background: `var(--${part(kind)[1]})` },
  }));
  return make("div", {},
    barRow(label || "all", stackedBar(parts, facts.total_ns), wordTime(facts.total_ns)), legend(parts),
    make("div.steps", {}, steps.map((step) => barRow(step.name || part(step.kind)[0], stepBar(step),
      `${wordTime(step.total_ns)} (${wordShare(step.total_ns / facts.total_ns)})`))));
}

const pathCard = (paths) => (paths.length ? card("Critical path", tabs(paths, drawPath)) : null);

// --- A diff's changes: bars to the right for slower, and to the left for faster ---

const CHANGES_DRAWN = 14;

function changesCard(all) {
  const sizeOf = (change) => Math.abs(change.after_ns - change.before_ns);
  const largest = new Set([...all].sort((a, b) => sizeOf(b) - sizeOf(a)).slice(0, CHANGES_DRAWN));
  const changes = all.filter((change) => largest.has(change));
  if (!changes.length) return null;
  const differences = changes.map((change) => change.after_ns - change.before_ns);
  const faster = Math.max(0, ...differences.map((ns) => -ns)), whole = faster + Math.max(0, ...differences);
  return card("What changed", make("div.steps", {}, changes.map((change, index) => {
    const ns = differences[index];
    const tip = withTip(change.name, `from ${wordTime(change.before_ns)} to ${wordTime(change.after_ns)}`);
    const bar = make("div.stack.thin", tip,
      make("div", { style: {
        marginLeft: percent((faster + Math.min(0, ns)) / whole), width: percent(Math.abs(ns) / whole),
        background: `var(--${change.waits ? "idle" : ns > 0 ? "worse" : "better"})`,
      } }));
    return barRow(change.name, bar, `${ns > 0 ? "+" : ""}${wordTime(ns)}`);
  })), legend([["Slower", "worse", 1], ["Faster", "better", 1],
    ["Waiting", "idle", +changes.some((change) => change.waits)]]));
}
