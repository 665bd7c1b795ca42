package recipes

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// Carrier makes at most about ten requests a second, over both of its methods.
type Carrier interface {
	//async:command rate=10/s group=carrier
	Book(ctx context.Context, parcel string) error
	//async:command rate=10/s group=carrier
	Recall(ctx context.Context, parcel string) error
}

// Verdict is what a method of the carrier returns for a response.
func Verdict(response *http.Response) error {
	switch code := response.StatusCode; {
	case code == http.StatusTooManyRequests, code == http.StatusServiceUnavailable:
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		return async.SnoozeAll(time.Duration(max(seconds, 1)) * time.Second)
	case code >= 500:
		return errors.New(response.Status)
	case code >= 400:
		return async.Permanent(errors.New(response.Status))
	}
	return nil
}
