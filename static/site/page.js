// What the site's pages share. Each is a client of the REST API that redraws when the event stream reports a change.

export const $ = (selector, root = document) => root.querySelector(selector);
export const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
export const when = (iso) => moment.format(new Date(iso));

// Children are nodes or plain text, never markup.
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}
export const row = (...children) => element("div", { className: "row" }, ...children);
export const heading = (text) => element("h3", { className: "grow text" }, text);
export const note = (text, className = "muted") => text && element("p", { className: `text ${className}` }, text);
export const tag = (text, tone = "") => element("span", { className: `tag ${tone}` }, text);
export const button = (text, path, body, method = "POST") =>
  element("button", { className: "quiet", onclick: () => attempt(() => api(path, method, body)) }, text);

export async function api(path, method = "GET", body = undefined) {
  const response = await fetch(new URL(path, new URL("/api/", location)), {
    method,
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", "X-CSRFToken": $("[name=csrfmiddlewaretoken]").value },
  });
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  throw new Error(answer ? Object.values(answer).flat().join(" ") : `The server answered ${response.status}.`);
}

export async function fetchPages(path, count) {
  const items = [];
  let next = path;
  for (let page = 0; next && page < count; page++) {
    const answer = await api(next);
    items.push(...answer.results);
    next = answer.next;
  }
  return { items, more: Boolean(next) };
}

// Keeps the nodes of unchanged items, and with them focus and selection.
export function show(container, items, draw) {
  const keys = items.map((item) => JSON.stringify(item));
  for (const node of [...container.children]) if (!keys.includes(node.key)) node.remove();
  keys.forEach((key, index) => {
    const current = container.children[index];
    if (current?.key !== key) container.insertBefore(Object.assign(draw(items[index]), { key }), current ?? null);
  });
  while (container.children.length > keys.length) container.lastChild.remove();
}

export async function attempt(action, errorBox = $("#problem")) {
  try {
    await action();
    errorBox.hidden = true;
    await refresh();
  } catch (error) {
    Object.assign(errorBox, { hidden: false, textContent: error.message });
  }
}

// One redraw at a time, and at most one more waiting, however many events arrive.
let redraw, running = Promise.resolve(), waiting = null;
export function refresh() {
  return (waiting ??= running.then(() => {
    waiting = null;
    return (running = redrawOrSayWhy());
  }));
}

let stale = false;
async function redrawOrSayWhy() {
  try {
    await redraw();
    if (stale) $("#problem").hidden = true;
    stale = false;
  } catch (error) {
    stale = true;
    Object.assign($("#problem"), { hidden: false, textContent: `This page could not be updated. ${error.message}` });
  }
}

export function start(draw) {
  redraw = draw;
  attempt(() => {});
}
