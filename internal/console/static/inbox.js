// Keeps approvals current. Nothing here moves a card until a person asks for it, so a tap lands where it was aimed.
"use strict";
(() => {
  const root = document.querySelector("[data-live]");
  if (!root) return;
  const news = document.getElementById("news");
  const cards = (within = root) => [...within.querySelectorAll("[data-approval]")];
  let total = Number(root.dataset.total);

  function settle(card, status, words) {
    card.dataset.status = status;
    const outcome = card.querySelector(".outcome");
    if (!outcome) return;
    for (const button of card.querySelectorAll("button")) button.disabled = true;
    const link = Object.assign(document.createElement("a"), { href: "/approvals/" + card.dataset.approval, textContent: "See the outcome" });
    outcome.replaceChildren(words + " ", link);
  }

  // Takes the list as it is now, but keeps each card that is already here, with whatever was typed in it.
  async function refresh() {
    const reply = await fetch(location.href);
    if (!reply.ok) return location.reload();
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById("inbox");
    let first;
    for (const card of cards(fresh)) {
      const kept = document.getElementById(card.id);
      if (kept) card.replaceWith(kept);
      else first ??= card;
    }
    root.replaceChildren(...fresh.children);
    total = Number(fresh.dataset.total);
    news.hidden = true;
    return first;
  }

  function update({ ids, total: now, pending }) {
    const count = document.getElementById("pending");
    count.textContent = pending.toLocaleString("en");
    count.hidden = !pending;
    for (const card of cards()) {
      if (card.dataset.status === "pending" && !ids.includes(card.dataset.approval)) settle(card, "closed", "No longer waiting.");
    }
    if (!news) return;
    const unseen = ids.filter((id) => !document.getElementById("approval-" + id)).length;
    total = Math.min(total, now);
    if (unseen && !cards().length) return refresh();
    news.hidden = !unseen && now === total;
    news.textContent = unseen ? `Show ${unseen} more ${unseen === 1 ? "approval" : "approvals"}` : "More are waiting on later pages";
  }

  news?.addEventListener("click", async () => {
    const first = await refresh() ?? root.querySelector(".pager");
    first?.querySelector("a").focus({ preventScroll: true });
    first?.scrollIntoView();
  });

  // In the list an answer is sent in place: a reload would put the next card's button under the same thumb.
  if (news) root.addEventListener("submit", async (event) => {
    event.preventDefault();
    const form = event.target, card = form.closest("[data-approval]");
    if (card.dataset.status !== "pending") return;
    card.dataset.status = "sending";
    const body = new URLSearchParams(new FormData(form));
    const reply = await fetch(form.action, { method: "POST", body, redirect: "manual" }).catch(() => null);
    if (reply?.type !== "opaqueredirect") {
      card.dataset.status = "pending";
      return form.submit(); // to show why; the form's key makes the repeat safe
    }
    if (body.get("decision") === "approve") settle(card, "approved", "Approved.");
    else settle(card, "denied", "Denied.");
    card.querySelector(".outcome").focus({ preventScroll: true });
  });

  // A browser allows few connections to one host, so a hidden tab gives its own up.
  let source, retry;
  function listen() {
    source?.close();
    clearTimeout(retry);
    if (document.hidden) return;
    source = new EventSource(root.dataset.live);
    source.addEventListener("waiting", (event) => update(JSON.parse(event.data)));
    source.onerror = () => { if (source.readyState === EventSource.CLOSED) retry = setTimeout(listen, 15000); };
  }
  document.addEventListener("visibilitychange", listen);
  listen();
})();
