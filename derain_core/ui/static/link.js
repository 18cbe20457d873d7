// Keeps each tab drawn from its session on the server. link.py is the other end.
window.derain = (() => {
  const QUICK_MS = 100, SLOW_MS = 1000, ATTENTIVE_MS = 4000, PATIENCE_MS = 30000;
  const memory = (() => {
    try {
      return window.sessionStorage; // lasts through a reload, and is this browser tab's alone
    } catch {
      return {}; // a frame with blocked storage
    }
  })();
  memory.derainKey ??= [...crypto.getRandomValues(new Uint8Array(16))].map((n) => n.toString(16).padStart(2, "0")).join("");

  const find = (tab, selector) => document.querySelector(`#${tab}-tab ${selector}`);
  const asked = {}; // by tab: the drawing that is on its way
  const unsure = new Set(); // tabs that may have missed an answer or lost an action, and so are drawn in full
  let polled = 0, active = 0;

  function has(tab) {
    const parts = JSON.parse(find(tab, ".drawn")?.dataset.has ?? "{}");
    return JSON.stringify(unsure.delete(tab) ? { session: parts.session } : parts);
  }

  function catchUp(tab, version) {
    const { version: drawn, serial } = find(tab, ".drawn")?.dataset ?? {}, button = find(tab, ".redraw");
    if (asked[tab] && asked[tab].over === serial && !unsure.has(tab)) {
      if (Date.now() - asked[tab].at < PATIENCE_MS) return;
      unsure.add(tab);
    }
    delete asked[tab];
    if (!button || (drawn === version && !unsure.has(tab))) return;
    asked[tab] = { over: serial, at: Date.now() };
    active = Date.now();
    button.click();
  }

  async function poll() {
    const options = { headers: { "derain-key": memory.derainKey }, cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) };
    const answer = await fetch("derain/versions", options).catch(() => null);
    if (answer?.status === 401) return new Promise(() => location.reload()); // to log in again; the polling ends
    const versions = answer?.ok ? await answer.json().catch(() => false) : false;
    const wasOffline = document.body.classList.contains("offline");
    document.body.classList.toggle("offline", !versions);
    for (const [tab, version] of Object.entries(versions)) {
      if (wasOffline) unsure.add(tab);
      catchUp(tab, version);
    }
  }

  function deliver() {
    const link = document.querySelector("a.delivery");
    if (!link || link.dataset.ticket === memory.derainDelivered) return;
    memory.derainDelivered = link.dataset.ticket;
    link.click();
  }

  async function tick() {
    if (document.querySelector(".redraw") && (Date.now() - active < ATTENTIVE_MS || Date.now() - polled > SLOW_MS)) {
      deliver();
      await poll();
      polled = Date.now();
    }
    setTimeout(tick, QUICK_MS);
  }

  for (const type of ["pointerup", "keyup", "change", "drop"]) addEventListener(type, () => (active = Date.now()), true);
  tick();
  return { key: memory.derainKey, has, memory };
})();
