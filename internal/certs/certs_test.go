package certs

import (
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func must[T any](v T, err error) T {
	succeed(err)
	return v
}

func succeed(err error) {
	if err != nil {
		panic(err)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

// identity is a certificate with its key.
type identity struct {
	*x509.Certificate
	key ed25519.PrivateKey
}

func newKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return key
}

func newCA() identity {
	key, template := newKey(), authority("test")
	return identity{must(sign(template, key, template, key)), key}
}

func (i identity) issue(name string, usage ...x509.ExtKeyUsage) identity {
	key := newKey()
	return identity{must(sign(&x509.Certificate{DNSNames: []string{name}, ExtKeyUsage: usage}, key, i.Certificate, i.key)), key}
}

func (i identity) certPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.Raw})
}

func (i identity) keyPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(i.key))})
}

// dialling trusts ca for the name "server", and shows own whether or not it is asked for by name.
func dialling(ca identity, own ...identity) *tls.Config {
	cfg := &tls.Config{ServerName: "server", RootCAs: poolOf([]*x509.Certificate{ca.Certificate}), ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	for _, i := range own {
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &tls.Certificate{Certificate: [][]byte{i.Raw}, PrivateKey: i.key}, nil
		}
	}
	return cfg
}

func write(f File, data ...[]byte) { succeed(os.WriteFile(f.Path, bytes.Join(data, nil), 0o600)) }

func filesIn(dir string) Files {
	return Files{File{"cert", filepath.Join(dir, "cert")}, File{"key", filepath.Join(dir, "key")}, File{"ca", filepath.Join(dir, "ca")}}
}

func store(dir string, own, ca identity) Files {
	f := filesIn(dir)
	write(f.Cert, own.certPEM())
	write(f.Key, own.keyPEM())
	write(f.CA, ca.certPEM())
	return f
}

// shake connects the two in memory, and returns what each knows of the other.
func shake(client, server *tls.Config) (seen, served tls.ConnectionState, err error) {
	// A pipe has no buffer, so an alert could cross with a write. The copies stand in for one.
	near, left := net.Pipe()
	right, far := net.Pipe()
	var wg sync.WaitGroup
	defer wg.Wait()
	defer near.Close()
	for _, way := range [][2]net.Conn{{left, right}, {right, left}} {
		wg.Go(func() {
			_, _ = io.Copy(way[0], way[1])
			way[0].Close()
		})
	}
	c, s, refusal := tls.Client(near, client), tls.Server(far, server), make(chan error, 1)
	go func() {
		_, err := s.Write([]byte{1})
		refusal <- err
	}()
	_, err = c.Read(make([]byte, 1))
	near.Close()
	err = errors.Join(err, <-refusal)
	far.Close()
	return c.ConnectionState(), s.ConnectionState(), err
}

// awaitReload runs on synctest's clock.
func awaitReload() {
	time.Sleep(3 * pollInterval)
	synctest.Wait()
}

func metric(r *prometheus.Registry, name string) float64 {
	for _, family := range must(r.Gather()) {
		if family.GetName() == name {
			return family.Metric[0].GetGauge().GetValue()
		}
	}
	panic("no metric " + name)
}

func TestServerFollowsASwapOfLinksAndKeepsTheOldThroughBadFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca, current := newCA(), filepath.Join(t.TempDir(), "..data")
		publish := func(own identity) {
			dir := t.TempDir()
			store(dir, own, ca)
			succeed(errors.Join(os.Symlink(dir, current+"_tmp"), os.Rename(current+"_tmp", current)))
		}
		first, second, third := ca.issue("server"), ca.issue("server"), ca.issue("server")
		publish(first)
		var log bytes.Buffer
		files, metrics := filesIn(current), prometheus.NewRegistry()
		s := must(OpenServer(files, Reports{slog.New(slog.NewTextHandler(&log, nil)), metrics}))
		defer s.Close()
		cfg := s.Config()
		expect := func(when string, want identity, complaints int, failing float64) {
			t.Helper()
			awaitReload()
			seen, _, err := shake(dialling(ca), cfg)
			if err != nil || !seen.PeerCertificates[0].Equal(want.Certificate) {
				t.Errorf("%s: another certificate, or %v", when, err)
			}
			if strings.Count(log.String(), "level=WARN") != complaints || metric(metrics, "sluice_tls_reload_failing") != failing {
				t.Errorf("%s: want %d complaints, and the gauge at %v:\n%s", when, complaints, failing, &log)
			}
		}
		expect("at first", first, 0, 0)
		publish(second)
		expect("after a swap", second, 0, 0)
		write(files.Cert, third.certPEM())
		expect("with the old key", second, 1, 1)
		succeed(os.Remove(files.Key.Path))
		expect("with no key", second, 2, 1)
		write(files.Key, third.keyPEM())
		write(files.Cert, third.certPEM(), ca.certPEM()[:100])
		expect("with half a chain", second, 3, 1)
		write(files.Cert, third.certPEM(), ca.certPEM())
		expect("when it is whole", third, 3, 0)
		if got := metric(metrics, "sluice_tls_certificate_expiry_timestamp_seconds"); got != float64(third.NotAfter.Unix()) {
			t.Errorf("it expires at %v", got)
		}
	})
}

func TestClientOfARemovedAuthorityCannotResume(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		synctest.Test(t, func(t *testing.T) {
			ca, clients := newCA(), newCA()
			files := store(t.TempDir(), ca.issue("server"), clients)
			s := must(OpenServer(files, Reports{}))
			defer s.Close()
			cfg, alice := s.Config(), dialling(ca, clients.issue("alice"))
			alice.MaxVersion = version
			for range 2 {
				if _, served, err := shake(alice, cfg); err != nil || served.DidResume || len(served.VerifiedChains) == 0 {
					t.Fatalf("resumed %t, with %d chains: %v", served.DidResume, len(served.VerifiedChains), err)
				}
			}
			write(files.CA, newCA().certPEM())
			awaitReload()
			_, _, err := shake(alice, cfg)
			expectError(t, err, "unknown authority")
			if _, served, err := shake(dialling(ca), cfg); err != nil || len(served.VerifiedChains) > 0 {
				t.Errorf("a client with no certificate: %v", err)
			}
		})
	}
}

func TestOldVersionsOfTLSAreRefused(t *testing.T) {
	ca := newCA()
	s := must(OpenServer(store(t.TempDir(), ca.issue("server"), ca), Reports{}))
	defer s.Close()
	old := dialling(ca)
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	_, _, err := shake(old, s.Config())
	expectError(t, err, "unsupported versions")
}

func TestBadFileIsNamedAndNotQuoted(t *testing.T) {
	ca := newCA()
	own := ca.issue("server")
	for want, spoil := range map[string]func(Files){
		"--cert: open ":           func(f Files) { succeed(os.Remove(f.Cert.Path)) },
		"cert has no certificate": func(f Files) { write(f.Cert, own.keyPEM()) },
		"key is not the key of":   func(f Files) { write(f.Key, ca.keyPEM()) },
		"key is encrypted": func(f Files) {
			write(f.Key, bytes.ReplaceAll(own.keyPEM(), []byte("PRIVATE"), []byte("ENCRYPTED PRIVATE")))
		},
		"ca has a PEM block that":   func(f Files) { write(f.CA, ca.certPEM()[:80], []byte("\n"), ca.certPEM()) },
		"ca is larger than":         func(f Files) { write(f.CA, make([]byte, maxFileBytes+1)) },
		"ca has a certificate that": func(f Files) { write(f.CA, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("x")})) },
	} {
		files := store(t.TempDir(), own, ca)
		spoil(files)
		_, err := OpenServer(files, Reports{})
		if expectError(t, err, want); err != nil && strings.Contains(err.Error(), strings.Fields(string(own.keyPEM()))[3]) {
			t.Errorf("the key is in %v", err)
		}
	}
}

func FuzzParseCertificates(f *testing.F) {
	f.Add(newCA().certPEM())
	f.Add([]byte("-----BEGIN CERTIFICATE-----\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if list, err := parseCertificates(File{}, data); (err == nil) != (len(list) > 0) {
			t.Errorf("%d certificates and %v", len(list), err)
		}
	})
}
