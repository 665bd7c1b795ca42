package admin

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/internal/suggest"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// wholeName returns that of the one command whose name ends as given, in any case, such as Send or Mailer.Send.
// It leaves any other name as it is. It is for reading alone: a change must not reach a command that it has not named.
func (h *handler) wholeName(given string) (string, error) {
	name, isCallback := strings.CutSuffix(given, wire.OutcomeSuffix)
	known := h.inspect.Summary().Commands
	if name == "" || slices.Contains(known, name) {
		return given, nil
	}
	known = slices.DeleteFunc(known, func(whole string) bool {
		return !strings.HasSuffix(strings.ToLower("."+whole), strings.ToLower("."+name))
	})
	switch {
	case len(known) == 0:
		return given, nil
	case len(known) > 1:
		return "", badRequest(fmt.Sprintf("the name %q may be %s; give more of it", name, strings.Join(known, " or ")))
	case isCallback:
		return known[0] + wire.OutcomeSuffix, nil
	}
	return known[0], nil
}

// checkCommand is for a name that has matched nothing, so that a misspelling does not pass for good news.
func (h *handler) checkCommand(name string) error {
	name, known := wire.Cut(name, wire.MaxID), h.inspect.Summary().Commands
	if name == "" || len(known) == 0 || slices.Contains(known, strings.TrimSuffix(name, wire.OutcomeSuffix)) {
		return nil
	}
	meant, err := h.wholeName(name)
	if err != nil || meant == name {
		meant = suggest.Nearest(name, known)
	}
	return refusal{
		http.StatusNotFound,
		fmt.Sprintf("nothing matches, and no known command has the name %q; did you mean %s?", name, meant),
	}
}
