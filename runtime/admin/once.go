package admin

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
)

// repeatsWithin is how long after its end a change is not made again for the same form.
const repeatsWithin = 10 * time.Second

// madeChanges has those that the page's forms have lately asked for, so that a double click makes one.
// Each rendering of a page gives its forms another value of "once". The zero value is ready.
type madeChanges struct {
	// byForm has a func() (report.Answer, error) for each form's values.
	byForm sync.Map
}

// once calls do, or returns what that has returned for the same form.
func (m *madeChanges) once(
	r *http.Request, do func(context.Context) (report.Answer, error),
) (report.Answer, error) {
	if !r.Form.Has("once") {
		return do(r.Context())
	}
	form := r.URL.Path + "?" + r.Form.Encode()
	made, _ := m.byForm.LoadOrStore(form, sync.OnceValues(func() (report.Answer, error) {
		defer func() { time.AfterFunc(repeatsWithin, func() { m.byForm.Delete(form) }) }()
		// The second click has the browser give up its first request.
		return do(context.WithoutCancel(r.Context()))
	}))
	return made.(func() (report.Answer, error))()
}
