// Swaps in a fresh rendering of the page, unless the reader is typing or selecting text.
const PAUSE = 2000;

async function refresh() {
  const isBusy = () => document.activeElement.matches("input") || !getSelection().isCollapsed;
  if (!document.hidden && !isBusy()) {
    let isStale = true;
    try {
      // Not location.href: fetch refuses an address with a login in it.
      const address = location.origin + location.pathname + location.search;
      const response = await fetch(address, { signal: AbortSignal.timeout(15000) });
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
      isStale = response.status >= 500 || !fresh;
      if (!isStale && !isBusy()) document.querySelector("main").replaceWith(fresh);
    } catch {
      // The banner says so, and the next round tries again.
    }
    document.getElementById("stale").hidden = !isStale;
  }
  setTimeout(refresh, PAUSE);
}

setTimeout(refresh, PAUSE);
