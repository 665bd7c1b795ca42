package admin

import "net/http"

// Routes returns the method of each route, so that a new one cannot escape the tests of the guards.
func Routes(page http.Handler) map[string]string {
	methods := map[string]string{}
	for name, route := range page.(*handler).routes {
		methods[name] = route.method
	}
	return methods
}
