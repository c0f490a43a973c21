// Puts the page together. Every field of the content may be absent:
//   title, alarm, summary, what_if,
//   findings                            as in struct answer
//   verdict                             a report's "bound_by", or a diff's "slower" or "faster"
//   tiles                               [[label, value]]
//   frame_times, memory, flames, gpus,
//   paths                               as from sinks/views/html_report.c
//   changes                             a diff's: [{name, before_ns, after_ns, waits}]
//   blocks                              as from sinks/views/page.c

const content = JSON.parse(document.getElementById("content").textContent);

const VERDICTS = new Map([
  ["gpu", ["Bound by the GPU", "kernel"]],
  ["communication", ["Bound by communication", "communication"]],
  ["cpu", ["Bound by the CPU", "cpu"]],
  ["launches", ["Bound by launches", "launch"]],
  ["waiting", ["Bound by waiting", "waiting"]],
  ["slower", ["Slower", "worse"]],
  ["faster", ["Faster", "better"]],
]);

function drawFinding({ kind, saving, place, others, message, advice }, index) {
  return make("article.finding", {},
    make("h3", {}, make("span.rank", {}, index + 1), kind), make("p.saving", {}, saving),
    place && make("code", { title: place }, place + others), make("p", {}, message), make("p.advice", {}, advice));
}

function drawAnswer({ verdict, alarm = [], summary, what_if, tiles = [], findings = [] }) {
  const [words, colour] = alarm.length ? ["Why it stopped", "worse"] : VERDICTS.get(verdict) ?? [];
  return make("section.answer", {},
    words && make("p.verdict", {}, make("i", { style: { background: `var(--${colour})` } }), words),
    alarm.map((sentence) => make("p.summary", {}, sentence)),
    summary && make("p.summary", {}, summary), what_if && make("p.summary", {}, what_if),
    make("div.tiles", {}, tiles.map(([label, value]) => make("div.tile", {}, make("b", {}, value), label))),
    make("div.findings", {}, findings.map(drawFinding)));
}

function switchTheme() {
  const root = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : prefersDark;
  root.dataset.theme = isDark ? "light" : "dark";
}

function followSearch(event) {
  search.text = event.target.value.trim().toLowerCase();
  search.followers.forEach((follow) => follow());
}

// The line that comes before the first heading says how much was recorded.
const blocks = content.blocks ?? [];
const extent = blocks[0]?.line && blocks.shift().line;

const cards = [
  changesCard(content.changes ?? []),
  frameTimesCard(content.frame_times ?? []),
  gpuCard(content.gpus ?? []),
  pathCard(content.paths ?? []),
  memoryCard(content.memory ?? []),
  flameCard(content.flames ?? []),
  ...blockCards(blocks),
].filter(Boolean);

document.title = content.title;
document.body.append(
  make("header", {},
    make("h1", { title: content.title }, content.title),
    make("select", { "aria-label": "Go to a section", onchange(event) {
      cards[event.target.selectedIndex - 1].scrollIntoView();
      event.target.selectedIndex = 0;
    } }, make("option", { disabled: "", selected: "" }, "Go to"),
      cards.map((each) => make("option", {}, each.dataset.title))),
    make("input", { type: "search", placeholder: "Search names", "aria-label": "Search names", oninput: followSearch }),
    make("button.theme", { onclick: switchTheme, "aria-label": "Switch between light and dark" })),
  make("main", {}, drawAnswer(content), cards, extent && make("p.hint", {}, extent)),
  tooltip);
