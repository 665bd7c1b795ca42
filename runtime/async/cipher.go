package async

import (
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
)

// Cipher encrypts arguments, results and the fields of listed errors, as [Config.Cipher]. Names, keys, indexes, context
// values and the texts of errors stay readable. Tink's AEAD is a Cipher, and with it any KMS.
//
// It must be safe for concurrent use, and Decrypt must fail for a ciphertext that it cannot authenticate.
// A send fails if Encrypt does. A command that a worker cannot decrypt waits until one can.
type Cipher interface {
	Encrypt(plaintext, associatedData []byte) ([]byte, error)
	Decrypt(ciphertext, associatedData []byte) ([]byte, error)
}

// NewCipher returns AES-256-GCM with random nonces. Each key has 32 random bytes. The first key encrypts, and each
// decrypts, so that keys can be rotated. Rotate before one key has encrypted four billion arguments and results.
func NewCipher(keys ...[]byte) (Cipher, error) {
	cipher, err := encryption.NewCipher(keys)
	if err != nil {
		return nil, fmt.Errorf("async: new cipher: %w", err)
	}
	return cipher, nil
}
