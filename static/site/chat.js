// The chat page. The address's fragment is the open conversation's id.

import { $, api, attempt, button, element, fetchPages, heading, moment, note, refresh, row, show, start, tag, when } from "./page.js";

const current = () => Number(location.hash.slice(1)) || null;
const path = () => `conversations/${current()}/`;
const PROGRESS = { running: "Thinking…", waiting: "Working in the background…", queued: "Waiting for its turn…" };
let pages = 1, poll;

function drawLink({ id, title, open }) {
  return element("li", {}, element("a", { href: `#${id}`, ariaCurrent: String(open) }, title || `Conversation ${id}`));
}

function drawMessage({ role, text, tool, arguments: given, untrusted, created_at }) {
  const item = element("li", { className: role, title: when(created_at) });
  if (role === "tool" || role === "report") {
    const summary = element("summary", {}, tool ? `Used ${tool}` : "Background work reported");
    item.append(element("details", {}, summary, given && note(JSON.stringify(given)), note(text)));
  } else {
    const label = untrusted ? tag("from outside", "bad") : role === "task" && tag("scheduled");
    item.append(...[label, note(text, role === "error" ? "error" : "")].filter(Boolean));
  }
  return item;
}

function drawQuestion({ id, name, schedule_name, summary, confirmation_reason, reason, task_type, task_input, version }) {
  const answers = confirmation_reason
    ? [button("Confirm", `schedules/${id}/confirm/`, { version }), button("Delete", `schedules/${id}/`, undefined, "DELETE")]
    : [button("Approve", `runs/${id}/approve/`), button("Dismiss", `runs/${id}/dismiss/`)];
  const command = task_type === "agent.command";
  return element("li", { className: "stack" },
    row(heading(name ?? schedule_name ?? task_input.command ?? task_type), ...answers),
    note(confirmation_reason ?? reason),
    !command && note(`${summary ? `${summary}. ` : ""}${task_type}: ${JSON.stringify(task_input)}`, ""),
  );
}

async function drawLists() {
  const [chats, scheduled, schedules, runs] = await Promise.all([
    fetchPages(`conversations/?owner=me&scheduled=false&page_size=200`, 1),
    fetchPages(`conversations/?owner=me&scheduled=true`, 1),
    fetchPages(`schedules/?owner=me&status=pending_confirmation`, 1),
    fetchPages(`runs/?owner=me&status=held`, 1),
  ]);
  const links = ({ items }) => items.map(({ id, title }) => ({ id, title, open: id === current() }));
  show($("#chats"), links(chats), drawLink);
  show($("#scheduled"), links(scheduled), drawLink);
  show($("#questions"), [...schedules.items, ...runs.items], drawQuestion);
}

async function drawConversation() {
  const [conversation, { items, more }] = current()
    ? await Promise.all([api(path()), fetchPages(`${path()}messages/`, pages)])
    : [{}, { items: [], more: false }];
  const progress = Object.keys(PROGRESS).find((status) => items.some((message) => message.status === status));
  $("#title").textContent = conversation.title || "New chat";
  $("#tainted").hidden = !conversation.read_untrusted_text;
  $("#delete").hidden = !conversation.id;
  $("#earlier").hidden = !more;
  $("#stop").hidden = !progress || progress === "queued";
  const idle = progress === "queued" && !(await api("cron/", "POST", { action: "status" })).scheduler_running;
  const textContent = idle ? "No scheduler is running. This is answered once runscheduler starts." : PROGRESS[progress];
  Object.assign($("#working"), { hidden: !progress, textContent });

  const log = $("#log"), atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  const messages = items.reverse().filter(({ text }) => text).map(({ status, entered_at, ...shown }) => shown);
  show($("#messages"), messages, drawMessage);
  if (atEnd) log.scrollTop = log.scrollHeight;

  // Tool calls raise no event, and a plain WSGI server has no event stream at all.
  clearTimeout(poll);
  if (progress) poll = setTimeout(refresh, 1500);
}

const form = $("#compose");
form.onsubmit = async (event) => {
  event.preventDefault();
  if ($("button", form).disabled || !form.text.value.trim()) return;
  $("button", form).disabled = form.text.readOnly = true;
  await attempt(async () => {
    if (!current()) history.pushState(null, "", `#${(await api("conversations/", "POST", {})).id}`);
    await api(`${path()}messages/`, "POST", { text: form.text.value, timezone: moment.resolvedOptions().timeZone });
    form.reset();
  });
  $("button", form).disabled = form.text.readOnly = false;
};
form.text.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
};
$("#earlier").onclick = () => attempt(() => pages++);
$("#stop").onclick = () => attempt(() => api(`${path()}interrupt/`, "POST"));
$("#delete").onclick = () => confirm("Delete this conversation?") && attempt(async () => {
  await api(path(), "DELETE");
  history.replaceState(null, "", "#");
});
onhashchange = () => attempt(() => (pages = 1));

start(() => Promise.all([drawLists(), drawConversation()]));
Belfry.listen({
  types: ["conversation", "run.held", "run.approved", "schedule.created", "schedule.updated", "schedule.confirmed", "schedule.deleted"],
  onEvent: refresh,
  onReset: refresh,
});
