// Package adminclient calls the admin API.
package adminclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"

	"github.com/asyncgen/asyncgen/internal/report"
)

// Client calls one service.
type Client struct {
	base  *url.URL
	token string
	// transport is nil for the network.
	transport http.RoundTripper
}

// New returns a client for the page at address. A user and password in it are
// sent as basic credentials, and else token, if there is one, as a bearer token.
func New(address, token string) (*Client, error) {
	base, err := url.Parse(strings.TrimSpace(address))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the address of the admin page must be a URL such as http://localhost:8080/async/")
	}
	return &Client{base: base, token: strings.TrimSpace(token)}, nil
}

// Over returns a client for a page in this process.
func Over(page http.Handler, token string) *Client {
	return &Client{
		base:      &url.URL{Scheme: "http", Host: "asyncctl", Path: "/"},
		token:     token,
		transport: inProcess{page},
	}
}

type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, r)
	return w.Result(), nil
}

// Get returns the JSON of a route.
func (c *Client) Get(ctx context.Context, route string, query url.Values) (json.RawMessage, error) {
	return c.do(ctx, http.MethodGet, route, query, nil)
}

// Post makes a change, and returns the JSON of the answer.
func (c *Client) Post(ctx context.Context, route string, change report.Change) (json.RawMessage, error) {
	body, err := json.Marshal(change)
	if err != nil {
		return nil, err
	}
	return c.do(ctx, http.MethodPost, route, nil, body)
}

func (c *Client) do(ctx context.Context, method, route string, query url.Values, body []byte) (json.RawMessage, error) {
	target := c.base.JoinPath("api/v1", route)
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.token != "" && c.base.User == nil {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	// Following a redirect would turn a change into a read.
	client := http.Client{
		Transport:     c.transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	var answer report.Answer
	switch {
	case json.Unmarshal(data, &answer) != nil:
		return nil, fmt.Errorf("%s answered %s, and not as the admin API does; check the address",
			target.Redacted(), response.Status)
	case response.StatusCode == http.StatusOK:
		return data, nil
	case answer.Count != nil && *answer.Count > 0 && len(answer.NotFired) == 0:
		return nil, fmt.Errorf("after %d of them: %s", *answer.Count, answer.Error)
	}
	return nil, errors.New(cmp.Or(answer.Error, response.Status))
}
