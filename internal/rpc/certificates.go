package rpc

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

const maxCredentialBytes = 4 << 20

// Certificates are a node's certificate, key and authorities, as their files have them. Each
// handshake looks for a change. Files that do not load, such as a half-written pair, change nothing.
type Certificates struct {
	certFile, keyFile, caFile string
	log                       *slog.Logger

	host     atomic.Pointer[string] // that it was last checked for
	good     atomic.Pointer[material]
	checking sync.Mutex // never waited for
	seen     [3]fs.FileInfo
}

type material struct {
	pair  tls.Certificate
	roots *x509.CertPool // nil for the system's
}

// LoadCertificates reads PEM files. With no caFile, the system's authorities are trusted.
func LoadCertificates(certFile, keyFile, caFile string, log *slog.Logger) (*Certificates, error) {
	c := &Certificates{certFile: certFile, keyFile: keyFile, caFile: caFile, log: cmp.Or(log, slog.New(slog.DiscardHandler))}
	c.changed()
	return c, c.load()
}

func (c *Certificates) load() error {
	cert, certErr := readCredential("--tls-cert", c.certFile)
	key, keyErr := readCredential("--tls-key", c.keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err == nil && cutShort(cert) {
		err = errors.New("the last certificate is cut short")
	}
	if err != nil {
		return region.Errorf(region.ErrInvalid, "--tls-cert %s and --tls-key %s are not a pair: %v", region.Escape(c.certFile), region.Escape(c.keyFile), err)
	}
	if err := c.fitToReplace(pair.Leaf); err != nil {
		return region.Errorf(region.ErrInvalid, "--tls-cert %s is no good: %v", region.Escape(c.certFile), err)
	}
	m := &material{pair: pair}
	if c.caFile != "" {
		if m.roots, err = LoadAuthorities(c.caFile); err != nil {
			return err
		}
	}
	c.good.Store(m)
	return nil
}

// fitToReplace does not look at who signed it, since the authorities may be next to change.
func (c *Certificates) fitToReplace(leaf *x509.Certificate) error {
	if c.good.Load() != nil && time.Now().After(leaf.NotAfter) {
		return fmt.Errorf("it expired at %s", leaf.NotAfter.UTC().Format(time.RFC3339))
	}
	if host := c.host.Load(); host != nil {
		return leaf.VerifyHostname(*host)
	}
	return nil
}

// Expiry returns when the certificate that is in use expires.
func (c *Certificates) Expiry() time.Time { return c.current().pair.Leaf.NotAfter }

// changed reports whether any file differs from when it was last called.
func (c *Certificates) changed() (changed bool) {
	for i, name := range []string{c.certFile, c.keyFile, c.caFile} {
		now, _ := os.Stat(name) // Loading says what is wrong.
		was := c.seen[i]
		if was == nil || now == nil {
			changed = changed || was != nil || now != nil
		} else {
			changed = changed || !os.SameFile(was, now) || was.Size() != now.Size() || !was.ModTime().Equal(now.ModTime()) || was.Mode() != now.Mode()
		}
		c.seen[i] = now
	}
	return changed
}

func (c *Certificates) current() *material {
	if !c.checking.TryLock() {
		return c.good.Load()
	}
	defer c.checking.Unlock()
	if c.changed() {
		if err := c.load(); err != nil {
			c.log.Warn("keeping the certificates that are in use", "error", err)
		} else {
			c.log.Info("reloaded the certificates", "expires", c.good.Load().pair.Leaf.NotAfter)
		}
	}
	return c.good.Load()
}

// Server returns the settings for a port.
func (c *Certificates) Server() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &c.current().pair, nil },
	}
}

// Client returns the settings for calling others, with the authorities as they are now. It shows
// the node's certificate to a server that asks for one, as ZooKeeper does.
func (c *Certificates) Client() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12, RootCAs: c.current().roots,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.current().pair, nil },
	}
}

// Check says why a node with the same authorities would not accept the certificate from host.
// From then on, only another certificate for that host replaces it.
func (c *Certificates) Check(host string) error {
	m := c.current()
	c.host.Store(&host)
	options := x509.VerifyOptions{DNSName: host, Roots: m.roots, Intermediates: x509.NewCertPool()}
	for _, der := range m.pair.Certificate[1:] {
		if cert, err := x509.ParseCertificate(der); err == nil {
			options.Intermediates.AddCert(cert)
		}
	}
	if _, err := m.pair.Leaf.Verify(options); err != nil {
		return region.Errorf(region.ErrInvalid, "--tls-cert %s is no good for the advertised host %s, by the authorities of %s: %v",
			region.Escape(c.certFile), host, region.Escape(cmp.Or(c.caFile, "this system")), err)
	}
	return nil
}

// LoadAuthorities reads a PEM file of the certificates to trust.
func LoadAuthorities(file string) (*x509.CertPool, error) {
	data, err := readCredential("--tls-ca", file)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(data) || cutShort(data) {
		return nil, region.Errorf(region.ErrInvalid, "--tls-ca %s is not a file of whole PEM certificates", region.Escape(file))
	}
	return roots, nil
}

// cutShort reports whether PEM text ends within a block, which parsers pass over in silence.
func cutShort(data []byte) bool {
	for {
		block, rest := pem.Decode(data)
		if block == nil {
			return bytes.Contains(rest, []byte("-----BEGIN"))
		}
		data = rest
	}
}

func readCredential(flag, name string) (data []byte, err error) {
	file, err := os.Open(name)
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(file, maxCredentialBytes+1))
		err = errors.Join(err, file.Close())
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, region.Errorf(region.ErrInvalid, "cannot read %s %s: %v", flag, region.Escape(name), e.Err)
	}
	if len(data) > maxCredentialBytes {
		return nil, region.Errorf(region.ErrInvalid, "%s %s is past the limit of %d MiB", flag, region.Escape(name), maxCredentialBytes>>20)
	}
	return data, err
}
