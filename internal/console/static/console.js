// What every page has. Each works without it, except that nothing is then confirmed.
"use strict";

// The same wording as the server's.
function relative(ms) {
  const s = Math.abs(ms) / 1000;
  const size = s >= 172800 ? Math.round(s / 86400) + "d" : s >= 7200 ? Math.round(s / 3600) + "h"
    : s >= 60 ? Math.round(s / 60) + "m" : Math.floor(s) + "s";
  return ms > 0 ? "in " + size : size + " ago";
}

setInterval(() => {
  for (const time of document.querySelectorAll("time[data-relative]")) {
    time.textContent = relative(Date.parse(time.dateTime) - Date.now());
  }
}, 15000);

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) {
    event.preventDefault();
    event.stopImmediatePropagation();
  }
}, true);

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
});

document.addEventListener("keydown", (event) => {
  const menu = event.key === "Escape" && document.querySelector(".menu[open]");
  if (menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  }
});

// A fold with data-load fetches its content when it is first opened.
document.addEventListener("toggle", async ({ target: fold }) => {
  if (!fold.open || !fold.dataset.load) return;
  const reply = await fetch(fold.dataset.load);
  if (!reply.ok) return;
  delete fold.dataset.load;
  fold.lastElementChild.innerHTML = await reply.text();
}, true);
