// Belfry.listen({onEvent, onReset, onStatus, types, after, path}) follows the event WebSocket. It reconnects by itself,
// and resumes where it left off. `types` holds event types or their first words: ["run", "schedule.result"].
(window.Belfry ??= {}).listen = ({ onEvent, onReset, onStatus, types, after, path = "/ws/events/" } = {}) => {
  const SILENCE_MS = 45000; // three heartbeats
  let cursor = after, failures = 0, socket, timer;

  const wanted = ({ type }) => !types || types.some((name) => type === name || type.startsWith(`${name}.`));

  function later(action, delay) {
    clearTimeout(timer);
    timer = setTimeout(action, delay);
  }

  function close() {
    clearTimeout(timer);
    socket.onmessage = socket.onclose = null;
    socket.close();
  }

  function reconnect() {
    close();
    later(connect, Math.min(30000, 500 * 2 ** failures++) * (0.5 + Math.random() / 2));
    onStatus?.(false);
  }

  function receive({ data }) {
    const message = JSON.parse(data);
    later(reconnect, SILENCE_MS);
    if (!message.type.startsWith("stream.")) {
      cursor = message.id;
      failures = 0;
      if (wanted(message)) onEvent?.(message);
      return;
    }
    // With no cursor to resume from, whatever happened during failed tries is lost.
    const lost = message.type === "stream.reset" || (cursor == null && failures > 0);
    cursor = message.cursor;
    if (message.type === "stream.heartbeat") failures = 0;
    else onStatus?.(true);
    if (lost) onReset?.();
  }

  function connect() {
    const url = new URL(path, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    if (cursor != null) url.searchParams.set("after", cursor);
    socket = Object.assign(new WebSocket(url), { onmessage: receive, onclose: reconnect });
    later(reconnect, SILENCE_MS);
  }

  connect();
  return { close };
};
