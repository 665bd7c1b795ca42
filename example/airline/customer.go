package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// call makes a customer's request.
func call[T any](ctx context.Context, method, url string) (answer T, err error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return answer, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusBadRequest {
		return answer, fmt.Errorf("%s %s: %s", method, url, response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}

// poll asks until the answer is final.
func poll[T any](ctx context.Context, url string, final func(T) bool) (T, error) {
	for ; ; time.Sleep(50 * time.Millisecond) {
		if answer, err := call[T](ctx, http.MethodGet, url); err != nil || final(answer) {
			return answer, err
		}
	}
}

func finished(p progress) bool { return p.State.Final() }

func closed(state string) bool { return state == "closed" }
