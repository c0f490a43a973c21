// What every part of the page is built with. Text only ever enters as text nodes, so no name can act as markup.

// "div.one.two" gives a div of two classes. Properties named on... are listeners, and `style` is an object.
function make(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(element.style, value);
    else element.setAttribute(key, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

function card(title, ...children) {
  return make("section.card", { "data-title": title }, make("h2", {}, title), ...children);
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const percent = (share) => `${100 * share}%`;
const wordShare = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);

function wordTime(ns) {
  const units = [[1e9, "s"], [1e6, "ms"], [1e3, "us"]];
  const [scale, unit] = units.find(([scale]) => Math.abs(ns) >= 0.9995 * scale) ?? [1, "ns"];
  const value = ns / scale;
  return `${scale === 1 || Math.abs(value) >= 99.95 ? Math.round(value) : value.toPrecision(3)} ${unit}`;
}

function wordBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10)), value = bytes / 1024 ** power;
  return `${!power || value >= 99.95 ? Math.round(value) : value.toPrecision(3)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const tooltip = make("div.tooltip", { role: "tooltip", hidden: "" });

// Properties for make(), of an element that explains itself under the pointer.
function withTip(heading, ...lines) {
  return {
    onpointermove(event) {
      tooltip.replaceChildren(make("b", {}, heading), ...lines.map((line) => make("div", {}, line)));
      tooltip.hidden = false;
      const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - tooltip.offsetWidth - 8);
      const isLow = event.clientY + tooltip.offsetHeight + 24 > innerHeight;
      tooltip.style.left = `${Math.max(8, left)}px`;
      tooltip.style.top = `${isLow ? event.clientY - tooltip.offsetHeight - 10 : event.clientY + 16}px`;
    },
    onpointerleave: () => (tooltip.hidden = true),
  };
}

// Buttons that choose which of `views` is drawn below them.
function tabs(views, draw) {
  const body = make("div");
  const choose = (chosen) => {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
    body.replaceChildren(draw(views[chosen]));
  };
  const buttons = views.map((view, index) => make("button", { onclick: () => choose(index) }, view.title));
  choose(0);
  return [views.length > 1 && make("div.tabs", {}, buttons), body];
}

// What is typed in the search box, and the parts that follow it.
const search = {
  text: "",
  followers: [],
  matches: (name) => name.toLowerCase().includes(search.text),
};
