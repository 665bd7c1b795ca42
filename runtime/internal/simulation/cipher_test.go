package simulation

import (
	"bytes"
	"encoding/base64"
	"errors"
	"regexp"
	"sync/atomic"
	"time"
)

// This file has the cipher, and rule 24.

// seal starts each ciphertext. Its length is a multiple of three, so that it always looks the same in base 64.
const seal = "sealed"

// cipher only marks a text. The base 64 around it hides the text from a search, and the model can still read it.
type cipher struct {
	// downUntil is in nanoseconds since 1970. The buses call the cipher both with and without the world's lock.
	downUntil atomic.Int64
}

var errCipherDown = errors.New("the cipher is down")

func (c *cipher) isDown() bool { return time.Now().UnixNano() < c.downUntil.Load() }

func (c *cipher) Encrypt(plaintext, _ []byte) ([]byte, error) {
	if c.isDown() {
		return nil, errCipherDown
	}
	return append([]byte(seal), plaintext...), nil
}

func (c *cipher) Decrypt(ciphertext, _ []byte) ([]byte, error) {
	plaintext, isSealed := bytes.CutPrefix(ciphertext, []byte(seal))
	if c.isDown() || !isSealed {
		return nil, errCipherDown
	}
	return plaintext, nil
}

func (w *world) breakCipher() {
	until := time.Now().Add(time.Duration(w.random.Int64N(int64(time.Second << w.random.IntN(8)))))
	w.cipher.downUntil.Store(until.UnixNano())
	w.log("the cipher is down until %v", until.Sub(w.began))
	w.model.dumpIsDue = true
}

var ciphertexts = regexp.MustCompile(base64.StdEncoding.EncodeToString([]byte(seal)) + `[A-Za-z0-9+/]*=*`)

// revealed returns data with each ciphertext in it decrypted.
func revealed(data []byte) []byte {
	return ciphertexts.ReplaceAllFunc(data, func(text []byte) []byte {
		plain, _ := base64.StdEncoding.AppendDecode(nil, text)
		return plain
	})
}

// checkEncrypted is the first half of rule 24. Indexes and the texts of errors stay readable.
func (w *world) checkEncrypted(stored []byte) {
	for _, plain := range []string{`"n":`, `\"n\":`, "secret_of_", "result_of_"} {
		if at := bytes.Index(stored, []byte(plain)); at >= 0 && w.encrypts {
			w.model.violate("a plain argument or result is stored: %.100s", stored[at:])
		}
	}
}
