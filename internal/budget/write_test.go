package budget

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func securePipe(t *testing.T) (server, client net.Conn) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{"test"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	cert, _ := x509.ParseCertificate(der)
	roots := x509.NewCertPool()
	roots.AddCert(cert)
	a, b := net.Pipe()
	t.Cleanup(func() { _, _ = a.Close(), b.Close() })
	s := tls.Server(a, &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, SessionTicketsDisabled: true})
	c := tls.Client(b, &tls.Config{RootCAs: roots, ServerName: "test"})
	done := make(chan error)
	go func() { done <- s.Handshake() }()
	if err := errors.Join(c.Handshake(), <-done); err != nil {
		t.Fatal(err)
	}
	return s, c
}

func TestATLSClientMayPauseUnlessItIsInTheWay(t *testing.T) {
	const patience, timeout = 3 * time.Second, time.Minute
	for name, c := range map[string]struct {
		pause    time.Duration
		inTheWay bool
		cutAt    time.Duration
	}{
		"pauses":     {pause: timeout - time.Second},
		"in the way": {pause: time.Hour, inTheWay: true, cutAt: patience},
		"gone":       {pause: time.Hour, cutAt: timeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			server, client := securePipe(t)
			want := make([]byte, 100_000)
			_, _ = rand.Read(want)
			parts := net.Buffers{want[:4], nil, want[4:50_000], want[50_000:50_001], want[50_001:], nil}
			got := make(chan []byte, 1)
			reading := time.AfterFunc(c.pause, func() {
				read, _ := io.ReadAll(io.LimitReader(client, int64(len(want))))
				got <- read
			})
			defer reading.Stop()
			began := time.Now()
			sent, err := Write(server, &parts, func() bool { return c.inTheWay }, patience, timeout)
			if c.cutAt > 0 && (!errors.Is(err, ErrStalled) || time.Since(began) != c.cutAt) {
				t.Errorf("%s: got %v after %v", name, err, time.Since(began))
			} else if c.cutAt == 0 && (err != nil || sent != int64(len(want)) || !bytes.Equal(<-got, want)) {
				t.Errorf("%s: sent %d bytes: %v", name, sent, err)
			}
		})
	}
}
