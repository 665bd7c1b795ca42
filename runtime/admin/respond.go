package admin

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
)

// refusal is an error of the request itself.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func badRequest(text string) error { return refusal{http.StatusBadRequest, text} }

func statusOf(err error) int {
	refused, ok := errors.AsType[refusal](err)
	switch {
	case err == nil:
		return http.StatusOK
	case ok:
		return refused.status
	case errors.Is(err, observe.ErrBadQuery):
		return http.StatusBadRequest
	case errors.Is(err, async.ErrNotFound) || errors.Is(err, observe.ErrUnknownName):
		return http.StatusNotFound
	case errors.Is(err, async.ErrTimerBusy):
		return http.StatusConflict
	}
	return http.StatusServiceUnavailable
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	// It fails only when the client has gone.
	_ = json.NewEncoder(w).Encode(body)
}

func writeError(w http.ResponseWriter, err error) {
	writeJSON(w, statusOf(err), report.Answer{Error: err.Error()})
}

// trouble is an error as a page shows it: in words of ours, with any words of a server's apart from them.
type trouble struct{ Text, Detail string }

const unanswered = "The backend or the store does not answer as it should."

func troubleOf(err error) *trouble {
	switch {
	case err == nil:
		return nil
	case statusOf(err) == http.StatusServiceUnavailable && !errors.Is(err, observe.ErrLacking) &&
		!errors.Is(err, async.ErrClosed):
		return &trouble{unanswered, err.Error()}
	}
	text := strings.Replace(strings.TrimPrefix(err.Error(), "async: "), observe.ErrBadQuery.Error()+": ", "", 1)
	return &trouble{Text: sentence(text)}
}

func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if text = string(unicode.ToUpper(first)) + text[size:]; !strings.HasSuffix(text, "?") {
		text += "."
	}
	return text
}
