// Package seal holds the cluster key and all that is derived from it.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"

	"example.com/hubless/internal/wire"
)

// Overhead is what sealing adds to a payload: the header and the tag.
const Overhead = wire.HeaderSize + 16

// A Cipher seals and opens the datagrams of one epoch, kind and stream.
//
// Invariant: the nonce is the end of the header, which holds the sequence
// number, so a sender must never seal two payloads under one number. A repair
// resends the sealed bytes.
type Cipher struct {
	header wire.Header
	aead   cipher.AEAD
}

const nonceAt = wire.HeaderSize - 12

// Cipher derives the cipher for datagrams with h's epoch, kind and stream.
func (k Key) Cipher(h wire.Header) *Cipher {
	h.Seq = 0
	var info [wire.HeaderSize]byte
	h.Put(info[:])
	block := must(aes.NewCipher(k.derive("datagram" + string(info[:]))))
	return &Cipher{header: h, aead: must(cipher.NewGCM(block))}
}

// Seal encrypts in place the payload that follows wire.HeaderSize spare bytes,
// and returns the finished datagram.
func (c *Cipher) Seal(seq wire.Seq, datagram []byte) []byte {
	h := c.header
	h.Seq = seq
	h.Put(datagram)
	header := datagram[:wire.HeaderSize]
	return c.aead.Seal(header, header[nonceAt:], datagram[wire.HeaderSize:], header)
}

// Open decrypts in place a datagram whose header has been decoded, and returns
// its payload, or false if it was not sealed by this cipher.
func (c *Cipher) Open(datagram []byte) ([]byte, bool) {
	header, sealed := datagram[:wire.HeaderSize], datagram[wire.HeaderSize:]
	payload, err := c.aead.Open(sealed[:0], header[nonceAt:], sealed, header)
	return payload, err == nil
}

func (k Key) derive(purpose string) []byte {
	return must(hkdf.Expand(sha256.New, k[:], "hubless "+purpose, 32))
}

// must is for constructors that fail only on a wrong key size, fixed here.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
