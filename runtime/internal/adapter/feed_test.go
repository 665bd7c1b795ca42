package adapter

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// subscribe returns both ends of a feed.
func subscribe(ctx context.Context, t *testing.T, stop <-chan struct{}) (subscription, <-chan *message.Message) {
	t.Helper()
	f := new(foreign)
	out, err := (&Pair{Subscriber: f}).Subscribe(driver.WithSubscribeOptions(ctx, driver.SubscribeOptions{Stop: stop}),
		"t")
	if err != nil {
		t.Fatal(err)
	}
	return f.subscriptions[0], out
}

func TestAStopCancelsOnlyOnceTheLastAckIsPassedOn(t *testing.T) {
	for name, test := range map[string]struct{ passedOn, want time.Duration }{
		"the subscriber tells": {ackGrace / 4, ackGrace / 4},
		"it never tells":       {time.Hour, ackGrace},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				stop := make(chan struct{})
				s, out := subscribe(t.Context(), t, stop)
				ctx, passOn := context.WithCancel(t.Context())
				defer passOn()
				s.messages <- message.NewMessageWithContext(ctx, "id", nil)
				running := <-out
				// The bus gives a delivery a context of its own.
				running.SetContext(t.Context())
				close(stop)
				time.Sleep(time.Minute)
				if s.ended() {
					t.Fatal("it was cancelled under a running command")
				}
				running.Ack()
				acked := time.Now()
				defer time.AfterFunc(test.passedOn, passOn).Stop()
				<-s.ctx.Done()
				if time.Since(acked) != test.want {
					t.Errorf("it was cancelled %v after the ack", time.Since(acked))
				}
				close(s.messages)
			})
		})
	}
}

func TestAfterAStopMessagesAreNackedAndTheChannelCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stop, start := make(chan struct{}), time.Now()
		s, out := subscribe(t.Context(), t, stop)
		close(stop)
		<-s.ctx.Done()
		late := message.NewMessage("late", nil)
		s.messages <- nil
		s.messages <- late
		// This subscriber never closes its channel.
		if msg := <-out; msg != nil || !driver.Closed(late.Nacked()) || time.Since(start) != closeGrace {
			t.Errorf("after %v it gave %v; nacked: %t", time.Since(start), msg, driver.Closed(late.Nacked()))
		}
	})
}

func TestACancelNacksWhatNobodyTook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		s, _ := subscribe(ctx, t, nil)
		msg := message.NewMessage("id", nil)
		s.messages <- msg
		cancel()
		close(s.messages)
		if !s.ended() || !driver.Closed(msg.Nacked()) {
			t.Error("the message was not given back")
		}
	})
}

func TestOnlyAWhollyEmptyMessageIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, out := subscribe(t.Context(), t, nil)
		empty, described := message.NewMessage("", nil), message.NewMessage("", nil)
		described.Metadata["key"] = ""
		s.messages <- nil
		s.messages <- empty
		for _, msg := range []*message.Message{
			message.NewMessage("id", nil), message.NewMessage("", []byte("{}")), described,
		} {
			s.messages <- msg
			if got := <-out; got != msg || !got.Ack() {
				t.Errorf("got %+v, want %+v", got, msg)
			}
		}
		close(s.messages)
		if <-out != nil || !driver.Closed(empty.Acked()) {
			t.Error("the empty message was not acked, so its subscriber waits")
		}
	})
}

func TestAStopWaitsForEachAckOfAParallelSubscriber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stop := make(chan struct{})
		s, out := subscribe(t.Context(), t, stop)
		var passOn []context.CancelFunc
		for range 2 {
			ctx, cancel := context.WithCancel(t.Context())
			passOn = append(passOn, cancel)
			s.messages <- message.NewMessageWithContext(ctx, "id", nil)
			(<-out).Ack()
			synctest.Wait()
		}
		close(stop)
		passOn[1]()
		if s.ended() {
			t.Error("it was cancelled before the first ack was passed on")
		}
		passOn[0]()
		if !s.ended() {
			t.Error("it goes on")
		}
		close(s.messages)
	})
}
