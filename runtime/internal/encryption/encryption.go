// Package encryption keeps arguments and results unreadable in backends and stores, with the user's cipher.
//
// A message is encrypted when it is made, and stays encrypted. Code that needs the arguments decrypts a copy. An
// encrypted payload is a JSON string with the ciphertext in base 64, and so can stand wherever JSON can. A callback's
// payload stays an outcome, whose arguments and reply are encrypted separately.
package encryption

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/guard"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Cipher is as async.Cipher describes it.
type Cipher interface {
	Encrypt(plaintext, associatedData []byte) ([]byte, error)
	Decrypt(ciphertext, associatedData []byte) ([]byte, error)
}

// The associated data keep the key of the digests from being taken for a command's.
const (
	ofCommands  = "asyncgen command"
	ofDigestKey = "asyncgen digest key"
)

// Error is a failure to encrypt or to decrypt, which another try or another process may not have.
type Error struct{ Err error }

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

var errNoCipher = errors.New("it is encrypted, and this process has no Config.Cipher")

// Box encrypts and decrypts for one bus. With no Cipher, it leaves plain what is plain.
type Box struct {
	Cipher Cipher
	// Store is nil without one.
	Store   driver.Store
	Timeout time.Duration

	// digestKeys has the []byte of each service whose key has been read.
	digestKeys  sync.Map
	lastTrouble atomic.Pointer[trouble]
}

func (b *Box) encrypt(plain []byte, associated string) (secret []byte, err error) {
	if err := guard.Call(func() (err error) {
		secret, err = b.Cipher.Encrypt(plain, []byte(associated))
		return err
	}); err != nil {
		return nil, &Error{fmt.Errorf("encrypt: %w", err)}
	}
	return secret, nil
}

func (b *Box) decrypt(secret []byte, associated string) (plain []byte, err error) {
	if b.Cipher == nil {
		return nil, &Error{errNoCipher}
	}
	if err := guard.Call(func() (err error) {
		plain, err = b.Cipher.Decrypt(secret, []byte(associated))
		return err
	}); err != nil {
		return nil, &Error{fmt.Errorf("decrypt: %w", err)}
	}
	return plain, nil
}

func (b *Box) decryptText(text []byte) ([]byte, error) {
	secret, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return nil, &Error{fmt.Errorf("decrypt: %w", err)}
	}
	return b.decrypt(secret, ofCommands)
}

// Encrypt replaces the payload of a new message, if there is a cipher.
func (b *Box) Encrypt(msg *message.Message) error {
	if b.Cipher == nil {
		return nil
	}
	secret, err := b.encrypt(msg.Payload, ofCommands)
	if err != nil {
		return err
	}
	payload := make([]byte, 0, base64.StdEncoding.EncodedLen(len(secret))+len(`""`))
	payload = base64.StdEncoding.AppendEncode(append(payload, '"'), secret)
	payload = append(payload, '"')
	msg.Payload = payload
	wire.SetCount(msg.Metadata, wire.FormatVersion, wire.Encrypted)
	return nil
}

// Payload returns a message's payload as it was before any encryption.
func (b *Box) Payload(msg *message.Message) ([]byte, error) {
	switch {
	case !wire.IsEncrypted(msg.Metadata):
		return msg.Payload, nil
	case !wire.IsCallback(msg.Metadata[wire.Command]):
		return b.decryptText(bytes.Trim(msg.Payload, padding))
	}
	var o wire.Outcome
	if err := json.Unmarshal(msg.Payload, &o); err != nil {
		return nil, &Error{fmt.Errorf("decrypt: %w", err)}
	}
	if err := b.DecryptOutcome(&o); err != nil {
		return nil, err
	}
	return wire.Marshal(&o), nil
}

// Shown returns a message's payload for a listing, or else reports that it stays encrypted.
func (b *Box) Shown(msg *message.Message) (payload []byte, isEncrypted bool) {
	payload, err := b.Payload(msg)
	return payload, err != nil
}

// DecryptOutcome decrypts the arguments and the reply, or with an error changes nothing.
func (b *Box) DecryptOutcome(o *wire.Outcome) error {
	reply, err := b.DecryptReply(o.Reply)
	arguments := o.Arguments
	// Plain arguments are an object.
	if err == nil && bytes.HasPrefix(arguments, []byte(`"`)) {
		arguments, err = b.decryptText(bytes.Trim(arguments, padding))
	}
	if err != nil {
		return err
	}
	o.Reply = reply
	o.Arguments = codec.Embeddable(arguments)
	return nil
}

// padding is what may stand around a ciphertext in a payload.
const padding = "\" \t\r\n"

// EncryptReply moves a result, and the fields of listed errors, into the reply's Encrypted. There must be a cipher.
func (b *Box) EncryptReply(r wire.Reply) (wire.Reply, error) {
	hidden := wire.Reply{Result: r.Result}
	if r.Error != nil && len(r.Error.Known) > 0 {
		hidden.Error = &wire.Failure{Known: r.Error.Known}
	}
	if hidden.Result == nil && hidden.Error == nil {
		return r, nil
	}
	secret, err := b.encrypt(wire.Marshal(&hidden), ofCommands)
	if err != nil {
		return r, err
	}
	r.Encrypted = base64.StdEncoding.EncodeToString(secret)
	r.Result = nil
	if r.Error != nil {
		r.Error = new(*r.Error)
		r.Error.Known = nil
	}
	return r, nil
}

// DecryptReply is the inverse of EncryptReply.
func (b *Box) DecryptReply(r wire.Reply) (wire.Reply, error) {
	if r.Encrypted == "" {
		return r, nil
	}
	plain, err := b.decryptText([]byte(r.Encrypted))
	var hidden wire.Reply
	if err == nil {
		err = json.Unmarshal(plain, &hidden)
	}
	if err != nil {
		return r, err
	}
	r.Encrypted = ""
	r.Result = hidden.Result
	if r.Error != nil && hidden.Error != nil {
		r.Error = new(*r.Error)
		r.Error.Known = hidden.Error.Known
	}
	return r, nil
}
