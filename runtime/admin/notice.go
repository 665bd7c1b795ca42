package admin

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// A notice tells the next page what came of a change. It is a cookie, so that any process can show it, and only once.

const (
	noticeCookie = "asyncgen_notice"
	// maxNotice keeps the cookie within what browsers take, however its text is escaped.
	maxNotice = 1000
	// refreshHeader marks the requests that keep a page live, which must leave a notice to the page that it is for.
	refreshHeader = "Asyncgen-Refresh"
)

type notice struct {
	Text   string
	Failed bool
}

func setNotice(w http.ResponseWriter, value string, seconds int) {
	http.SetCookie(w, &http.Cookie{
		Name:     noticeCookie,
		Value:    value,
		Path:     "/",
		MaxAge:   seconds,
		HttpOnly: true,
		SameSite: http.SameSiteStrictMode,
	})
}

func leaveNotice(w http.ResponseWriter, answer report.Answer, err error) {
	kind, text := "done", answer.Message
	if t := troubleOf(err); t != nil {
		if kind, text = "failed", t.Text; t.Detail != "" {
			text += " The change may or may not have been made. The service's log has the cause."
		}
		if answer.Count != nil && *answer.Count > 0 && len(answer.NotFired) == 0 {
			text = fmt.Sprintf("It stopped after %d. %s", *answer.Count, text)
		}
	}
	setNotice(w, url.Values{kind: {wire.Cut(text, maxNotice)}}.Encode(), 30)
}

func takeNotice(w http.ResponseWriter, r *http.Request) notice {
	cookie, err := r.Cookie(noticeCookie)
	if err != nil || r.Header.Get(refreshHeader) != "" {
		return notice{}
	}
	setNotice(w, "", -1)
	values, _ := url.ParseQuery(cookie.Value)
	return notice{values.Get("done") + values.Get("failed"), values.Has("failed")}
}
