package memq

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

func TestEachMessageComesAtItsTimeAndTiesInTheirOrder(t *testing.T) {
	withQueue(t, func(r rig) {
		const count = 200
		random, start, delays := rand.New(rand.NewPCG(1, 1)), time.Now(), map[string]time.Duration{}
		for n := range count {
			id := fmt.Sprintf("%03d", n)
			delays[id] = time.Duration(random.IntN(20)) * time.Minute
			r.must(r.q.Publish("t", delayed(driver.Unbounded(r.Context()), id, delays[id])))
		}
		messages, last := r.subscribe(r.Context(), 1, nil), ""
		for range count {
			msg := <-messages
			if time.Since(start) != delays[msg.UUID] || delays[last] == delays[msg.UUID] && msg.UUID <= last {
				r.Fatalf("%s, delayed by %v, came after %v and after %s",
					msg.UUID, delays[msg.UUID], time.Since(start), last)
			}
			last = msg.UUID
			msg.Ack()
		}
		r.expectDepth(driver.Depth{})
	})
}

func TestMessagesArriveInOrderWhateverThePrefetch(t *testing.T) {
	withQueue(t, func(r rig) {
		const count = 5000
		for n := range count {
			r.must(r.q.Publish("t", delayed(driver.Unbounded(r.Context()), fmt.Sprint(n), 0)))
		}
		messages := r.subscribe(r.Context(), 32, nil)
		for n := range count {
			msg := <-messages
			if msg.UUID != fmt.Sprint(n) {
				r.Fatalf("%s came in the place of %d", msg.UUID, n)
			}
			msg.Ack()
		}
	})
}

func TestAQueuedMessageIsACopy(t *testing.T) {
	withQueue(t, func(r rig) {
		sent := message.NewMessage("id", []byte("one"))
		sent.Metadata["key"] = "one"
		r.must(r.q.Publish("t", sent))
		copy(sent.Payload, "two")
		sent.Metadata["key"] = "two"
		messages := r.subscribe(r.Context(), 1, nil)
		for range 2 {
			msg := <-messages
			if string(msg.Payload) != "one" || msg.Metadata["key"] != "one" {
				r.Errorf("got %s, %v", msg.Payload, msg.Metadata)
			}
			msg.Metadata["key"] = "three"
			msg.Nack()
		}
	})
}

func TestPrefetchBoundsWhatIsUnsettled(t *testing.T) {
	withQueue(t, func(r rig) {
		r.publish(0, "a", "b", "c", "d")
		r.publish(time.Hour, "e")
		messages := r.subscribe(r.Context(), 2, nil)
		first, second := <-messages, <-messages
		r.expectDepth(driver.Depth{Waiting: 2, Free: 2, Delayed: 1, Running: 2})
		first.Ack()
		r.expectDepth(driver.Depth{Waiting: 1, Free: 1, Delayed: 1, Running: 2})
		if first.Context().Err() == nil || second.Context().Err() != nil {
			r.Errorf("the acked one's context has %v, and the other's %v",
				first.Context().Err(), second.Context().Err())
		}
	})
}

func TestAStopWaitsForTheAckAndTakesNoMore(t *testing.T) {
	withQueue(t, func(r rig) {
		r.publish(0, "a", "b")
		stop := make(chan struct{})
		messages := r.subscribe(r.Context(), 1, stop)
		held := <-messages
		close(stop)
		if _, ready := poll(messages); ready || held.Context().Err() != nil {
			r.Fatal("the subscription did not wait")
		}
		held.Ack()
		if late, left := <-messages, r.drain(); late != nil || left != "b" {
			r.Errorf("it delivered %v, and left %q", late, left)
		}
	})
}

func TestACancelledSubscriptionGivesBackWhatIsUnsettled(t *testing.T) {
	withQueue(t, func(r rig) {
		r.publish(0, "a")
		ctx, cancel := context.WithCancel(r.Context())
		messages := r.subscribe(ctx, 1, nil)
		held := <-messages
		cancel()
		if late, left := <-messages, r.drain(); late != nil || left != "a" || held.Context().Err() == nil {
			r.Errorf("it delivered %v, and left %q", late, left)
		}
	})
}

func TestASenderWaitsForRoom(t *testing.T) {
	for name, test := range map[string]struct {
		// then ends the wait of a sender whose message has this delay.
		delay time.Duration
		then  func(rig)
		want  error
	}{
		"a message is taken":   {0, func(r rig) { r.subscribe(r.Context(), 1, nil) }, nil},
		"a message falls due":  {time.Second, func(rig) { time.Sleep(time.Second) }, nil},
		"its context ends":     {0, func(rig) { time.Sleep(time.Minute) }, context.DeadlineExceeded},
		"closed":               {0, func(r rig) { r.must(r.q.Close()) }, driver.ErrClosed},
		"closed, with a delay": {time.Second, func(r rig) { r.must(r.q.Close()) }, driver.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			withQueue(t, func(r rig) {
				r.publish(test.delay, "a", "b", "c", "d")
				// Due and delayed messages have a bound each.
				r.publish(time.Second-test.delay, "other")
				ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
				defer cancel()
				done := r.blocked(func() error { return r.q.Publish("t", delayed(ctx, "e", 2*test.delay)) })
				test.then(r)
				err, ready := poll(done)
				if !ready || !errors.Is(err, test.want) || driver.IsNotSent(err) != (err != nil) {
					r.Errorf("returned: %t, with %v", ready, err)
				}
			})
		})
	}
}

func TestNextIsTheEarliestOfTheWantedRows(t *testing.T) {
	withQueue(t, func(r rig) {
		r.publish(2*time.Hour, "late")
		r.must(r.q.Publish("u", delayed(r.Context(), "soon", time.Hour), delayed(r.Context(), "first", 0)))
		r.must(r.q.Publish("unwanted", delayed(r.Context(), "never", 0)))
		r.publish(0, "second")
		var got []string
		wants := func(row *driver.Row) bool { return row.Topic != "unwanted" && !slices.Contains(got, row.ID) }
		for row, found := r.q.Next(wants); found; row, found = r.q.Next(wants) {
			got = append(got, row.ID)
		}
		if fmt.Sprint(got) != "[first second soon late]" {
			r.Errorf("got %v", got)
		}
	})
}

func TestAReplyReachesOnlyAListenerThatIsThere(t *testing.T) {
	withQueue(t, func(r rig) {
		replies := r.q.Driver().Replies
		reply := func(id string) error { return replies.Reply(r.Context(), "address", message.NewMessage(id, nil)) }
		r.must(reply("early"))
		ctx, cancel := context.WithCancel(r.Context())
		messages, err := replies.Listen(ctx, "address")
		r.must(err)
		heard := r.blocked(func() error { return reply("heard") })
		if msg := <-messages; msg.UUID != "heard" || <-heard != nil {
			r.Errorf("got %s", msg.UUID)
		}
		unread := r.blocked(func() error { return reply("unread") })
		cancel()
		r.must(<-unread)
		if <-messages != nil || len(r.q.listeners) > 0 {
			r.Error("the address outlived its listener")
		}
	})
}
