// htmx fetches the page again and morphs it in place. This says when that fails, and how an action went.
const isAction = ({ request }) => request.method === "POST";

document.addEventListener("htmx:before:request", (event) => {
  const { ctx } = event.detail;
  // fetch refuses an address that is relative to one with a login in it.
  ctx.request.action = location.origin + ctx.request.action;
  ctx.isSent = isAction(ctx) || !document.hidden;
  if (!ctx.isSent) event.preventDefault();
});

document.addEventListener("htmx:after:request", (event) => {
  const { ctx } = event.detail;
  // Through an outage, the page keeps what it last showed.
  ctx.isFresh = !isAction(ctx) && [200, 400, 404].includes(ctx.response.status) && ctx.text.includes('id="live"');
  if (!ctx.isFresh) event.preventDefault();
});

document.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => {
  if (!ctx.isSent) return;
  if (!isAction(ctx)) {
    document.getElementById("stale").hidden = Boolean(ctx.isFresh);
    document.getElementById("silent").textContent = ctx.response?.status === 503 ? "the store" : "the server";
    document.getElementById("shown-at").textContent = document.getElementById("as-of").textContent;
  } else {
    const text = ctx.text ?? "The server did not answer, so the action may or may not have been taken.";
    const parts = text.split("`").map((part, index) =>
      index % 2 ? Object.assign(document.createElement("code"), { textContent: part }) : part);
    const result = document.getElementById("result");
    result.firstElementChild.replaceChildren(...parts);
    result.classList.toggle("alarm", ctx.response?.status !== 200);
    result.hidden = false;
    htmx.trigger("#live", "refresh");
  }
});

document.getElementById("dismiss").addEventListener("click", ({ target }) => {
  target.parentElement.hidden = true;
});
