// The reminders page: a client of the REST API that redraws whenever the event stream reports a change.

const $ = (selector, root = document) => root.querySelector(selector);
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const when = (iso) => moment.format(new Date(iso));
const pages = { notifications: 1, reminders: 1, channels: Infinity };

// Children are nodes or plain text, never markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}
const row = (...children) => element("div", { className: "row" }, ...children);
const heading = (text) => element("h3", { className: "grow text" }, text);
const note = (text, className = "muted") => text && element("p", { className: `text ${className}` }, text);
const tag = (text, tone = "") => element("span", { className: `tag ${tone}` }, text);
const button = (text, path, body, method = "POST") =>
  element("button", { className: "quiet", onclick: () => attempt(() => api(path, method, body)) }, text);

async function api(path, method = "GET", body = undefined) {
  const response = await fetch(new URL(path, new URL("/api/", location)), {
    method,
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", "X-CSRFToken": $("[name=csrfmiddlewaretoken]").value },
  });
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  throw new Error(answer ? Object.values(answer).flat().join(" ") : `The server answered ${response.status}.`);
}

async function attempt(action, errorBox = $("#problem")) {
  try {
    await action();
    errorBox.hidden = true;
    await refresh();
  } catch (error) {
    Object.assign(errorBox, { hidden: false, textContent: error.message });
  }
}

function drawNotification(item) {
  const tones = { delivered: "good", failed: "bad" };
  const decision = item.enforced_decision ?? item.decision;
  return element("li", { className: item.unread ? "stack unread" : "stack" },
    row(heading(item.title), element("time", { className: "muted" }, when(item.created_at))),
    item.body !== item.title && note(item.body, ""),
    ...item.deliveries.map((delivery) => delivery.error && note(`${delivery.channel}: ${delivery.error}`, "error")),
    (item.status === "suppressed" || decision?.made_by === "pin") && note(decision.reason),
    row(
      item.late && tag(`late, due ${when(item.scheduled_at)}`, "bad"),
      item.status !== "dispatched" && tag(item.status),
      ...item.deliveries.map(({ channel, status }) => tag(`${channel.replace("in_app", "inbox")}: ${status}`, tones[status])),
      element("span", { className: "grow" }),
      item.reminder && button("Snooze 10 min", `reminders/${item.reminder}/snooze/`, { seconds: 600 }),
      item.unread && button("Mark read", `notifications/${item.id}/read/`),
    ),
  );
}

function drawReminder(item) {
  return element("li", { className: "stack" },
    row(heading(item.label), button("Cancel", `reminders/${item.id}/cancel/`)),
    note([item.next_fire_at ? when(item.next_fire_at) : "Due now", item.repeats].filter(Boolean).join(" · ")),
  );
}

function drawChannel(item) {
  const path = `channels/${item.id}/`;
  const code = element("input", { required: true, autocomplete: "one-time-code" });
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(() => api(`${path}confirm/`, "POST", { code: code.value }));
  };
  return element("li", { className: "stack" },
    row(heading(item.label), item.is_default && tag("default"), tag(item.status, { connected: "good", disconnected: "bad" }[item.status])),
    note(item.description),
    note(item.error, "error"),
    item.status === "pending" && !item.link && !item.awaits_code && note("That took too long. Connect it again."),
    item.link && element("a", { href: item.link, target: "_blank" }, "Open Telegram and press Start"),
    item.awaits_code && element("form", { className: "stack", onsubmit },
      element("label", {}, "Enter the code that was sent there", code),
      element("button", {}, "Confirm"),
    ),
    row(
      item.status === "connected" && button("Send a test", `${path}test/`),
      item.status === "connected" && button(item.is_default ? "Unset default" : "Make default", path, { is_default: !item.is_default }, "PATCH"),
      button("Remove", path, undefined, "DELETE"),
    ),
  );
}

// An item that has not changed keeps its node, and with it the focus and anything half typed.
async function list(name, query, draw) {
  const items = [];
  let next = `${name}/${query}`;
  for (let page = 0; next && page < pages[name]; page++) {
    const answer = await api(next);
    items.push(...answer.results);
    next = answer.next;
  }
  const container = $(`#${name}`);
  const keys = items.map((item) => JSON.stringify(item));
  for (const node of [...container.children]) if (!keys.includes(node.key)) node.remove();
  keys.forEach((key, index) => {
    const current = container.children[index];
    if (current?.key !== key) container.insertBefore(Object.assign(draw(items[index]), { key }), current ?? null);
  });
  while (container.children.length > keys.length) container.lastChild.remove();
  $(`#more-${name}`)?.toggleAttribute("hidden", !next);
}

async function countUnread() {
  const { unread } = await api("notifications/unread-count/");
  Object.assign($("#unread"), { textContent: unread, hidden: !unread });
  $("#read-all").hidden = !unread;
  document.title = `${unread ? `(${unread}) ` : ""}Reminders · Belfry`;
}

// One redraw at a time, and at most one more waiting, however many events arrive.
let running = Promise.resolve(), waiting = null;
function refresh() {
  return (waiting ??= running.catch(() => {}).then(() => {
    waiting = null;
    return (running = Promise.all([
      list("notifications", "", drawNotification),
      list("reminders", "?status=pending", drawReminder),
      list("channels", "", drawChannel),
      countUnread(),
    ]));
  }));
}

function showLiveness(live) {
  Object.assign($("#live"), { textContent: live ? "live" : "reconnecting", className: `tag ${live ? "good" : "bad"}` });
  if (live) refresh();
}

// Shows the fields that go with the choice in `select`, and submits the form's values to `save`.
function enhance(form, select, save) {
  select.onchange = () => {
    for (const label of form.querySelectorAll("[data-when]")) {
      label.hidden = $("[name]", label).disabled = !label.dataset.when.split(" ").includes(select.value);
    }
  };
  select.onchange();
  form.onsubmit = async (event) => {
    event.preventDefault();
    $("button", form).disabled = true;
    await attempt(async () => {
      await save(Object.fromEntries(new FormData(form)));
      form.reset();
      select.onchange();
    }, $(".error", form));
    $("button", form).disabled = false;
  };
}

function timing({ when, date, time, rule }) {
  if (date) return { fire_at: new Date(date).toISOString() };
  if (rule) return { expression: rule };
  if (!time) return { fire_at: new Date(Date.now() + when * 1000).toISOString() };
  const [hour, minute] = time.split(":").map(Number);
  return { expression: `${minute} ${hour} * * ${when === "daily" ? "*" : "1-5"}` };
}

enhance($("#new-reminder"), $("[name=when]"), (values) => {
  const { message, routing_intent } = values;
  return api("reminders/", "POST", { message, routing_intent, timezone: moment.resolvedOptions().timeZone, ...timing(values) });
});
enhance($("#new-channel"), $("[name=kind]"), async (values) => {
  const { secret } = await api("channels/", "POST", values);
  $("#secret").hidden = !secret;
  $("#secret code").textContent = secret ?? "";
});
$("#read-all").onclick = () => attempt(() => api("notifications/read-all/", "POST"));
for (const name of ["notifications", "reminders"]) $(`#more-${name}`).onclick = () => attempt(() => pages[name]++);

attempt(() => {});
const types = ["reminder", "notification", "delivery", "channel"];
Belfry.listen({ types, onEvent: refresh, onReset: refresh, onStatus: showLiveness });
