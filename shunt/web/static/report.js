// A file has no daemon to sort and filter its sessions. The style sheet switches the pages.
"use strict";

const form = document.querySelector("form.filter");
const rows = [...document.querySelectorAll("table.sessions tbody tr")];
const fileTitle = document.title;
// The link that opened a session's page, to come back to.
let sessionLink = null;

function filter() {
  const text = form.elements.q.value.trim().toLowerCase();
  for (const row of rows) {
    const names = `${row.dataset.names}\n${row.querySelector(".prompt")?.textContent ?? ""}`;
    const isShown = row.dataset.show.split(" ").includes(form.elements.show.value);
    row.hidden = !(isShown && names.toLowerCase().includes(text));
  }
  const count = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").textContent = count.toLocaleString("en");
  document.getElementById("no-match").hidden = count > 0;
}

function sort(link) {
  const key = link.dataset.sort;
  const ascending = link.parentElement.ariaSort === "descending";
  document.querySelector("[aria-sort]").ariaSort = null;
  link.parentElement.ariaSort = ascending ? "ascending" : "descending";
  // Ties go by id, as the daemon's do.
  rows.sort(
    ({ dataset: one }, { dataset: other }) =>
      (one[key] - other[key]) * (ascending ? 1 : -1) || (one.session < other.session ? -1 : 1),
  );
  rows[0].parentElement.append(...rows);
}

function showPage() {
  const page = document.querySelector(".page:target") ?? document.querySelector(".page");
  const name = page.classList.contains("session") ? "sessions" : page.id;
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  document.title = `${page.querySelector("h1").textContent} · ${fileTitle}`;
  return page;
}

function moveFocus(page) {
  if (page.contains(sessionLink)) {
    sessionLink.focus();
    sessionLink.scrollIntoView({ block: "center" });
  } else {
    page.querySelector("h1").focus({ preventScroll: true });
  }
  if (!page.classList.contains("session")) sessionLink = null;
}

form?.addEventListener("input", filter);
form?.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link?.dataset.sort) {
    event.preventDefault();
    sort(link);
  } else if (link?.dataset.filter) {
    form.reset();
    form.elements.q.value = link.dataset.filter;
    filter();
  } else if (link?.closest("table.sessions")) {
    sessionLink = link;
  }
});
addEventListener("hashchange", () => moveFocus(showPage()));
addEventListener("load", showPage);
