package amqp

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

const (
	// usualFrame is RabbitMQ's default frame_max, and the most that amqp091 reads by default.
	usualFrame = 128 << 10
	// leastFrame is the smallest frame_max that RabbitMQ 4 lets a client ask for.
	leastFrame = 8 << 10
	// leastHeartbeat leaves time between our giving up on a connection and the broker's.
	leastHeartbeat = 2

	// The frames connection.tune and connection.tune-ok differ only in their start.
	tuneStart   = "\x01\x00\x00\x00\x00\x00\x0c\x00\x0a\x00\x1e"
	tuneOKStart = "\x01\x00\x00\x00\x00\x00\x0c\x00\x0a\x00\x1f"
	tuneSize    = 20
	frameHead   = 7
)

// tuning is a connection's largest frame in bytes, and its heartbeat in seconds. Zero is no wish.
type tuning struct {
	frame     uint32
	heartbeat uint16
}

func readTuning(frame []byte) tuning {
	return tuning{binary.BigEndian.Uint32(frame[13:]), binary.BigEndian.Uint16(frame[17:])}
}

func (t tuning) write(frame []byte) {
	binary.BigEndian.PutUint32(frame[13:], t.frame)
	binary.BigEndian.PutUint16(frame[17:], t.heartbeat)
}

// silence is how long the broker may send nothing. It sends something in each heartbeat,
// and gives our deliveries to others once it has heard nothing for two.
func (t tuning) silence() time.Duration { return time.Duration(t.heartbeat) * time.Second * 3 / 2 }

// tuner agrees on a tuning with the broker, and tells amqp091 another, for two reasons.
//
// The broker sends a message's headers in one frame, however small a limit was agreed, and
// amqp091 would drop the connection at each delivery of such a message. So it is told of no limit.
//
// And amqp091 may write nothing for nearly a whole heartbeat, so that the broker could give
// up on a silent connection before we do. So it is told to beat four times as often.
type tuner struct {
	net.Conn
	wish tuning
	// agreed is set once the broker's offer is read, which is before amqp091 answers it.
	agreed   tuning
	unread   []byte
	answered bool
}

func (t *tuner) Read(p []byte) (int, error) {
	if t.agreed.frame == 0 && len(t.unread) == 0 {
		if err := t.readGreeting(); err != nil {
			return 0, err
		}
	}
	if len(t.unread) > 0 {
		n := copy(p, t.unread)
		t.unread = t.unread[n:]
		return n, nil
	}
	if err := t.Conn.SetReadDeadline(time.Now().Add(t.agreed.silence())); err != nil {
		return 0, err
	}
	n, err := t.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the broker has been silent for %v", t.agreed.silence())
	}
	return n, err
}

// readGreeting reads one of the frames up to the broker's offer.
func (t *tuner) readGreeting() error {
	frame := make([]byte, frameHead)
	if _, err := io.ReadFull(t.Conn, frame); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(frame[3:])
	if size > usualFrame {
		return errors.New("the server does not speak AMQP 0-9-1")
	}
	frame = append(frame, make([]byte, size+1)...)
	if _, err := io.ReadFull(t.Conn, frame[frameHead:]); err != nil {
		return err
	}
	if bytes.HasPrefix(frame, []byte(tuneStart)) {
		offer := readTuning(frame)
		t.agreed.frame = min(t.wish.frame, cmp.Or(offer.frame, t.wish.frame))
		t.agreed.heartbeat = max(leastHeartbeat, min(t.wish.heartbeat, cmp.Or(offer.heartbeat, t.wish.heartbeat)))
		tuning{heartbeat: max(1, t.agreed.heartbeat/4)}.write(frame)
	}
	t.unread = frame
	return nil
}

// Write relies on amqp091 to flush each frame of the handshake by itself.
func (t *tuner) Write(p []byte) (int, error) {
	if !t.answered && len(p) == tuneSize && bytes.HasPrefix(p, []byte(tuneOKStart)) {
		t.answered, p = true, bytes.Clone(p)
		t.agreed.write(p)
	}
	return t.Conn.Write(p)
}

// SetDeadline and SetReadDeadline ignore amqp091, whose deadlines follow from what it was told.
func (*tuner) SetDeadline(time.Time) error     { return nil }
func (*tuner) SetReadDeadline(time.Time) error { return nil }
