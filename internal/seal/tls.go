package seal

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"math/big"

	"example.com/hubless/api"
)

// TLS returns the configuration for both ends of a link. Every peer derives the
// same key pair from the cluster key, and accepts only that public key, so the
// handshake is a fresh proof of holding the cluster key that needs no clock.
func (k Key) TLS() (*tls.Config, error) {
	private := ed25519.NewKeyFromSeed(k.derive("link"))
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // there is no chain: VerifyConnection pins the key
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return api.ErrWrongKey
			}
			return nil
		},
	}, nil
}
