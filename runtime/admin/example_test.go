package admin_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/asyncgen/asyncgen/example/shop"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

func ExampleNew() {
	bus, err := async.New(memory.New(), async.Config{Queue: "shop"})
	shop.Check(err)
	page, err := admin.New(bus, admin.Config{Authorize: admin.Credentials("ops", "a long secret")})
	shop.Check(err)
	mux := http.NewServeMux()
	mux.Handle("/async/", page)
	mux.Handle("/ready", admin.Health(bus))

	request := httptest.NewRequest("POST", "/async/api/v1/queues/pause", strings.NewReader(`{"name": "main"}`))
	answer := httptest.NewRecorder()
	request.SetBasicAuth("ops", "a long secret")
	mux.ServeHTTP(answer, request)
	fmt.Print(answer.Body)
	shop.Check(bus.Close())
	// Output: {"message":"Paused the queue main."}
}
