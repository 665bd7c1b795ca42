package admin

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
)

// This file has the buttons of the pages.

// Back links to the page that a question has come from.
func (f frame) Back() string { return "./" + f.Query.Get("back") + fragment(f.Query.Get("at")) }

// Confirmed is the action that this page asks about.
func (f frame) Confirmed() action {
	a := action{Label: "Yes, do it", Route: f.Query.Get("do"), Off: f.ReadOnly, values: maps.Clone(f.Query)}
	a.once = f.once
	// After a change that removes the one command of a page, the change's own list follows.
	if back, err := url.Parse(f.Query.Get("back")); err == nil && back.Query().Has("id") && a.removes() {
		a.values.Del("back")
	}
	a.values.Del("do")
	return a
}

// Act returns a button that posts keys and their values to a route of the API, and comes back to this page.
func (f frame) Act(label, route string, pairs ...string) action {
	a := action{Label: label, Route: route, Off: f.ReadOnly, values: url.Values{}, once: f.once}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			a.values.Set(pair[0], pair[1])
			a.Subject = cmp.Or(a.Subject, pair[1])
		}
	}
	if back := f.At(f.Query.Get("cursor")); back != "" {
		a.values.Set("back", back)
	}
	return a
}

// ActOnAll is like Act, for all that the page's filter selects. It asks first.
func (f frame) ActOnAll(label, route string) action {
	a := f.Act(label, route).Asking()
	maps.Copy(a.values, f.Filter.Values())
	if !f.Filtered() {
		a.values.Set("queue", "*")
	}
	return a
}

// action is a button.
type action struct {
	Label, Route, Subject string
	// Asks leads to a question first. Off hides it.
	Asks, Off bool
	values    url.Values
	once      string
}

// Asking has a question come first.
func (a action) Asking() action {
	a.Asks = true
	return a
}

// At has the page come back at the element with an ID, which may be empty.
func (a action) At(id string) action {
	if id != "" {
		a.values.Set("at", id)
	}
	return a
}

// Then has the button lead to the page of one thing, in place of this page.
func (a action) Then(page, id string) action {
	a.values.Set("back", linkTo(page, url.Values{"id": {id}}))
	return a
}

func (a action) removes() bool { return a.Route == "dead/delete" || a.Route == "history/erase" }

// Destroys reports a change that cannot be undone.
func (a action) Destroys() bool { return a.removes() || a.Route == "backlog/cancel" }

// Link is where the button leads.
func (a action) Link() string {
	query := maps.Clone(a.values)
	if !a.Asks {
		query.Set("once", a.once)
		return linkTo(apiPrefix+a.Route, query)
	}
	query.Set("do", a.Route)
	return linkTo("confirm", query)
}
