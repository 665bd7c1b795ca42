package report

// Change is the body of a POST. Each route uses some of the keys.
type Change struct {
	Name string `json:"name,omitempty"`
	Mode string `json:"mode,omitempty"`
	Filter
	Numbers
}

// Numbers are those of a limit and a rate, as async.LimitConfig describes them.
type Numbers struct {
	Limit int     `json:"limit,omitempty"`
	Rate  float64 `json:"rate,omitempty"`
	Burst int     `json:"burst,omitempty"`
}

// Answer is the body after a change, a question about one, a health check, or an error.
type Answer struct {
	Message string `json:"message,omitempty"`
	// Count is the number of dead letters, commands or timers that were changed, or that would be.
	Count *int `json:"count,omitempty"`
	// ID is the tracking number of a command that was sent.
	ID string `json:"id,omitempty"`
	// Follow has the tracking numbers of the first commands that were replayed or made due.
	Follow []string `json:"follow,omitempty"`
	// NotFired has the reason of each timer that has sent no tick, by its name.
	NotFired map[string]string `json:"not_fired,omitempty"`
	// Subject and Cause are what a question is about, if that is one command or the dead letters of one cause.
	Subject *Status `json:"subject,omitempty"`
	Cause   *Cause  `json:"cause,omitempty"`
	Error   string  `json:"error,omitempty"`
}
