package adapter

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

var errRefused = errors.New("refused")

func TestPublishSaysNotSentOnlyIfThatIsCertain(t *testing.T) {
	works := func(string) error { return nil }
	refuses := func(string) error { return errRefused }
	hangs := func(string) error { time.Sleep(time.Minute); return nil }
	for name, test := range map[string]struct {
		initialize, publish func(string) error
		want                string
		notSent             bool
	}{
		"all works":            {works, works, "<nil>", false},
		"the publisher fails":  {works, refuses, "refused", false},
		"the publisher hangs":  {works, hangs, "deadline exceeded", false},
		"the publisher panics": {works, func(string) error { panic("broken") }, "panicked: broken", false},
		"it is too large": {
			works, func(string) error { return fmt.Errorf("no: %w", driver.ErrTooLarge) }, "too large", true,
		},
		"Kafka makes the topic": {
			func(string) error { return errors.New("s.config.InitializeTopicDetails is empty") }, works, "<nil>", false,
		},
		"the topic is refused": {refuses, works, "initialize topic t: refused", true},
		"the topic comes late": {hangs, works, "deadline exceeded", true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				calls := make(chan struct{}, 1)
				f := &foreign{initialize: test.initialize, publish: func(topic string) error {
					calls <- struct{}{}
					return test.publish(topic)
				}}
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				start := time.Now()
				err := (&Pair{Publisher: f, Subscriber: f}).Publish("t", message.NewMessageWithContext(ctx, "id", nil))
				took := time.Since(start)
				time.Sleep(time.Hour)
				if !strings.Contains(fmt.Sprint(err), test.want) || driver.IsNotSent(err) != test.notSent ||
					(len(calls) == 0 || driver.IsTooLarge(err)) != test.notSent || took > time.Second {
					t.Errorf("after %v and %d calls: %v, with NotSent %t", took, len(calls), err, driver.IsNotSent(err))
				}
			})
		})
	}
}

func TestATopicIsInitializedUntilThatWorks(t *testing.T) {
	var calls []string
	f := &foreign{
		publish: func(topic string) error { calls = append(calls, "publish "+topic); return nil },
		initialize: func(topic string) error {
			calls = append(calls, "initialize "+topic)
			return map[int]error{1: errRefused}[len(calls)]
		},
	}
	p := &Pair{Publisher: f, Subscriber: f}
	for i, topic := range []string{"a", "a", "a", "b"} {
		if err := p.Publish(topic, message.NewMessage("id", nil)); (err != nil) != (i == 0) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
	got := strings.Join(calls, ", ")
	if got != "initialize a, initialize a, publish a, publish a, initialize b, publish b" {
		t.Errorf("the calls were %s", got)
	}
}

func TestPrefetchBecomesSubscriptionsOnlyIfTheyCompete(t *testing.T) {
	for competing, want := range map[bool]string{false: "[3]", true: "[1 1 1]"} {
		synctest.Test(t, func(t *testing.T) {
			f := new(foreign)
			out, err := (&Pair{Subscriber: f, Competing: competing}).Subscribe(driver.WithSubscribeOptions(t.Context(),
				driver.SubscribeOptions{Prefetch: 3}), "t")
			if err != nil {
				t.Fatal(err)
			}
			var prefetches []int
			for _, s := range f.subscriptions {
				prefetches = append(prefetches, driver.SubscribeOptionsFrom(s.ctx).Prefetch)
				close(s.messages)
			}
			if fmt.Sprint(prefetches) != want || <-out != nil {
				t.Errorf("competing: %t; the subscriptions have the prefetches %v", competing, prefetches)
			}
		})
	}
}

func TestARefusedSubscriptionEndsTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &foreign{limit: 2}
		_, err := (&Pair{Subscriber: f, Competing: true}).Subscribe(driver.WithSubscribeOptions(t.Context(),
			driver.SubscribeOptions{Prefetch: 3}), "t")
		for _, s := range f.subscriptions {
			if !s.ended() {
				t.Error("a subscription goes on")
			}
			close(s.messages)
		}
		if !errors.Is(err, errRefused) {
			t.Errorf("got %v", err)
		}
	})
}

func TestCloseClosesEachPartOnce(t *testing.T) {
	// Comparing two of these with == would panic.
	type incomparable struct {
		*foreign
		_ []int
	}
	for name, pair := range map[string]func(a, b *foreign) (*Pair, int){
		"two values":    func(a, b *foreign) (*Pair, int) { return &Pair{Publisher: a, Subscriber: b}, 1 },
		"one value":     func(a, _ *foreign) (*Pair, int) { return &Pair{Publisher: a, Subscriber: a}, 0 },
		"no subscriber": func(a, _ *foreign) (*Pair, int) { return &Pair{Publisher: a}, 0 },
		"incomparable": func(a, b *foreign) (*Pair, int) {
			return &Pair{Publisher: incomparable{foreign: a}, Subscriber: incomparable{foreign: b}}, 1
		},
	} {
		a, b := new(foreign), new(foreign)
		if p, want := pair(a, b); p.Close() != nil || a.closes != 1 || b.closes != want {
			t.Errorf("%s: closed %d and %d times", name, a.closes, b.closes)
		}
	}
}
