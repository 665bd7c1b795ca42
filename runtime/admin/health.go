package admin

import (
	"net/http"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// Health returns a readiness probe. It answers 200 while the backend and the store
// can take commands, however busy they are, and 503 when one cannot, a subscription has ended,
// or the bus is closing. It needs no credentials, so it gives no reason; the API's health route does.
func Health(bus *async.Bus) http.Handler {
	inspect, unusable := bus.AsyncInspector()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if unusable != nil || inspect.Ready(r.Context()) != nil {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ready\n"))
	})
}
