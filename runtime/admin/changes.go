package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/asyncgen/asyncgen/internal/report"
)

const maxBody = 16 << 10

// change is one POST.
type change struct {
	// do carries it out. ask changes nothing, and words the question that comes before, or is nil.
	do  step
	ask asker
	// back is the page that follows, unless the form names another.
	back string
	// sends says that it queues another command each time.
	sends bool
}

type step func(context.Context, report.Change) (report.Answer, error)

// asker is told whether its count has to be exact, however long that takes.
type asker func(ctx context.Context, c report.Change, exact bool) (report.Answer, error)

const setLimit = "limits/set"

func (h *handler) addChanges() {
	h.changes = map[string]change{
		"mode": {
			do:  h.setMode,
			ask: asking("Run every command inline? An inline call has no retries, and leaves no dead letter."),
		},
		"timers/stop": {
			do:  byName(h.bus.StopTimer, "Stopped", "timer"),
			ask: asking("Stop every timer, and every schedule?"),
		},
		"timers/start": {
			do:  byName(h.bus.StartTimer, "Started", "timer"),
			ask: asking("Start every timer, and every schedule?"),
		},
		"timers/fire": {
			do:    h.fire,
			ask:   asking("Send a tick of every timer, and of every schedule, now?"),
			sends: true,
		},
		"queues/pause":  {do: byName(h.bus.PauseQueue, "Paused", "queue")},
		"queues/resume": {do: byName(h.bus.ResumeQueue, "Resumed", "queue")},
		setLimit:        {do: h.setLimit, back: "flow"},
		"dead/replay":   {do: h.replay, ask: h.askAboutDead("Replay %s?"), back: "dead"},
		"dead/delete":   {do: h.delete, ask: h.askAboutDead("Delete %s? This cannot be undone."), back: "dead"},
		"backlog/cancel": {
			do:   h.cancel,
			ask:  h.askAboutBacklog("Cancel %s? Any that is running is interrupted. This cannot be undone."),
			back: "backlog",
		},
		"backlog/run": {
			do: h.runNow,
			ask: h.askAboutBacklog("Run %s now? That changes those which are not due yet. " +
				"A pause, an order or a limit still holds."),
			back: "backlog",
		},
		"history/resend": {do: h.resend, back: "history", sends: true},
		"history/erase":  {do: h.erase, ask: h.askAboutErasing, back: "history"},
	}
	for name := range h.changes {
		h.routes[apiPrefix+name] = route{
			method: http.MethodPost,
			serve:  func(w http.ResponseWriter, r *http.Request, who string) { h.serveChange(w, r, who, name) },
		}
	}
}

func (h *handler) serveChange(w http.ResponseWriter, r *http.Request, who, name string) {
	c, err := readChange(w, r, name)
	var answer report.Answer
	if err == nil {
		answer, err = h.made.once(r, func(ctx context.Context) (report.Answer, error) {
			// The first request may have gone to another process.
			if h.changes[name].sends && r.Form.Has("once") {
				if isRepeat, err := h.inspect.IsRepeat(ctx, r.Form.Encode()); isRepeat || err != nil {
					return report.Answer{Message: "That was asked for a moment ago, and is not done again."}, err
				}
			}
			answer, err := h.changes[name].do(ctx, c)
			h.logChange(r, who, name, c, answer, err)
			return answer, err
		})
	}
	// Only the page's own forms have a query. Any other client is told of a failure by its status.
	if (err == nil || r.URL.RawQuery != "") &&
		(r.Header.Get("Sec-Fetch-Dest") == "document" || strings.Contains(r.Header.Get("Accept"), "text/html")) {
		leaveNotice(w, answer, err)
		redirect(w, strings.Repeat("../", strings.Count(apiPrefix+name, "/"))+h.pageAfter(r, name, answer))
		return
	}
	if err != nil {
		answer.Message, answer.Error = "", err.Error()
	}
	writeJSON(w, statusOf(err), answer)
}

// pageAfter links to where a person can see what comes of a change.
func (h *handler) pageAfter(r *http.Request, name string, answer report.Answer) string {
	switch {
	case answer.ID != "":
		return linkTo("track", url.Values{"id": {answer.ID}})
	case len(answer.Follow) == 1:
		return linkTo("track", url.Values{"id": answer.Follow})
	case len(answer.Follow) > 1:
		return linkTo("follow", url.Values{"id": answer.Follow})
	}
	return h.pageOr(r.FormValue("back"), h.changes[name].back) + fragment(r.FormValue("at"))
}

func (h *handler) logChange(r *http.Request, who, name string, c report.Change, answer report.Answer, err error) {
	level, text, end := slog.LevelInfo, "admin: change", slog.String("result", answer.Message)
	if err != nil {
		level, text, end = slog.LevelWarn, "admin: change failed", slog.String("error", err.Error())
	}
	h.inspect.Logger().LogAttrs(r.Context(), level, text, slog.String("action", name),
		slog.String("target", targetOf(c)), slog.String("who", who), slog.String("from", r.RemoteAddr), end)
}

// targetOf is what the log says that a change was about. A key is an argument, so it is left out.
func targetOf(c report.Change) string {
	if c.Key != "" {
		c.Key = "given"
	}
	if values := c.Values(); c.Name == "" && (len(values) > 1 || len(values) == 1 && c.ID+c.Command == "") {
		return values.Encode()
	}
	return cmp.Or(c.Name, c.ID, c.Command)
}

func readChange(w http.ResponseWriter, r *http.Request, name string) (c report.Change, err error) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		err = r.ParseForm()
		if c = changeOf(r.Form.Get); err == nil && name == setLimit {
			c.Numbers, err = numbersOf(r.Form.Get)
			return c, err
		}
	} else {
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&c)
	}
	switch {
	case err != nil:
		return c, badRequest("the body cannot be read: " + err.Error())
	case name != setLimit && c.Numbers != report.Numbers{}:
		return c, badRequest("only " + setLimit + " takes limit, rate and burst")
	}
	return c, nil
}

func changeOf(get func(key string) string) report.Change {
	return report.Change{Name: get("name"), Mode: get("mode"), Filter: report.FilterOf(get)}
}

// question reads what to ask before the change that the query describes, with the number that this would reach now.
func (h *handler) question(exact bool) func(*http.Request) (report.Answer, error) {
	return func(r *http.Request) (answer report.Answer, err error) {
		ask := h.changes[parameter(r, "do")].ask
		if ask == nil {
			return answer, badRequest("give as do the route of a change that asks first, such as backlog/cancel")
		}
		return ask(r.Context(), changeOf(r.URL.Query().Get), exact)
	}
}

// counted is the answer that puts a number of things into a format.
func counted(format string, n int, noun string) report.Answer {
	return report.Answer{Message: fmt.Sprintf(format, report.Plural(n, noun)), Count: &n}
}

// askedAbout is the question that puts some commands into a format. It has no count if that is only a lower bound.
func askedAbout(format string, commands report.Count) report.Answer {
	switch {
	case !commands.AtLeast:
		return counted(format, commands.N, "command")
	case commands.N == 0:
		return report.Answer{Message: fmt.Sprintf(format, "any that match in this long backlog")}
	}
	return report.Answer{Message: fmt.Sprintf(format, "at least "+report.Plural(commands.N, "command"))}
}

// misfit is the error for a body without the keys of its route.
func misfit(keys string) error {
	return badRequest("give " + keys + ", as a form or as JSON with that Content-Type")
}
