package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
)

const maxBody = 16 << 10

// change is one POST.
type change struct {
	// do carries it out. ask changes nothing, and words the question that comes before, or is nil.
	do, ask step
	// back is the page that follows, unless the form names another.
	back string
}

type step func(context.Context, report.Change) (report.Answer, error)

func (h *handler) addChanges() {
	backlog := h.bus.Backlog()
	runNow := func(ctx context.Context, q async.BacklogQuery) (int, error) {
		return backlog.RunAt(ctx, q, time.Time{})
	}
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
			do:  byName(h.bus.FireTimer, "Fired", "timer"),
			ask: asking("Send a tick of every timer, and of every schedule, now?"),
		},
		"queues/pause":  {do: byName(h.bus.PauseQueue, "Paused", "queue")},
		"queues/resume": {do: byName(h.bus.ResumeQueue, "Resumed", "queue")},
		"dead/replay":   h.onDead(observe.DeadLetters.Replay, "Replay %s?", "Replayed %s."),
		"dead/delete":   h.onDead(observe.DeadLetters.Delete, "Delete %s? This cannot be undone.", "Deleted %s."),
		"backlog/cancel": h.onBacklog(backlog.Cancel,
			"Cancel %s? Any that is running is interrupted. This cannot be undone.", "Cancelled %s."),
		"history/resend": {do: h.resend},
		"history/erase": {
			do:  erasing(h.bus.Erase, "Erased %s."),
			ask: erasing(h.inspect.CountErasable, "Erase %s, with all that is kept of each? This cannot be undone."),
		},
		"backlog/run": h.onBacklog(runNow, "Make %s due now? A pause, an order or a limit still holds.",
			"Made %s due now."),
	}
	for name := range h.changes {
		h.routes[apiPrefix+name] = route{
			method: http.MethodPost,
			serve:  func(w http.ResponseWriter, r *http.Request, who string) { h.serveChange(w, r, who, name) },
		}
	}
}

func (h *handler) serveChange(w http.ResponseWriter, r *http.Request, who, name string) {
	c, err := readChange(w, r)
	if err != nil {
		writeError(w, badRequest("the body cannot be read: "+err.Error()))
		return
	}
	answer, err := h.changes[name].do(r.Context(), c)
	attrs := []slog.Attr{
		slog.String("action", name),
		slog.String("target", targetOf(c)),
		slog.String("who", who),
		slog.String("from", r.RemoteAddr),
	}
	if err != nil {
		h.inspect.Logger().LogAttrs(r.Context(), slog.LevelWarn, "admin: change failed",
			append(attrs, slog.String("error", err.Error()))...)
	} else {
		h.inspect.Logger().LogAttrs(r.Context(), slog.LevelInfo, "admin: change",
			append(attrs, slog.String("result", answer.Message))...)
	}
	// Only the page's own forms have a query. Any other client is told of a failure by its status.
	if (err == nil || r.URL.RawQuery != "") &&
		(r.Header.Get("Sec-Fetch-Dest") == "document" || strings.Contains(r.Header.Get("Accept"), "text/html")) {
		leaveNotice(w, answer, err)
		redirect(w, strings.Repeat("../", strings.Count(apiPrefix+name, "/"))+h.pageOr(r.FormValue("back"),
			h.changes[name].back))
		return
	}
	if err != nil {
		answer.Message, answer.Error = "", err.Error()
	}
	writeJSON(w, statusOf(err), answer)
}

// targetOf is what the log says that a change was about. A key is an argument, so it is left out.
func targetOf(c report.Change) string {
	if c.Key != "" {
		c.Key = "given"
	}
	if values := c.Values(); len(values) > 1 || len(values) == 1 && c.ID+c.Command == "" {
		return values.Encode()
	}
	return cmp.Or(c.Name, c.ID, c.Command)
}

func readChange(w http.ResponseWriter, r *http.Request) (c report.Change, err error) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		err = r.ParseForm()
		return changeOf(r.Form.Get), err
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&c)
	return c, err
}

func changeOf(get func(key string) string) report.Change {
	return report.Change{Name: get("name"), Mode: get("mode"), Filter: report.FilterOf(get)}
}

// question is what to ask before the change that the query describes, with the number that this would reach now.
func (h *handler) question(r *http.Request) (answer report.Answer, err error) {
	ask, c := h.changes[parameter(r, "do")].ask, changeOf(r.URL.Query().Get)
	if ask == nil {
		return answer, badRequest("give as do the route of a change that asks first, such as backlog/cancel")
	}
	return ask(r.Context(), c)
}

// asking is the question before a change of everything.
func asking(question string) step {
	return func(_ context.Context, c report.Change) (report.Answer, error) {
		if c.Name != "*" || c.Mode != "" && c.Mode != string(async.Inline) {
			return report.Answer{}, badRequest("this change asks nothing first")
		}
		return report.Answer{Message: question}, nil
	}
}

// misfit is the error for a body without the keys of its route.
func misfit(keys string) error {
	return badRequest("give " + keys + ", as a form or as JSON with that Content-Type")
}

func (h *handler) setMode(ctx context.Context, c report.Change) (report.Answer, error) {
	mode := async.Mode(c.Mode)
	if c.Name == "" || c.Mode == "" || c.Filter != (report.Filter{}) {
		return report.Answer{}, misfit("name and mode")
	}
	if !slices.Contains([]async.Mode{async.Inline, async.Queued, async.Configured}, mode) {
		return report.Answer{}, badRequest(fmt.Sprintf("the mode %q is none of inline, queued and configured", c.Mode))
	}
	subject := c.Name
	if subject == "*" {
		subject = "Every command"
	}
	return report.Answer{Message: subject + map[async.Mode]string{
		async.Inline: " now runs inline, with no retries, in each process that has its implementation. " +
			"A call stays queued if it is made with Submit, in a transaction, with a delay or a dedupe key, " +
			"or under flow control.",
		async.Queued:     " is now queued.",
		async.Configured: " has no switch of its own now.",
	}[mode]}, h.bus.SetMode(ctx, c.Name, mode)
}

func byName(do func(context.Context, string) error, done, kind string) step {
	return func(ctx context.Context, c report.Change) (report.Answer, error) {
		if c.Name == "" || c != (report.Change{Name: c.Name}) {
			return report.Answer{}, misfit(`name, which may be "*"`)
		}
		message := fmt.Sprintf("%s the %s %s.", done, kind, c.Name)
		if c.Name == "*" {
			message = fmt.Sprintf("%s every %s.", done, strings.Replace(kind, "timer", "timer and schedule", 1))
		}
		return report.Answer{Message: message}, do(ctx, c.Name)
	}
}

// onBacklog is a change of the commands that a filter selects.
func (h *handler) onBacklog(do func(context.Context, async.BacklogQuery) (int, error), ask, done string) change {
	counting := func(count func(context.Context, report.Filter) (int, error), format string) step {
		return func(ctx context.Context, c report.Change) (report.Answer, error) {
			if c.Filter == (report.Filter{}) || c.Name+c.Mode+c.Cause != "" {
				return report.Answer{}, misfit(`some of id, command, queue, state, index, key, batch and parent; ` +
					`the queue "*" selects all`)
			}
			n, err := count(ctx, c.Filter)
			if err == nil && n == 0 && c.ID != "" {
				err = refusal{
					http.StatusNotFound,
					"no command with that number is waiting now; it may have started or finished",
				}
			} else if err == nil && n == 0 {
				err = h.checkCommand(c.Command)
			}
			return report.Answer{Message: fmt.Sprintf(format, plural(n, "command")), Count: &n}, err
		}
	}
	return change{
		back: "backlog",
		ask:  counting(h.inspect.CountBacklog, ask),
		do: counting(func(ctx context.Context, f report.Filter) (int, error) {
			return do(ctx, async.BacklogQuery{
				ID:      f.ID,
				Command: f.Command,
				Queue:   f.Queue,
				State:   async.State(f.State),
				Index:   f.Index,
				Key:     f.Key,
				Parent:  f.Parent,
				Batch:   f.Batch,
			})
		}, done),
	}
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
