package amqp_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// hold subscribes, and returns an unsettled delivery and the channel of later ones.
func (r rig) hold(ctx context.Context) (*message.Message, <-chan *message.Message) {
	backend := r.Open(r)
	messages, err := backend.Subscribe(ctx, r.Queue)
	r.Must(err)
	r.Publish(backend, "held", "{}")
	return backendtest.Receive(r, messages), messages
}

// expectTakenBack checks that a delivery's context ends with cause, and that it comes again.
func (r rig) expectTakenBack(held *message.Message, messages <-chan *message.Message, cause string) {
	r.Helper()
	backendtest.Receive(r, held.Context().Done())
	if err := context.Cause(held.Context()); !strings.Contains(err.Error(), cause) {
		r.Errorf("the cause is %v", err)
	}
	again := backendtest.Receive(r, messages)
	again.Ack()
	if again.UUID != held.UUID || again.Metadata[wire.Redelivered] == "" {
		r.Errorf("then came %s, with %v", again.UUID, again.Metadata)
	}
}

func consumerTimeout(r rig) {
	set := func(timeout, tick int) {
		r.server.Ctl(r, "eval", fmt.Sprintf("application:set_env([{rabbit, [{consumer_timeout, %d}, "+
			"{channel_tick_interval, %d}]}]).", timeout, tick))
	}
	set(1000, 200)
	defer set(1_800_000, 60_000)
	held, messages := r.hold(r.Context())
	r.expectTakenBack(held, messages, "time")
}

func stopKeepsLeases(r rig) {
	stop := make(chan struct{})
	held, messages := r.hold(driver.WithSubscribeOptions(r.Context(), driver.SubscribeOptions{Prefetch: 2, Stop: stop}))
	close(stop)
	// Once the consumer is cancelled, a message stays in the queue.
	ch, backend := r.server.Channel(r), r.Open(r)
	r.Eventually("the subscription takes no more", func() bool {
		select {
		case late := <-messages:
			late.Ack()
		default:
		}
		r.Publish(backend, "late", "{}")
		q, err := ch.QueueDeclarePassive(r.Queue, true, false, false, false, nil)
		return err == nil && q.Messages > 2
	})
	r.Must(held.Context().Err())
	held.Ack()
	for late := range messages {
		late.Ack()
	}
	if d, _, err := ch.Get(r.Queue, false); err != nil || d.Headers["_watermill_message_uuid"] != "late" {
		r.Errorf("the queue begins with %v, %v", d.Headers, err)
	}
}

// Both the server and the URL turn heartbeats off.
func silentPublisher(r rig) {
	proxy := testserver.NewProxy(r, r.server.URL+"?heartbeat=0")
	jobs := r.at(proxy.URL).Producer()
	r.Must(jobs.Do(r.patient(), 1))
	proxy.Forget()
	r.Must(jobs.Do(r.patient(), 2))
}

func silentConsumer(r rig) {
	proxy := testserver.NewProxy(r, r.server.URL+"?heartbeat=4")
	held, messages := r.at(proxy.URL).hold(r.Context())
	rival := r.server.Channel(r)
	deliveries, err := rival.Consume(r.Queue, "", false, false, false, false, nil)
	r.Must(err)
	heal := proxy.Partition()
	backendtest.Receive(r, deliveries)
	if held.Context().Err() == nil {
		r.Error("another worker got the message while its lease lasted")
	}
	r.Must(rival.Close())
	heal()
	r.expectTakenBack(held, messages, "silent")
}

func cancelledConsumer(r rig) {
	url, cancel := r.poseAs43()
	held, messages := r.at(url).hold(r.Context())
	cancel()
	r.expectTakenBack(held, messages, "consumer_timeout")

	// The cancel that a deletion brings leaves a running command alone.
	r.Publish(r.Open(r), "running", "{}")
	r.expectToOutliveQueue(backendtest.Receive(r, messages))
}

func deletionKeepsLeases(r rig) {
	held, _ := r.hold(r.Context())
	r.expectToOutliveQueue(held)
}

func (r rig) expectToOutliveQueue(running *message.Message) {
	_, err := r.server.Channel(r).QueueDelete(r.Queue, false, false, false)
	r.Must(err)
	r.Eventually("the subscription has declared the queue again", func() bool {
		q, err := r.server.Channel(r).QueueDeclarePassive(r.Queue, true, false, false, false, nil)
		return err == nil && q.Consumers == 1
	})
	r.Must(context.Cause(running.Context()))
}

// poseAs43 starts a relay that gives the server's version as 4.3. Its cancel does to
// the first work queue's consumer what 4.3 does at a timeout, and leaves the channel open.
func (r rig) poseAs43() (url string, cancel func()) {
	const basicCancel = "\x00\x00\x00\x0e\x00\x3c\x00\x1e\x08asyncgen\x01\xce"
	const consumeOK = "\x00\x3c\x00\x15\x08asyncgen"
	version := regexp.MustCompile(`(?s)(\x07versionS.{4})\d\.\d.`)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.Must(err)
	var relaying sync.WaitGroup
	r.Cleanup(func() {
		_ = listener.Close()
		relaying.Wait()
	})
	cancels := make(chan func(), 16)
	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		server, err := net.Dial("tcp", r.server.Address)
		if err != nil {
			return
		}
		relaying.Go(func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		})
		// Whole frames are written, so that a cancel falls between two.
		for head := make([]byte, 7); err == nil; {
			if _, err = io.ReadFull(server, head); err != nil {
				return
			}
			frame := bytes.NewBuffer(bytes.Clone(head))
			_, _ = io.CopyN(frame, server, int64(binary.BigEndian.Uint32(head[3:]))+1)
			_, err = client.Write(version.ReplaceAll(frame.Bytes(), []byte("${1}4.3.")))
			if bytes.Contains(frame.Bytes(), []byte(consumeOK)) {
				// The frame begins with its type and its channel.
				cancel := string(head[:3]) + basicCancel
				cancels <- func() { _, _ = io.WriteString(client, cancel) }
			}
		}
	}
	relaying.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			relaying.Go(func() { relay(client) })
		}
	})
	return "amqp://guest:guest@" + listener.Addr().String(), func() { backendtest.Receive(r, cancels)() }
}
