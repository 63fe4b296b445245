// Keeps the page current: asks the daemon each second, and swaps in the parts that changed.
"use strict";

const POLL_MS = 1000;
const PATIENCE_MS = 30000;
const connection = document.getElementById("connection");
const pause = document.getElementById("pause");
const offline = document.getElementById("offline");
let etag = document.querySelector("main").dataset.etag;
let paused = false;
let problem = "";

// A swap would undo a selection that is about to be copied.
function isSelecting() {
  return !document.getSelection().isCollapsed;
}

function showState() {
  const state = paused || isSelecting() ? "Paused" : problem ? "Not live" : "Live";
  // A screen reader announces every write, even of the same text.
  if (connection.textContent !== state) connection.textContent = state;
  if (offline.textContent !== problem) offline.textContent = problem;
  connection.className = state === "Live" ? "" : "off";
  offline.hidden = !problem;
  connection.title = !paused && isSelecting() ? "While text is selected" : "";
  pause.textContent = paused ? "Resume" : "Pause";
}

// By keys that find the same controls in the next version of the page.
function controlsOf(part) {
  const controls = new Map();
  for (const control of part.querySelectorAll("a, summary, [tabindex]")) {
    const name = control.id || control.getAttribute("href") || control.ariaLabel;
    let key = [control.tagName, name || control.parentElement.id].join();
    while (controls.has(key)) key += "+";
    controls.set(key, control);
  }
  return controls;
}

function swap(part, next) {
  for (const details of next.querySelectorAll("details")) {
    details.open = document.getElementById(details.id)?.open ?? details.open;
  }
  if (part.isEqualNode(next)) return;
  const focused = document.activeElement;
  const before = [...controlsOf(part)].map(([key, control]) => [key, control, control.scrollLeft]);
  part.replaceWith(next);
  const after = controlsOf(next);
  for (const [key, control, left] of before) {
    if (left) after.get(key)?.scrollTo({ left });
    if (control === focused) after.get(key)?.focus({ preventScroll: true });
  }
}

async function refresh() {
  const response = await fetch(location.href, {
    headers: { "If-None-Match": etag },
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (response.status === 304) return "";
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) return page.getElementById("message").textContent;
  for (const next of page.querySelectorAll("[data-live]")) {
    swap(document.querySelector(`[data-live="${next.dataset.live}"]`), next);
  }
  etag = response.headers.get("ETag");
  return "";
}

async function poll() {
  if (!paused && !document.hidden && !isSelecting()) {
    problem = await refresh().catch(() => "The daemon does not answer, so this page is not live.");
  }
  showState();
  setTimeout(poll, POLL_MS);
}

pause.addEventListener("click", () => {
  paused = !paused;
  showState();
});
// After Back, the filter should show what the list was filtered by, not what was typed next.
addEventListener("pageshow", (event) => event.persisted && document.forms[0]?.reset());
setTimeout(poll, POLL_MS);
