package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// This file changes the switches, the timers, the pauses and the limits.

// maxNamed bounds the timers that one sentence names.
const maxNamed = 8

// asking is the question before a change of everything.
func asking(question string) asker {
	return func(_ context.Context, c report.Change, _ bool) (report.Answer, error) {
		if c.Name != "*" || c.Mode != "" && c.Mode != string(async.Inline) {
			return report.Answer{}, badRequest("this change asks nothing first")
		}
		return report.Answer{Message: question}, nil
	}
}

func (h *handler) setMode(ctx context.Context, c report.Change) (report.Answer, error) {
	mode := async.Mode(c.Mode)
	if c.Name == "" || c.Mode == "" || c.Filter != (report.Filter{}) {
		return report.Answer{}, misfit("name and mode")
	}
	if !slices.Contains([]async.Mode{async.Inline, async.Queued, async.Configured}, mode) {
		return report.Answer{}, badRequest(fmt.Sprintf("the mode %q is none of inline, queued and configured", c.Mode))
	}
	err := h.bus.SetMode(ctx, c.Name, mode)
	subject := c.Name
	if subject == "*" {
		subject = "Every command"
	}
	return report.Answer{Message: subject + map[async.Mode]string{
		async.Inline: " now runs inline, with no retries, in each process that has its implementation. " +
			"A call stays queued if it is made with Submit, in a transaction, with a delay or a dedupe key, " +
			"or under flow control.",
		async.Queued:     " is now queued.",
		async.Configured: " has no switch of its own now" + resultingModes(h.inspect.Modes(c.Name)),
	}[mode]}, err
}

// resultingModes ends a sentence with the modes of some commands.
func resultingModes(modes map[string]string) string {
	counts := map[async.Mode]int{}
	for _, mode := range modes {
		counts[async.Mode(mode)]++
	}
	switch inline, queued := counts[async.Inline], counts[async.Queued]; {
	case inline == 0:
		return ", and so is queued."
	case queued == 0:
		return ", and so runs inline."
	default:
		return fmt.Sprintf(", which leaves %s inline and %d queued.", report.Plural(inline, "command"), queued)
	}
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

func (h *handler) fire(ctx context.Context, c report.Change) (report.Answer, error) {
	if c != (report.Change{Name: "*"}) {
		return byName(h.bus.FireTimer, "Fired", "timer")(ctx, c)
	}
	results, err := h.inspect.FireAll(ctx)
	var fired, notFired []string
	answer, status := report.Answer{NotFired: map[string]string{}}, http.StatusConflict
	for _, name := range slices.Sorted(maps.Keys(results)) {
		failure := results[name]
		if failure == nil {
			fired = append(fired, name)
			continue
		}
		notFired = append(notFired, fmt.Sprintf("%s (%v)", name, failure))
		answer.NotFired[name] = failure.Error()
		status = max(status, statusOf(failure))
	}
	answer.Message, answer.Count = "Fired "+some(fired)+".", new(len(fired))
	if err == nil && notFired != nil {
		err = refusal{status, "fired " + some(fired) + ", but not " + some(notFired)}
	}
	return answer, err
}

// some lists the first of some names.
func some(names []string) string {
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > maxNamed:
		return fmt.Sprint(strings.Join(names[:maxNamed], ", "), " and ", len(names)-maxNamed, " more")
	}
	return strings.Join(names, ", ")
}

// numbersOf reads those of a form, where a field may be left empty.
func numbersOf(get func(key string) string) (n report.Numbers, err error) {
	field := func(name string) string { return cmp.Or(strings.TrimSpace(get(name)), "0") }
	var badLimit, badRate, badBurst error
	n.Limit, badLimit = strconv.Atoi(field("limit"))
	n.Rate, badRate = strconv.ParseFloat(field("rate"), 64)
	n.Burst, badBurst = strconv.Atoi(field("burst"))
	if cmp.Or(badLimit, badRate, badBurst) != nil {
		return n, badRequest("give limit and burst as whole numbers, and rate as a number of tries a second")
	}
	return n, nil
}

func (h *handler) setLimit(ctx context.Context, c report.Change) (report.Answer, error) {
	if c.Name == "" || c.Mode != "" || c.Filter != (report.Filter{Key: c.Key}) {
		return report.Answer{}, misfit("name, any key, and some of limit, rate and burst")
	}
	subject := c.Name
	if c.Key != "" {
		subject = "that key of " + subject
	}
	message := fmt.Sprintf("Set %s to %s.", subject, c.Words())
	if c.Numbers == (report.Numbers{}) {
		message = fmt.Sprintf("Removed the change of %s.", subject)
	}
	return report.Answer{Message: message}, h.bus.SetLimit(ctx, c.Name, c.Key, async.LimitConfig(c.Numbers))
}
