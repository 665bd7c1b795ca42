// Package admin is the operations page of a bus, and the JSON API under it that
// asyncctl uses. It needs no build step, and fetches nothing from outside.
//
//	page, err := admin.New(bus, admin.Config{Authorize: admin.Credentials("ops", secret)})
//	mux.Handle("/async/", page)
//	mux.Handle("/ready", admin.Health(bus))
package admin

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
)

// Config configures [New]. Only Authorize is required.
type Config struct {
	// Authorize is asked about every request. [Credentials] makes one.
	Authorize Authorizer
	// ReadOnly refuses every change.
	ReadOnly bool
	// Redact returns what may be shown of a command's arguments, its result, the cursor of its progress, and the
	// result of a workflow's step. It gets a copy, which for a cursor or a malformed message may not be JSON.
	// A key or an index's value is shown only if Redact leaves the arguments that it is made of as they are.
	// A method's own error text is shown as it is. The default shows everything.
	Redact func(command string, data []byte) []byte
}

const (
	apiPrefix = "api/v1/"
	policy    = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)

type handler struct {
	Config
	bus     *async.Bus
	inspect observe.Console
	// service is the bus's queue.
	service string
	origins http.CrossOriginProtection
	// routes is keyed by the end of the path.
	routes map[string]route
	// changes has the POST routes of the API, by the rest of their paths.
	changes map[string]change
	made    madeChanges
}

type route struct {
	method string
	serve  func(w http.ResponseWriter, r *http.Request, who string)
	isPage bool
}

// New returns the page and the API. Mount it under any prefix that ends in a
// slash, with or without [http.StripPrefix].
func New(bus *async.Bus, cfg Config) (http.Handler, error) {
	if cfg.Authorize == nil {
		return nil, errors.New("admin: Config.Authorize is required; " +
			"admin.Credentials makes one, from a secret that is not empty")
	}
	inspect, err := bus.AsyncInspector()
	if err != nil {
		return nil, fmt.Errorf("admin: %w", err)
	}
	h := &handler{Config: cfg, bus: bus, inspect: inspect, routes: map[string]route{}}
	h.service = inspect.Summary().Service
	h.addPages()
	h.addReads()
	h.addChanges()
	return h, nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")

	name, route := h.find(r.URL.Path)
	if err := h.checkOrigin(r, name); err != nil {
		writeError(w, refusal{http.StatusForbidden, err.Error()})
		return
	}
	who, ok := h.admit(w, r)
	switch {
	case !ok:
	case route.serve == nil:
		writeError(w, refusal{http.StatusNotFound, "there is no such route"})
	case r.Method != route.method && (r.Method != http.MethodHead || route.method != http.MethodGet):
		w.Header().Set("Allow", route.method)
		writeError(w, refusal{http.StatusMethodNotAllowed, "this route takes " + route.method})
	case route.method == http.MethodPost && h.ReadOnly:
		writeError(w, refusal{http.StatusForbidden, "this page is read-only"})
	case name == "" && (addSlash(w, r) || h.dropSlash(w, r)):
	default:
		route.serve(w, r, who)
	}
}

// find returns the longest route that the path ends in, so that the prefix need not be known.
func (h *handler) find(urlPath string) (string, route) {
	for rest, more := urlPath, true; more; _, rest, more = strings.Cut(rest, "/") {
		if route, ok := h.routes[rest]; ok {
			return rest, route
		}
	}
	return apiPrefix, route{}
}

// checkOrigin holds reads to the standard of writes. Only a link to a page may come from another site.
func (h *handler) checkOrigin(r *http.Request, name string) error {
	if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" &&
		!strings.HasPrefix(name, apiPrefix) {
		return nil
	}
	asWrite := *r
	asWrite.Method = http.MethodPost
	// Another site's page cannot have a browser send this header.
	if forwarded, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Host"), ","); forwarded != "" {
		if origin, err := url.Parse(r.Header.Get("Origin")); err == nil && origin.Host == strings.TrimSpace(forwarded) {
			asWrite.Host = origin.Host
		}
	}
	err := h.origins.Check(&asWrite)
	if err != nil && r.Header.Get("Sec-Fetch-Site") == "" {
		return fmt.Errorf("the request is cross-origin, from %q to the host %q; if a proxy stands between, "+
			"have it pass on the Host header, or set X-Forwarded-Host", r.Header.Get("Origin"), r.Host)
	}
	return err
}

// addSlash redirects a request for the bare prefix, under which relative links would miss.
func addSlash(w http.ResponseWriter, r *http.Request) bool {
	asked, err := url.ParseRequestURI(r.RequestURI)
	if err != nil || asked.Path == "" || strings.HasSuffix(asked.Path, "/") {
		return false
	}
	redirect(w, "./"+path.Base(asked.EscapedPath())+"/")
	return true
}

// dropSlash redirects a request for a page with a slash after its name. That cannot be told from a
// prefix of the same name, unless the prefix has been stripped or is the pattern of a [http.ServeMux].
func (h *handler) dropSlash(w http.ResponseWriter, r *http.Request) bool {
	name := path.Base(r.URL.Path)
	asked, err := url.ParseRequestURI(r.RequestURI)
	rest, known := strings.TrimPrefix(r.URL.Path, "/"), err == nil && asked.Path != r.URL.Path
	if at := strings.IndexByte(r.Pattern, '/'); at >= 0 && strings.HasPrefix(r.URL.Path, r.Pattern[at:]) {
		// Behind the pattern of the root, another router may have the prefix.
		rest, known = strings.TrimPrefix(r.URL.Path, r.Pattern[at:]), known || r.Pattern[at:] != "/" || name == "dead"
	}
	if !h.routes[name].isPage || !known || rest != name+"/" {
		return false
	}
	redirect(w, (&url.URL{Path: "../" + name, RawQuery: r.URL.RawQuery}).String())
	return true
}

// redirect keeps the location relative, which [http.Redirect] would resolve without a stripped prefix.
func redirect(w http.ResponseWriter, location string) {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}
