package main

import (
	"errors"
	"strings"
	"time"
)

const timeForms = "2026-11-03T09:00:00Z, a day in UTC such as 2026-11-03, or an age such as 90m"

// timeFlag reads one of the timeForms.
func timeFlag(into *time.Time) func(string) error {
	return func(text string) error {
		text = strings.TrimSpace(text)
		if age, err := time.ParseDuration(text); err == nil && age >= 0 {
			*into = time.Now().Add(-age)
			return nil
		}
		for _, layout := range []string{time.RFC3339, time.DateOnly} {
			if t, err := time.Parse(layout, text); err == nil {
				*into = t
				return nil
			}
		}
		return errors.New("give a time such as " + timeForms)
	}
}

// exactly returns a time for the API, or nothing for zero.
func exactly(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}
