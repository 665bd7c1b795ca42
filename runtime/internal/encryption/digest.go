package encryption

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file makes the digests by which calls are compared. With a cipher, nobody can check one against a guess.

const (
	keyedPrefix = "hmac:"
	// maxWrapped lets the processes of a rolling deploy, which differ in their first key, each find
	// one that they can read.
	maxWrapped = 8
)

// IsKeyed reports a digest that was made with a cipher.
func IsKeyed(digest string) bool { return strings.HasPrefix(digest, keyedPrefix) }

// Digest identifies the arguments of one of a service's commands. With a cipher it needs a store.
func (b *Box) Digest(ctx context.Context, service string, arguments []byte) (string, error) {
	if b.Cipher == nil {
		return wire.Digest(arguments), nil
	}
	key, err := b.digestKey(ctx, service)
	if err != nil {
		return "", &Error{fmt.Errorf("the key for the digests of arguments: %w", err)}
	}
	mac := hmac.New(sha256.New, key)
	mac.Write(arguments)
	return keyedPrefix + hex.EncodeToString(mac.Sum(nil)), nil
}

// Refresh encrypts a service's key of digests anew, if there is one, so that it outlasts the cipher's older keys.
func (b *Box) Refresh(ctx context.Context, service string) error {
	if b.Cipher == nil || b.Store == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, b.Timeout)
	defer cancel()
	r, err := b.Store.Get(ctx, wire.DigestKeyKey(service))
	if err == nil && r.Version > 0 {
		_, err = b.digestKey(ctx, service)
	}
	return err
}

// digestKey reads a service's key, or makes it, and stores it as the cipher encrypts it now.
func (b *Box) digestKey(ctx context.Context, service string) ([]byte, error) {
	if key, known := b.digestKeys.Load(service); known {
		return key.([]byte), nil
	}
	ctx, cancel := driver.WithDefaultTimeout(ctx, b.Timeout)
	defer cancel()
	// A write outside the context's transaction would wait for that, where there is only one writer.
	joins := driver.TxFrom(ctx) != nil && b.Store.Driver().MaxTransactions == 1
	if !joins {
		ctx = driver.WithTx(ctx, nil)
	}
	for {
		r, err := b.Store.Get(driver.ToWrite(ctx), wire.DigestKeyKey(service))
		if err != nil {
			return nil, err
		}
		key, stored, err := b.unwrap(r)
		if err != nil || joins && r.Version > 0 {
			return key, err
		}
		err = b.wrap(ctx, r, key, stored)
		switch isNew := r.Version == 0; {
		case isNew && errors.Is(err, driver.ErrConflict):
			continue
		case isNew && (err != nil || joins):
			// A transaction may yet roll back, and take the key with it.
			return key, err
		}
		b.digestKeys.Store(service, key)
		return key, nil
	}
}

// unwrap returns the key in a record, or a new one if there is no record.
func (b *Box) unwrap(r driver.Record) (key []byte, stored wire.DigestKey, err error) {
	if r.Version == 0 {
		key = make([]byte, sha256.Size)
		_, err = rand.Read(key)
		return key, stored, err
	}
	err = cmp.Or(json.Unmarshal(r.Value, &stored), errors.New("it is empty"))
	for _, wrapped := range stored.Wrapped {
		if key, err = b.decrypt(wrapped, ofDigestKey); err == nil {
			return key, stored, nil
		}
	}
	return nil, stored, fmt.Errorf("%w; give the cipher the key that the service has used, "+
		"or if that is lost delete the record %s", err, r.Key)
}

func (b *Box) wrap(ctx context.Context, r driver.Record, key []byte, stored wire.DigestKey) error {
	wrapped, err := b.encrypt(key, ofDigestKey)
	if err != nil {
		return err
	}
	stored.Wrapped = slices.Insert(stored.Wrapped[:min(len(stored.Wrapped), maxWrapped-1)], 0, wrapped)
	next := driver.Record{Key: r.Key, Version: r.Version + 1, Value: wire.Marshal(&stored), Keep: driver.Forever}
	return b.Store.Commit(ctx, driver.Write{Set: []driver.Record{next}})
}
