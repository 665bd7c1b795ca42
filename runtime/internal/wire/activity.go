package wire

import (
	"strconv"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
)

// ActivityPrefix starts the key of each [Activity] of a service.
func ActivityPrefix(queue string) string { return key(queue, "activity", "") }

// ActivityKey names the [Activity] of the minute or the hour that begins at from.
func ActivityKey(queue string, length time.Duration, from time.Time) string {
	return ActivityPrefix(queue) + strconv.Itoa(int(length.Seconds())) + "/" + strconv.FormatInt(from.Unix(), 10)
}

// Activity is what all processes of a service have done in a stretch of time.
type Activity struct {
	Commands map[string]report.Activity `json:"commands"`
}
