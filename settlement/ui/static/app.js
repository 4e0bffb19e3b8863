// Keeps the page up to date, folds the tree, and moves by keyboard. Every view works without it.
const main = document.querySelector("main");
const live = document.querySelector("#live");
const isLive = () => live.ariaPressed === "true";

// The reader sets these, so an update leaves them alone.
const READERS_OWN = ["open", "hidden", "aria-expanded"];
const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? node.id ?? ""}`;

/** Makes `old` look like `fresh`, keeping the nodes that stay, and so the focus and scrolling. */
function update(old, fresh) {
  if (old.isEqualNode(fresh) || old.matches?.(".filters")) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (READERS_OWN.includes(name)) continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const spare = Map.groupBy(old.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(keyOf(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  let place = old.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) update(kept, node);
    if (kept === place) place = place.nextSibling;
    else old.insertBefore(kept ?? node, place);
  }
}

async function refresh() {
  const started = performance.now();
  const isInUse = document.querySelector(":popover-open") || !getSelection().isCollapsed;
  if (isLive() && !document.hidden && !isInUse) {
    const answer = await fetch(location.href).catch(() => null);
    const html = answer?.status < 500 ? await answer.text().catch(() => "") : "";
    const fresh = new DOMParser().parseFromString(html, "text/html").querySelector("main");
    live.classList.toggle("offline", !fresh);
    live.textContent = fresh ? "Live" : "Offline";
    if (fresh && isLive()) {
      update(main, fresh);
      hideFolded();
    }
  }
  setTimeout(refresh, Math.min(Math.max(1500, 4 * (performance.now() - started)), 10000));
}

function hideFolded() {
  let foldedAt = Infinity;
  for (const row of main.querySelectorAll(".row")) {
    const depth = Number(row.dataset.depth);
    row.hidden = depth > foldedAt;
    if (!row.hidden) foldedAt = row.querySelector(".fold[aria-expanded=false]") ? depth : Infinity;
  }
}

function fold(button, expanded) {
  button.ariaExpanded = expanded;
  hideFolded();
}

function step(by) {
  const stops = [...main.querySelectorAll("[data-step], .row:not([hidden]) summary")];
  const here = document.activeElement.closest("tr, li, .row");
  const place = stops.findIndex((stop) => here?.contains(stop));
  stops[place < 0 ? 0 : place + by]?.focus();
}

live.addEventListener("click", () => {
  live.ariaPressed = !isLive();
  live.textContent = isLive() ? "Live" : "Paused";
});

main.addEventListener("click", ({ target }) => {
  if (target.matches(".fold")) fold(target, target.ariaExpanded === "false");
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select, pre")) return;
  const isOnRow = target.matches("[data-step], summary");
  const button = target.closest(".row")?.querySelector(".fold");
  if (key === "/") document.querySelector("[type=search]").focus();
  else if (key === "j" || (key === "ArrowDown" && isOnRow)) step(1);
  else if (key === "k" || (key === "ArrowUp" && isOnRow)) step(-1);
  else if (button && ["ArrowLeft", "ArrowRight"].includes(key)) fold(button, key === "ArrowRight");
  else return;
  event.preventDefault();
});

setTimeout(refresh, 1500);
