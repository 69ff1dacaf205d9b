package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"pier/internal/bounded"
)

const (
	maxLeaves    = 512
	maxAuthority = 1 << 20
)

// valid gives a certificate dates that depend on no clock. The host's may be wrong when it signs, and that of an engine's VM
// lags after a laptop has slept. Only the sandbox trusts these certificates.
func valid(template x509.Certificate) *x509.Certificate {
	template.NotBefore, template.NotAfter = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	return &template
}

// An authority signs the certificates that the sandbox sees where the proxy opens TLS.
type authority struct {
	certificate []byte // DER
	pair        func() (tls.Certificate, error)

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// loadAuthority reads the certificate and key in file, and makes them if there are none.
func loadAuthority(file string) (*authority, error) {
	text, err := bounded.ReadFile(file, maxAuthority)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = createAuthority(file)
	}
	if err != nil {
		return nil, fmt.Errorf("the sandbox's certificate authority: %w", err)
	}
	damaged := fmt.Errorf("%s is damaged: delete it, and pier makes a new certificate authority", file)
	block, _ := pem.Decode(text)
	if block == nil || block.Type != "CERTIFICATE" {
		return nil, damaged
	}
	return &authority{
		certificate: block.Bytes,
		leaves:      map[string]*tls.Certificate{},
		// Most runs never sign, so the key is parsed on first use.
		pair: sync.OnceValues(func() (tls.Certificate, error) {
			pair, err := tls.X509KeyPair(text, text)
			if err != nil {
				return pair, damaged
			}
			return pair, nil
		}),
	}, nil
}

func createAuthority(file string) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := valid(x509.Certificate{
		// Clients look a root up by its name, so two homes must not share one.
		Subject: pkix.Name{CommonName: "pier sandbox CA " + rand.Text()[:8]},
		IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	})
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)

	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return nil, err
	}
	draft, err := os.CreateTemp(filepath.Dir(file), ".new-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(text)
	if err := errors.Join(err, draft.Close()); err != nil {
		return nil, err
	}
	// A link, unlike a rename, fails if another run got there first, and then both use that run's.
	if err = os.Link(draft.Name(), file); errors.Is(err, fs.ErrExist) {
		return bounded.ReadFile(file, maxAuthority)
	}
	return text, err
}

// leaf returns a certificate for host.
func (a *authority) leaf(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf := a.leaves[host]; leaf != nil {
		return leaf, nil
	}
	pair, err := a.pair()
	if err != nil {
		return nil, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := valid(x509.Certificate{
		Subject:  pkix.Name{Organization: []string{"pier sandbox"}},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, pair.Leaf, key.Public(), pair.PrivateKey)
	if err != nil {
		return nil, err
	}
	if len(a.leaves) >= maxLeaves {
		clear(a.leaves)
	}
	a.leaves[host] = &tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key, Leaf: template}
	return a.leaves[host], nil
}
