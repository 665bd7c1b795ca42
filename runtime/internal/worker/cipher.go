package worker

import (
	"context"
	"errors"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has where a worker decrypts a command's arguments, and encrypts its outcome.

// readArguments decrypts a delivery's arguments, and gives it any indexes of this worker's mark that it lacks.
func (c *Consumer) readArguments(d *delivery) {
	unindexed := d.unindexed
	d.encrypted = false
	d.unindexed = false
	var err error
	if d.arguments, err = c.runner.Box.Arguments(d.msg, false); err != nil {
		d.result = undecodable(err)
		return
	}
	delete(d.msg.Metadata, wire.UndecryptedSince)
	if unindexed {
		d.route.Indexes.Write(d.msg.Metadata, d.route.IndexValues(d.arguments))
		d.amended = true
	}
}

// undecodable is the result of a delivery whose arguments could not be read before its try.
func undecodable(err error) result {
	if bad, ok := errors.AsType[*codec.PayloadError](err); ok {
		return undecoded(bad)
	}
	if _, ok := errors.AsType[*encryption.Error](err); !ok {
		return notRun(malformed, err)
	}
	return notRun(undecrypted, err)
}

// encryptReply returns a reply as it may be stored. Whoever has sent a plain command, and
// waits for it or has its ticket, may have no cipher.
func (r *Runner) encryptReply(j *job, reply wire.Reply) (wire.Reply, error) {
	if r.Box.Cipher == nil || j.head.Version != wire.Encrypted && (j.waits() || j.tracked) {
		return reply, nil
	}
	return r.Box.EncryptReply(reply)
}

// encryptResult waits out a cipher that fails, since the method has run.
// If the drain or a lost lease ends that, the command is given back.
func (c *Consumer) encryptResult(d *delivery) {
	if c.runner.Box.Cipher == nil {
		return
	}
	if err := c.keepTrying(
		d,
		"async: command's result cannot be encrypted yet; trying again",
		func(context.Context) error {
			reply, err := c.runner.encryptReply(&d.job, d.result.reply)
			d.result.reply = reply
			if err != nil && d.leased.Err() != nil {
				return driver.ErrLeaseLost
			}
			return err
		},
	); err != nil {
		d.result = notRun(storeDown, err)
	}
}

// encryptHere is encryptReply for a call in its caller's goroutine, which waits for the cipher only as long as a send.
func (r *Runner) encryptHere(j *job, reply wire.Reply) wire.Reply {
	if !j.outcomeWanted() && !j.isRemembered() {
		return wire.Reply{}
	}
	ctx, cancel := r.detached()
	defer cancel()
	encrypted, err := r.encryptReply(j, reply)
	for misses := 0; err != nil && driver.Pause(ctx, misses); misses++ {
		encrypted, err = r.encryptReply(j, reply)
	}
	switch {
	case err == nil:
		return encrypted
	case reply.Error != nil:
		return wire.Reply{Error: &wire.Failure{Text: reply.Error.Text}}
	}
	return wire.Unreturnable(j.head.Command, guard.Text(err))
}

// Undecrypted returns why a command could not be decrypted in the last minute, or nothing.
func (c *Consumer) Undecrypted() string { return c.runner.Box.Trouble() }
