package encryption

import (
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"
)

// keySize is that of AES-256.
const keySize = 32

// keyring is AES-256-GCM with random nonces. The first key encrypts, and each decrypts.
type keyring []cipher.AEAD

// NewCipher is as async.NewCipher describes it.
func NewCipher(keys [][]byte) (Cipher, error) {
	if len(keys) == 0 {
		return nil, errors.New("it needs at least one key")
	}
	var ring keyring
	for i, key := range keys {
		if len(key) != keySize {
			return nil, fmt.Errorf("key %d of %d has %d bytes, and needs %d; decode one that is hexadecimal or base 64",
				i+1, len(keys), len(key), keySize)
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		ring = append(ring, aead)
	}
	return ring, nil
}

func (ring keyring) Encrypt(plaintext, associatedData []byte) ([]byte, error) {
	return ring[0].Seal(nil, nil, plaintext, associatedData), nil
}

func (ring keyring) Decrypt(ciphertext, associatedData []byte) ([]byte, error) {
	for _, aead := range ring {
		if plaintext, err := aead.Open(nil, nil, ciphertext, associatedData); err == nil {
			return plaintext, nil
		}
	}
	return nil, errors.New("none of the cipher's keys fits")
}
