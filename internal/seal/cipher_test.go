package seal

import (
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"testing"

	"example.com/hubless/internal/wire"
)

func testHeader() wire.Header {
	return wire.Header{Kind: wire.KindReport, Stream: 7, Epoch: wire.Epoch{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, Seq: 258}
}

func sealHello(key Key, h wire.Header) []byte {
	return key.Cipher(h).Seal(h.Seq, append(make([]byte, wire.HeaderSize), "hello"...))
}

// The expected bytes are the example in docs/wire-format.md.
func TestGoldenDatagram(t *testing.T) {
	const want = "480102070102030405060708090a0b0c0201000000000000" + "77e319294e2357a53ab07ad33a1f250ea7956cff8c"
	datagram := sealHello(testKey(), testHeader())
	if got := hex.EncodeToString(datagram); got != want || len(datagram) != Overhead+len("hello") {
		t.Errorf("got %s, want %s", got, want)
	}
	if payload, ok := testKey().Cipher(testHeader()).Open(datagram); !ok || string(payload) != "hello" {
		t.Errorf("opened as %q, %v", payload, ok)
	}
}

func TestGoldenLinkKey(t *testing.T) {
	const want = "8e5c64cbf128f80a55f2018777b0bbd8597ae9a4bf742f14a61f75fb513d333d"
	config, err := testKey().TLS()
	if err != nil {
		t.Fatal(err)
	}
	public := config.Certificates[0].PrivateKey.(ed25519.PrivateKey).Public().(ed25519.PublicKey)
	if got := hex.EncodeToString(public); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// The tags would differ anyway, with the header. What must not repeat is the key stream.
func TestNoTwoDatagramsShareAKeyStream(t *testing.T) {
	ciphertext := func(key Key, h wire.Header) []byte { return sealHello(key, h)[wire.HeaderSize:][:len("hello")] }
	base := ciphertext(testKey(), testHeader())
	for name, change := range map[string]func(*Key, *wire.Header){
		"key":            func(k *Key, _ *wire.Header) { k[31]++ },
		"start of epoch": func(_ *Key, h *wire.Header) { h.Epoch[0]++ },
		"end of epoch":   func(_ *Key, h *wire.Header) { h.Epoch[11]++ },
		"kind":           func(_ *Key, h *wire.Header) { h.Kind++ },
		"stream":         func(_ *Key, h *wire.Header) { h.Stream++ },
		"low sequence":   func(_ *Key, h *wire.Header) { h.Seq++ },
		"high sequence":  func(_ *Key, h *wire.Header) { h.Seq += 1 << 63 },
	} {
		key, h := testKey(), testHeader()
		if change(&key, &h); bytes.Equal(ciphertext(key, h), base) {
			t.Errorf("another %s gives the same ciphertext", name)
		}
		if _, ok := testKey().Cipher(testHeader()).Open(sealHello(key, h)); ok != (h.Seq != testHeader().Seq) {
			t.Errorf("another %s: opened is %v", name, ok)
		}
	}
}

func TestAnyDamageIsNoticed(t *testing.T) {
	c, datagram := testKey().Cipher(testHeader()), sealHello(testKey(), testHeader())
	for bit := range 8 * len(datagram) {
		damaged := bytes.Clone(datagram)
		damaged[bit/8] ^= 1 << (bit % 8)
		if _, ok := c.Open(damaged); ok {
			t.Errorf("opened with bit %d flipped", bit)
		}
	}
	for size := wire.HeaderSize; size < len(datagram); size++ {
		if _, ok := c.Open(bytes.Clone(datagram[:size])); ok {
			t.Errorf("opened when cut to %d bytes", size)
		}
	}
}

func TestSealingAllocatesNothing(t *testing.T) {
	c, buffer := testKey().Cipher(testHeader()), make([]byte, 1472)
	var seq wire.Seq
	allocations := testing.AllocsPerRun(100, func() {
		seq++
		if _, ok := c.Open(c.Seal(seq, buffer[:1400])); !ok {
			t.Fatal("not opened")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
