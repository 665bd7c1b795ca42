// The pages work without this. It keeps the overview live, and makes changes without leaving the page.
"use strict";

const refreshEvery = 2000;
// fetch refuses a URL with credentials, which the page's own may have.
const here = location.origin + location.pathname + location.search;
const toast = document.getElementById("toast");
let toastTimer;
let latestRefresh = 0;

function say(text, failed) {
	toast.textContent = text;
	toast.className = failed ? "bad" : "";
	clearTimeout(toastTimer);
	toastTimer = setTimeout(() => toast.replaceChildren(), failed ? 15000 : 6000);
}

// morph changes only what differs, so that focus and selection stay.
function morph(old, fresh) {
	const id = (node) => node.getAttribute?.("id");
	if (old.nodeName !== fresh.nodeName || id(old) !== id(fresh)) {
		old.replaceWith(fresh);
		return;
	}
	if (old.nodeType !== Node.ELEMENT_NODE) {
		if (old.data !== fresh.data) old.data = fresh.data;
		return;
	}
	for (const name of old.getAttributeNames()) {
		if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
	}
	for (const { name, value } of fresh.attributes) {
		if (old.getAttribute(name) !== value) old.setAttribute(name, value);
	}
	const olds = [...old.childNodes];
	const freshes = [...fresh.childNodes];
	freshes.forEach((child, i) => (i < olds.length ? morph(olds[i], child) : old.append(child)));
	olds.slice(freshes.length).forEach((child) => child.remove());
}

async function refresh() {
	const turn = ++latestRefresh;
	let main = null;
	try {
		const response = await fetch(here, { signal: AbortSignal.timeout(20000) });
		main = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("main");
	} catch {
		// The notice below says so.
	}
	if (turn !== latestRefresh) return;
	document.getElementById("stale").hidden = main !== null;
	if (main) morph(document.getElementById("main"), main);
}

document.addEventListener("submit", async (event) => {
	const form = event.target;
	if (form.method !== "post") return;
	event.preventDefault();
	if (form.busy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
	form.busy = true;
	try {
		const body = new URLSearchParams(new FormData(form));
		const answer = await (await fetch(new URL(form.getAttribute("action"), here), { method: "POST", body })).json();
		say(answer.error ?? answer.message, answer.error);
	} catch {
		say("No answer came, so the change may or may not have been made.", true);
	}
	await refresh();
	form.busy = false;
});

const live = document.getElementById("live");
if (live) {
	live.hidden = false;
	const tick = async () => {
		if (live.control.checked && !document.hidden) await refresh();
		setTimeout(tick, refreshEvery);
	};
	setTimeout(tick, refreshEvery);
}
