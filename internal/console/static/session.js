// Keeps a session's page up to date. The daemon renders every fragment; this only puts them in place.
"use strict";

(() => {
  const transcript = document.getElementById("transcript");
  if (!transcript) return;
  const byId = (id) => document.getElementById(id);
  const root = document.documentElement;
  const live = byId("live");

  function parse(html) {
    const template = document.createElement("template");
    template.innerHTML = html;
    return template.content;
  }

  // A result goes into its call, wherever that is in `within`. The fold stays as the reader left it.
  function join(result, within) {
    const call = within.querySelector(`#call-${CSS.escape(result.dataset.completes)}`);
    if (!call) return false;
    for (const part of [".call-outcome", ".call-result"]) call.querySelector(part).replaceWith(result.querySelector(part));
    result.remove();
    return true;
  }

  // The page follows the end only while the reader is there.
  const toEnd = () => scrollTo(0, root.scrollHeight);
  function following(change) {
    const atEnd = root.scrollHeight - scrollY - innerHeight < 80;
    change();
    if (atEnd) toEnd();
  }

  transcript.addEventListener("click", async (event) => {
    const link = event.target.closest("#earlier a");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (link.ariaBusy) return;
    link.ariaBusy = "true";
    const reply = await fetch(link.href).catch(() => null);
    const earlier = reply?.ok && parse(await reply.text()).getElementById("transcript");
    if (!earlier) return location.assign(link.href);
    const fromEnd = root.scrollHeight - scrollY;
    byId("earlier").remove();
    for (const result of transcript.querySelectorAll("[data-completes]")) join(result, earlier);
    transcript.prepend(...earlier.children);
    scrollTo(0, root.scrollHeight - fromEnd);
    transcript.querySelector("a")?.focus({ preventScroll: true });
  });

  if (!transcript.dataset.stream) return;

  let cursor = Number(transcript.dataset.cursor);
  let source, timer, delay = 0, joining;

  function connection(state) {
    transcript.dataset.connection = state;
    byId("offline").hidden = state !== "offline";
    byId("refused").hidden = state !== "refused";
  }

  function dropLive() {
    live.hidden = true;
    live.classList.remove("partial");
    byId("live-text").textContent = "";
  }

  function stop() {
    source?.close();
    source = null;
    clearTimeout(timer);
    dropLive();
  }

  // A connection can die without a word, so silence past three keep-alives counts as an error.
  function heard() {
    clearTimeout(timer);
    timer = setTimeout(retry, 45000);
  }

  // EventSource gives up for good on a reply such as a proxy's 502, and does not say what it was.
  async function retry() {
    const gaveUp = source.readyState === EventSource.CLOSED;
    stop();
    connection("offline");
    delay = Math.min(delay * 2 || 250, 5000);
    timer = setTimeout(connect, delay);
    const reply = gaveUp && await fetch(transcript.dataset.stream, { method: "HEAD" }).catch(() => null);
    if (reply && [401, 403, 404].includes(reply.status)) {
      stop();
      connection("refused");
    }
  }

  // Cards that are still pending stay untouched, since someone may be typing in one.
  function showState(state) {
    for (const part of state.querySelectorAll("[data-state]")) {
      const shown = byId(part.id);
      if (shown && shown.dataset.state !== part.dataset.state) shown.replaceWith(part);
    }
    const pending = byId("held"), cards = [...state.getElementById("held").children];
    for (const card of [...pending.children]) if (!cards.some((c) => c.id === card.id)) card.remove();
    for (const card of cards) if (!byId(card.id)) pending.append(card);
    const status = byId("session-status").dataset.state;
    if (status === "archived") byId("composer")?.remove();
    if (joining) live.classList.toggle("partial", status === "running");
    joining = false;
  }

  function connect() {
    stop();
    // A browser has only six connections to a host, so a hidden tab gives its own back.
    if (document.hidden) return;
    joining = true;
    source = new EventSource(`${transcript.dataset.stream}?cursor=${cursor}`);
    const on = (name, handle) => source.addEventListener(name, (event) => {
      heard();
      following(() => handle(JSON.parse(event.data), event));
    });
    on("message", (html, event) => {
      cursor = Number(event.lastEventId);
      for (const entry of [...parse(html).children]) {
        if (!entry.dataset.completes || !join(entry, transcript)) transcript.append(entry);
      }
    });
    on("live", (note) => {
      if (note.type === "reset") return dropLive();
      byId("live-text").append(note.text);
      live.hidden = false;
    });
    on("state", (html) => {
      delay = 0;
      connection("live");
      showState(parse(html));
    });
    on("alive", () => {});
    source.onerror = retry;
    heard();
  }

  document.addEventListener("visibilitychange", connect);
  addEventListener("online", connect);
  connect();
  if (["", "#end"].includes(location.hash)) toEnd();

  const composer = byId("composer");
  if (!composer) return;
  const { text, key } = composer.elements, problem = byId("problem");
  const newKey = () => { key.value = crypto.getRandomValues(new Uint32Array(4)).join("-"); };
  text.addEventListener("input", newKey);

  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  });

  // The text stays in its box until the daemon has it. The key makes a second try safe.
  composer.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (text.readOnly) return;
    text.readOnly = true;
    problem.textContent = "";
    try {
      const reply = await fetch(composer.action, { method: "POST", body: new URLSearchParams(new FormData(composer)), redirect: "manual" });
      if (reply.type === "opaqueredirect") {
        text.value = "";
        newKey();
        toEnd();
      } else {
        const why = parse(await reply.text()).querySelector("#problem, main > [role=alert], .alone [role=alert]")?.textContent.trim();
        problem.textContent = why || `The message was not sent (HTTP ${reply.status}).`;
      }
    } catch {
      problem.textContent = "The daemon did not answer. Send it again; it will not be posted twice.";
    }
    text.readOnly = false;
  });
})();
