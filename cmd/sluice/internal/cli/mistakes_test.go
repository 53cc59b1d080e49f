package cli

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

// selfSigned returns a file with a certificate for 127.0.0.1 and its key.
func selfSigned(t *testing.T, name string) string {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	public, key, err := ed25519.GenerateKey(nil)
	check(err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	check(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(err)
	path := filepath.Join(t.TempDir(), name)
	check(os.WriteFile(path, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), 0o600))
	return path
}

func TestMistakesWithASecuredNodeAreExplainedOnce(t *testing.T) {
	t.Parallel()
	own, other := selfSigned(t, "own"), selfSigned(t, "other")
	node := launch(t, nil, "standalone --auth --http-tls-addr 127.0.0.1:0 --listener outside=kafka+tls://127.0.0.1:0/127.0.0.2",
		append(anyPorts(), "SLUICE_DATA_DIR="+t.TempDir(), "SLUICE_JOURNAL_SEGMENT_BYTES=1MiB", "SLUICE_ADMIN_PASSWORD="+adminPassword,
			"SLUICE_TLS_CERT="+own, "SLUICE_TLS_KEY="+own, "SLUICE_TLS_CLIENT_CA="+own)...)
	open := node.printed("HTTP")
	_, secure, _ := strings.Cut(node.stdout.String(), "https://")
	secure = "https://" + strings.Fields(secure)[0]

	whoami := func(url, flags string) *run {
		return launch(t, nil, "users whoami --admin-url "+url+flags, "SLUICE_CA_FILE="+own)
	}
	showing := func(file string) string { return " --client-cert " + file + " --client-key " + file }
	whoami(secure, showing(own)).prints("Principal own")
	whoami(secure, showing(other)).fails("must be from the node's --tls-client-ca")
	whoami(open, showing(own)).fails("needs an https:// --admin-url")
	whoami(secure, " --ca-file "+other).fails("as --ca-file")
	whoami(strings.Replace(secure, "127.0.0.1", "localhost", 1), "").fails("a host that the certificate names")
	whoami(strings.Replace(open, "http", "https", 1), "").fails("has no TLS")

	root := func(line string) *run {
		return launch(t, strings.NewReader("a\n"), line, "SLUICE_ADMIN_URL="+open, "SLUICE_USER=admin", "SLUICE_PASSWORD="+adminPassword)
	}
	for name, warned := range map[string]bool{"ord*": true, "*": false} {
		r := root("acls add --principal app --operation read --topic " + name)
		if r.succeeds(); strings.Contains(r.stderr.String(), "--prefixed") != warned {
			t.Errorf("for %s, it said %q", name, &r.stderr)
		}
	}
	root("produce full").succeeds()
	root("quotas set --tenant public --storage 1").succeeds()
	for deadline := time.Now().Add(30 * time.Second); ; {
		r := root("produce full")
		if r.wait(); strings.Contains(r.stderr.String(), "see sluice quotas get") {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("past the quota, it said %q", &r.stderr)
		}
	}

	kafka, err := kgo.NewClient(kgo.SeedBrokers(node.printed("Kafka")), kgo.SASL(plain.Auth{User: "admin", Pass: "wrong"}.AsMechanism()))
	if err != nil {
		t.Fatal(err)
	}
	if kafka.Ping(t.Context()) == nil {
		t.Error("a wrong password was taken")
	}
	kafka.Close()
	pulsar, err := net.Dial("tcp", strings.TrimPrefix(node.printed("Pulsar"), "pulsar://"))
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(pulsar, "\x00\x00\x00\x04junk")
	_, _ = io.Copy(io.Discard, pulsar)
	pulsar.Close()

	node.stop()
	log := node.stderr.String()
	for text, want := range map[string]int{
		"--tls-cert does not name the host": 1,
		"the TLS handshake failed":          1, // of three
		"wrong user name or password":       1,
		"malformed frame":                   1,
		`quota="{\"storageBytes\":1}"`:      1,
	} {
		if got := strings.Count(log, text); got != want {
			t.Errorf("%q is %d times in the log:\n%s", text, got, log)
		}
	}
}
