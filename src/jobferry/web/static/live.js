// Keeps the page up to date. The server renders and escapes all text; this fetches it and patches it in.

const REST_S = 2;
const byId = (id) => document.getElementById(id);
const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
const paused = () => byId("pause").getAttribute("aria-pressed") === "true";

// Storage belongs to this host and port alone. The token leaves the address bar, so a shared screen does not show it.
function takeToken() {
  const token = location.hash.match(/^#token=([\w-]+)$/)?.[1];
  if (token) {
    localStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname + location.search);
  }
}

// Changes only what differs, so that focus, selected text and scrolling survive.
function patch(old, fresh) {
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((node, index) => {
    const twin = olds[index];
    if (!twin) old.append(node);
    else if (twin.nodeName !== node.nodeName) twin.replaceWith(node);
    else if (twin.isEqualNode(node)) return;
    else if (node.nodeType !== Node.ELEMENT_NODE) twin.nodeValue = node.nodeValue;
    else {
      for (const name of twin.getAttributeNames()) if (!node.hasAttribute(name)) twin.removeAttribute(name);
      for (const { name, value } of node.attributes) twin.setAttribute(name, value);
      patch(twin, node);
    }
  });
  olds.slice(freshes.length).forEach((node) => node.remove());
}

function show(region, body) {
  const readingAbove = [...region.querySelectorAll("pre")].filter(
    (log) => log.scrollTop + log.clientHeight < log.scrollHeight - 4,
  );
  const focused = region.contains(document.activeElement) && document.activeElement.getAttribute("href");
  patch(region, body);
  // A new row may have pushed the link that had the focus down.
  if (focused && document.activeElement.getAttribute("href") !== focused) {
    region.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }
  for (const log of region.querySelectorAll("pre")) if (!readingAbove.includes(log)) log.scrollTop = log.scrollHeight;
}

async function load(address) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  const response = await fetch(address, { headers, signal: AbortSignal.timeout(60_000) }).catch(() => {
    throw new Error("jobferry dashboard does not answer, so this page is out of date.");
  });
  if (response.status === 401) throw new Error("This page needs its token. Open the link that jobferry dashboard gave.");
  const text = await response.text();
  if (!response.headers.get("Content-Type").startsWith("text/html")) throw new Error(text);
  return new DOMParser().parseFromString(text, "text/html").body;
}

function report(trouble) {
  if (byId("trouble").textContent !== trouble) byId("trouble").textContent = trouble;
  byId("trouble").hidden = !trouble;
  document.body.classList.toggle("cut-off", Boolean(trouble));
}

// Nothing is asked of the server, and so of no cluster, while nobody can see the page.
async function keepFresh(region, address, afterwards = () => {}) {
  for (let first = true; ; first = false) {
    while (!first && (document.hidden || paused())) await sleep(0.25);
    let restS = REST_S;
    try {
      const body = await load(address);
      restS = Number(body.querySelector("[data-rest]")?.dataset.rest ?? REST_S);
      if (first || !paused()) show(region, body);
      afterwards("", first);
    } catch (error) {
      afterwards(error.message, first);
    }
    await sleep(restS);
  }
}

let newsAt = null;

function showAge() {
  const seconds = Math.round((Date.now() - newsAt) / 1000);
  const age = seconds < 120 ? `${seconds}s` : seconds < 7200 ? `${Math.round(seconds / 60)}m` : `${Math.round(seconds / 3600)}h`;
  byId("age").textContent = newsAt === null ? "" : `Checked ${age} ago`;
  byId("age").classList.toggle("old", seconds > 60);
}

function afterView(trouble, first) {
  report(trouble);
  if (trouble || (paused() && !first)) return;
  const page = byId("view").firstElementChild.dataset;
  document.title = page.title;
  newsAt = page.age ? Date.now() - page.age * 1000 : null;
  showAge();
  // A link that only changes a choice leads back to the part of the page that it is in.
  if (first && location.hash) byId(location.hash.slice(1))?.focus();
}

takeToken();
addEventListener("hashchange", takeToken);
byId("pause").addEventListener("click", () => byId("pause").setAttribute("aria-pressed", !paused()));
setInterval(showAge, 1000);
keepFresh(byId("view"), `/live${location.pathname}${location.search}`, afterView);
if (/^\/\d+\.\d+$/.test(location.pathname)) keepFresh(byId("log"), `/live${location.pathname}/log`);
