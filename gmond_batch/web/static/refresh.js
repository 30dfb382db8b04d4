// Keeps a page fresh without losing the reader's place. Every page works without this file.
"use strict";

const SHORTEST_PERIOD = 5;
let loaded = Date.now();
let tried = loaded;
let isLoading = false;

const secondsSince = (moment) => (Date.now() - moment) / 1000;

function span(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)}s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)}m` : `${Math.floor(seconds / 3600)}h`;
}

// A form that is being filled in is kept as it is, and so is the page while text is selected.
function replaceContent(main, fresh) {
  for (const details of main.querySelectorAll("details[id][open]")) {
    fresh.querySelector(`#${details.id}`)?.setAttribute("open", "");
  }
  const active = document.activeElement;
  const alike = (root) => [...root.querySelectorAll(active.tagName)].filter(
    (element) => element.getAttribute("href") === active.getAttribute("href"));
  const position = main.contains(active) ? alike(main).indexOf(active) : -1;
  const offsets = [...main.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  const { scrollX, scrollY } = window;
  const form = main.querySelector("form");
  if (form) fresh.querySelector("form")?.replaceWith(form);

  main.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((box, i) => { box.scrollLeft = offsets[i] ?? 0; });
  alike(fresh)[position]?.focus({ preventScroll: true });
  window.scrollTo(scrollX, scrollY);
}

async function reload() {
  isLoading = true;
  let fresh = null;
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(300000) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    fresh = page.querySelector("main[data-refresh]");
  } catch {
    // The notice below tells the reader.
  }
  document.getElementById("offline").hidden = fresh !== null;
  if (fresh) {
    replaceContent(document.querySelector("main"), fresh);
    loaded = Date.now();
  }
  tried = Date.now();
  isLoading = false;
}

function tick() {
  const main = document.querySelector("main[data-refresh]");
  if (!main || document.hidden) return;
  const period = Math.max(Number(main.dataset.refresh), SHORTEST_PERIOD);
  const age = main.querySelector("[data-age]");
  age.textContent = span(Number(age.dataset.age) + secondsSince(loaded));
  main.classList.toggle("stale", secondsSince(loaded) > 3 * period);
  const isInUse = !getSelection().isCollapsed || document.activeElement.matches("main select");
  if (secondsSince(tried) >= period && !isLoading && !isInUse) reload();
}

// The token is now in a cookie, and need not stay where others could read it.
const address = new URL(location.href);
if (address.searchParams.has("token")) {
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}
setInterval(tick, 1000);
