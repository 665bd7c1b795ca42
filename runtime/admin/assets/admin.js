// The pages work without this. It keeps them live, and makes changes without a reload.
"use strict";

// The service is asked every askEvery, and counts as hung if it takes longer than patience.
const askEvery = 2000;
const patience = 2500;
// A page is read again only after so many times as long as the service has worked on it, so that it costs the workers
// little. It is at most longestRest old, and tells its age from tellAge on.
const restFactor = 40;
const longestRest = 8000;
const tellAge = 5000;
// So soon after a change, a tap or a key is the second of a double one.
const doubleTime = 800;
// The service itself gives a change five minutes.
const changeTimeout = 310000;

const byID = (id) => document.getElementById(id);
const live = byID("live");
// fetch refuses a URL with credentials, which the page's own may have.
const absolute = (link) => new URL(link, location.origin + location.pathname + location.search);
// changing is set while a change is under way, and latest numbers the last request for a page.
let changing = false;
let latest = 0;
let restUntil = 0;
let missed = false;
let changedAt = -Infinity;
let shown = subjectOf(location);
let readAt = Date.now();
// lastCost is the service's time for the reading before. The lesser of two counts, so that one hang slows no later one.
let lastCost = 0;

// subjectOf is the same for two addresses that show the same page of the same thing.
function subjectOf({ pathname, search }) {
	return `${pathname} ${new URLSearchParams(search).getAll("id")}`;
}

// say replaces the element, which starts its time on the screen anew.
function say(text, failed) {
	const toast = byID("toast").cloneNode();
	toast.className = failed ? "bad" : "";
	byID("toast").replaceWith(toast);
	// A screen reader tells only of what changes within a status that is already there.
	setTimeout(() => (toast.textContent = text), 20);
}

const isSame = (a, b) => a.nodeName === b.nodeName && a.getAttribute?.("id") === b.getAttribute?.("id");

// morph changes only what differs, and never moves a node that stays, so that focus and selection stay too.
function morph(old, fresh) {
	if (old.nodeType !== Node.ELEMENT_NODE) {
		if (old.data !== fresh.data) old.data = fresh.data;
		return;
	}
	for (const name of old.getAttributeNames()) {
		if (!fresh.hasAttribute(name) && name !== "open" && name !== "tabindex") old.removeAttribute(name);
	}
	for (const { name, value } of fresh.attributes) {
		if (old.getAttribute(name) !== value) old.setAttribute(name, value);
	}
	const olds = [...old.childNodes];
	const freshes = [...fresh.childNodes];
	for (const child of freshes) {
		// Text takes the place only of the next node, so that no element is dropped to reach it.
		const at = child.nodeType === Node.ELEMENT_NODE ? olds.findIndex((node) => isSame(node, child)) : olds[0] && isSame(olds[0], child) ? 0 : -1;
		const passed = olds.slice(0, Math.max(0, at));
		if (at < 0 || (!child.id && passed.some((node) => node.id && freshes.some((other) => isSame(node, other))))) {
			old.insertBefore(child, olds[0] ?? null);
			continue;
		}
		passed.forEach((node) => node.remove());
		morph(olds.splice(0, at + 1).pop(), child);
	}
	olds.forEach((node) => node.remove());
}

function show(page) {
	// If what has the focus goes, the keyboard goes on from the nearest part that stays. No other button gets it.
	const around = [];
	for (let node = document.activeElement; byID("main").contains(node); node = node.parentElement) around.push(node);
	for (const id of ["pages", "main"]) morph(byID(id), page.getElementById(id));
	document.title = page.title;
	const stays = around.find((node) => node.isConnected);
	if (stays && stays !== document.activeElement) {
		if (stays !== around[0]) stays.tabIndex = -1;
		stays.focus({ preventScroll: true });
	}
	live.hidden = byID("main").dataset.refresh !== "live";
	readAt = Date.now();
	showAge();
}

function showAge() {
	const age = Date.now() - readAt;
	byID("age").textContent = age < tellAge ? "" : `${Math.round(age / 1000)} s old`;
}

// warn says why the page may be old, or with no text that it is not.
function warn(text) {
	byID("stale").hidden = !text;
	if (text) byID("stale").textContent = `${text} This page may be old.`;
}

// refusalIn returns the words for an answer that refuses the request, or null.
function refusalIn(answer) {
	if (answer?.response.status === 401) return "You are not signed in any more. Reload the page to sign in.";
	if (answer?.response.status !== 403) return null;
	try {
		return `The service has refused: ${JSON.parse(answer.text).error}.`;
	} catch {
		return "The service has refused.";
	}
}

const unanswered = "The service has not answered.";

// ask returns the response and its text, or null. The warning comes long before the request is given up.
async function ask(link, options) {
	const slow = setTimeout(() => warn(unanswered), patience);
	try {
		const response = await fetch(absolute(link), options);
		return { response, text: await response.text() };
	} catch {
		return null;
	} finally {
		clearTimeout(slow);
	}
}

// load shows the page that a request leads to. It returns that, if there is one, and the answer.
async function load(link, options) {
	const turn = ++latest;
	const answer = await ask(link, options);
	const page = answer && new DOMParser().parseFromString(answer.text, "text/html");
	if (turn !== latest) return {};
	missed = !page?.getElementById("main");
	warn(missed && (refusalIn(answer) ?? unanswered));
	if (missed) return { answer };
	show(page);
	const { pathname, search } = new URL(answer.response.url);
	if (subjectOf({ pathname, search }) !== shown) {
		history.pushState(null, "", pathname + search);
		scrollTo(0, 0);
		byID("main").focus({ preventScroll: true });
	} else if (pathname + search !== location.pathname + location.search) {
		history.replaceState(null, "", pathname + search);
	}
	shown = subjectOf(location);
	return { page, answer };
}

async function tick() {
	const { refresh, link } = byID("main").dataset;
	const options = { signal: AbortSignal.timeout(20000), headers: { "Asyncgen-Refresh": "1" } };
	const isLive = refresh === "live" && live.control.checked;
	if (changing || document.hidden) {
		// The change brings the page itself.
	} else if (refresh === "onward" && !missed) {
		await load(document.querySelector("[rel=next]").getAttribute("href"), options);
	} else if (missed || refresh === "soon" || (isLive && performance.now() >= restUntil)) {
		const { answer } = await load(link, options);
		const cost = Number(answer?.response.headers.get("Server-Timing")?.match(/page;dur=(\d+)/)?.[1] ?? 0);
		restUntil = performance.now() + Math.min(restFactor * Math.min(cost, lastCost), longestRest) - askEvery;
		lastCost = cost;
	} else if (isLive) {
		const answer = await ask("icon.svg", options);
		missed = !answer?.response.ok;
		warn(missed && (refusalIn(answer) ?? unanswered));
	}
	plan();
}

// A page that is still counting or searching goes on at once.
function plan() {
	setTimeout(tick, !missed && !document.hidden && ["soon", "onward"].includes(byID("main").dataset.refresh) ? 50 : askEvery);
}

// The second click of a double click, or a key that is held, would land on whatever has taken the place of the first one's button.
function dropRepeat(event) {
	const repeats = event.type === "click" ? event.detail > 1 : event.repeat && (event.key === "Enter" || event.key === " ");
	const isSecond = event.type === "click" && performance.now() - changedAt < doubleTime;
	if ((repeats || isSecond) && event.target.closest("button, .button")) event.preventDefault();
}
for (const type of ["click", "keydown"]) document.addEventListener(type, dropRepeat, true);

document.addEventListener("submit", async (event) => {
	const form = event.target;
	// The answer to a question is another page, which the browser scrolls to the place that it came from.
	if (form.method !== "post" || byID("main").dataset.page === "confirm") return;
	event.preventDefault();
	if (changing) return say("The last change has had no answer yet, so this one was not sent.", true);
	changing = true;
	changedAt = performance.now();
	for (const node of [form, document.body]) node.ariaBusy = "true";
	say("", false);
	// The answer is the page that follows, with a notice of what happened.
	const { page, answer } = await load(form.getAttribute("action"), {
		method: "POST",
		body: new URLSearchParams(new FormData(form)),
		headers: { Accept: "text/html" },
		signal: AbortSignal.timeout(changeTimeout),
	});
	if (page) {
		const notice = page.getElementById("toast");
		say(notice.textContent, notice.className);
		if (!notice.className) form.reset();
	} else {
		say(refusalIn(answer) ?? "No answer came, so the change may or may not have been made.", true);
	}
	form.ariaBusy = null;
	changing = false;
	holdButtons();
});

function holdButtons() {
	changedAt = performance.now();
	document.body.ariaBusy = "true";
	setTimeout(() => changing || (document.body.ariaBusy = null), doubleTime);
}

addEventListener("popstate", () => subjectOf(location) === shown || location.reload());
if (document.body.classList.contains("changed")) holdButtons();
document.body.classList.remove("changed");
setInterval(showAge, 1000);

live.hidden = byID("main").dataset.refresh !== "live";
plan();
