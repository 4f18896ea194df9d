package fleet

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"math/big"
	"time"
)

// tokenName is the name in every certificate that is made from a token.
const tokenName = "memroll-fleet"

// tokenTLS returns a configuration for both ends of a connection. Its
// certificate follows from the token alone, so processes that share the token
// trust each other with no file to hand round.
func tokenTLS(token string) (*tls.Config, error) {
	// Anyone who connects sees the public key, so each guess at the token is made slow.
	seed, err := pbkdf2.Key(sha256.New, token, []byte(tokenName+" certificate"), 200_000, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: tokenName}, DNSNames: []string{tokenName},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key) // Ed25519 takes no randomness
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(leaf)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}},
		RootCAs:      roots, ServerName: tokenName, MinVersion: tls.VersionTLS13,
	}, nil
}

// showedTokenCertificate reports whether err is the refusal of a certificate that was made from a token.
func showedTokenCertificate(err error) bool {
	refusal, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok && len(refusal.UnverifiedCertificates) > 0 && refusal.UnverifiedCertificates[0].Subject.CommonName == tokenName
}
