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

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/async"
)

const maxBody = 16 << 10

// change carries out one POST.
type change func(context.Context, report.Change) (report.Answer, error)

func (h *handler) addChanges() {
	dead := h.bus.DeadLetters()
	for name, do := range map[string]change{
		"mode":          h.setMode,
		"timers/stop":   byName(h.bus.StopTimer, "Stopped", "timer"),
		"timers/start":  byName(h.bus.StartTimer, "Started", "timer"),
		"timers/fire":   byName(h.bus.FireTimer, "Fired", "timer"),
		"queues/pause":  byName(h.bus.PauseQueue, "Paused", "queue"),
		"queues/resume": byName(h.bus.ResumeQueue, "Resumed", "queue"),
		"dead/replay":   h.onDead(dead.Replay, dead.ReplayCommand, "Replayed"),
		"dead/delete":   h.onDead(dead.Delete, dead.DeleteCommand, "Deleted"),
	} {
		h.routes[apiPrefix+name] = route{http.MethodPost, func(w http.ResponseWriter, r *http.Request, who string) {
			h.serveChange(w, r, who, name, do)
		}}
	}
}

func (h *handler) serveChange(w http.ResponseWriter, r *http.Request, who, name string, do change) {
	c, err := readChange(w, r)
	if err != nil {
		writeError(w, badRequest("the body cannot be read: "+err.Error()))
		return
	}
	answer, err := do(r.Context(), c)
	attrs := []slog.Attr{slog.String("action", name), slog.String("target", cmp.Or(c.Name, c.ID, c.Command)), slog.String("who", who), slog.String("from", r.RemoteAddr)}
	if err != nil {
		answer.Message, answer.Error = "", err.Error()
		h.inspect.Logger().LogAttrs(r.Context(), slog.LevelWarn, "admin: change failed", append(attrs, slog.String("error", answer.Error))...)
	} else {
		h.inspect.Logger().LogAttrs(r.Context(), slog.LevelInfo, "admin: change", append(attrs, slog.String("result", answer.Message))...)
	}
	if err != nil || r.Header.Get("Sec-Fetch-Dest") != "document" && !strings.Contains(r.Header.Get("Accept"), "text/html") {
		writeJSON(w, statusOf(err), answer)
		return
	}
	// A browser without scripts goes back to the page of the form.
	back := strings.Repeat("../", strings.Count(apiPrefix+name, "/"))
	if strings.HasPrefix(name, "dead/") {
		back += "dead"
	}
	redirect(w, back)
}

func readChange(w http.ResponseWriter, r *http.Request) (c report.Change, err error) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		err = r.ParseForm()
		c = report.Change{Name: r.PostForm.Get("name"), Mode: r.PostForm.Get("mode"), ID: r.PostForm.Get("id"), Command: r.PostForm.Get("command")}
		return c, err
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&c)
	return c, err
}

// misfit is the error for a body without the keys of its route.
func misfit(keys string) error {
	return badRequest("give " + keys + ", as a form or as JSON with that Content-Type")
}

func (h *handler) setMode(ctx context.Context, c report.Change) (report.Answer, error) {
	mode := async.Mode(c.Mode)
	if c.Name == "" || c.Mode == "" || c.ID+c.Command != "" {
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
		async.Inline:     " now runs inline, with no retries, in each process that has its implementation.",
		async.Queued:     " is now queued.",
		async.Configured: " has no switch of its own now.",
	}[mode]}, h.bus.SetMode(ctx, c.Name, mode)
}

func byName(do func(context.Context, string) error, done, kind string) change {
	return func(ctx context.Context, c report.Change) (report.Answer, error) {
		if c.Name == "" || c != (report.Change{Name: c.Name}) {
			return report.Answer{}, misfit(`name, which may be "*"`)
		}
		message := fmt.Sprintf("%s the %s %s.", done, kind, c.Name)
		if c.Name == "*" {
			message = fmt.Sprintf("%s every %s.", done, kind)
		}
		return report.Answer{Message: message}, do(ctx, c.Name)
	}
}

func (h *handler) onDead(one func(context.Context, string) error, many func(context.Context, string) (int, error), done string) change {
	return func(ctx context.Context, c report.Change) (_ report.Answer, err error) {
		n := 0
		if (c.ID == "") == (c.Command == "") || c.Name+c.Mode != "" {
			return report.Answer{}, misfit("either id or command")
		} else if c.Command != "" {
			if n, err = many(ctx, c.Command); err == nil && n == 0 {
				err = h.checkCommand(c.Command)
			}
		} else if err = one(ctx, c.ID); err == nil {
			n = 1
		}
		return report.Answer{Message: fmt.Sprintf("%s %s.", done, plural(n, "dead letter")), Count: &n}, err
	}
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
