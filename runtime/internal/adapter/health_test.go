package adapter

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

func TestAPairIsJudgedByItsLastCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var answer error
		var delay time.Duration
		f := &foreign{publish: func(string) error { time.Sleep(delay); return answer }}
		pair := New(f, f)
		send := func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_ = pair.Publish("shop", message.NewMessageWithContext(ctx, "id", nil))
		}
		expect := func(when string, want error) {
			t.Helper()
			if err := pair.AsyncDriver().Check(t.Context(), "shop"); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", when, err, want)
			}
		}
		expect("at first", nil)
		answer = driver.ErrTooLarge
		send()
		expect("after a message that is too large", nil)
		answer = errRefused
		send()
		expect("after a failure", errRefused)
		answer = nil
		send()
		expect("after a success", nil)

		delay = 2 * time.Second
		send()
		expect("while a send hangs", context.DeadlineExceeded)
		time.Sleep(delay)
		expect("once that has gone through", nil)

		f.initialize = func(string) error { return errRefused }
		_, _ = pair.Subscribe(t.Context(), "shop.heavy")
		expect("after a subscription has failed", errRefused)
		time.Sleep(30 * time.Second)
		expect("when nothing has followed that", nil)
	})
}
