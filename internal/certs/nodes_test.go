package certs

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	secretA = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	secretB = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
	secretC = "cccccccccccccccccccccccccccccccc"
)

func withSecrets(t *testing.T, cluster string, lines ...string) (*Nodes, File) {
	file := File{"secret", filepath.Join(t.TempDir(), "secret")}
	write(file, []byte(strings.Join(lines, "\n")))
	n := must(OpenSecret(file, cluster, Reports{}))
	t.Cleanup(func() { n.Close() })
	return n, file
}

// credulous shows n's certificate and checks none, so that the server's verdict is the one seen.
func credulous(n *Nodes) *tls.Config {
	cfg := n.Client()
	cfg.VerifyConnection = nil
	return cfg
}

func TestNodesTrustEachOtherIfTheyShareAnySecret(t *testing.T) {
	ours, _ := withSecrets(t, "east", "\ufeff# the old one\r", secretA+"\r", "", "  "+secretB)
	for _, c := range []struct {
		cluster string
		secrets []string
		want    string
	}{
		{"east", []string{secretA}, ""},
		{"east", []string{secretC, secretB}, ""},
		{"east", []string{secretC}, "none of the secrets"},
		{"west", []string{secretA}, "it is a node of cluster"},
		{"EAST", []string{secretA}, "none of the secrets"},
	} {
		theirs, _ := withSecrets(t, c.cluster, c.secrets...)
		for _, pair := range [][2]*tls.Config{{theirs.Client(), ours.Server()}, {ours.Client(), theirs.Server()}, {credulous(theirs), ours.Server()}} {
			if _, _, err := shake(pair[0], pair[1]); c.want != "" {
				expectError(t, err, c.want)
			} else if err != nil {
				t.Errorf("%+v: %v", c, err)
			}
		}
	}
	_, _, err := shake(&tls.Config{InsecureSkipVerify: true}, ours.Server())
	expectError(t, err, "didn't provide a certificate")
}

// Nodes of two releases must derive the same authority.
func TestDerivedAuthorityNeverChanges(t *testing.T) {
	n, _ := withSecrets(t, "east", secretA)
	b := n.files.current.Load()
	chains := must(must(x509.ParseCertificate(b.own.Certificate[1])).Verify(x509.VerifyOptions{Roots: b.pool}))
	root := chains[0][1]
	if got := root.Subject.String() + " " + hex.EncodeToString(root.PublicKey.(ed25519.PublicKey)); got != "CN=Sluice cluster 287586f66c57db30bc0d0c7da3a46f5e41da94ab53ebdae79ec3dd6100eb6d8c" {
		t.Errorf("the authority is %s", got)
	}
}

func TestSecretIsRotatedWhileEveryPairOfNodesCanConnect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		one, oneFile := withSecrets(t, "east", secretA)
		two, twoFile := withSecrets(t, "east", secretA)
		left, _ := withSecrets(t, "east", secretA)
		pairs := [][2]*tls.Config{{one.Client(), two.Server()}, {two.Client(), one.Server()}}
		for _, text := range []string{secretA + "\n" + secretB, "", secretB[:20], secretB} {
			for _, file := range []File{oneFile, twoFile} {
				write(file, []byte(text))
				awaitReload()
				for _, pair := range pairs {
					if _, _, err := shake(pair[0], pair[1]); err != nil {
						t.Errorf("with %q: %v", text, err)
					}
				}
			}
		}
		_, _, err := shake(credulous(left), pairs[0][1])
		expectError(t, err, "none of the secrets")
	})
}

func TestWeakSecretIsRefusedAndNotQuoted(t *testing.T) {
	var many strings.Builder
	for _, c := range "123456789" {
		many.WriteString(secretA + string(c) + "\n")
	}
	for text, want := range map[string]string{
		"# " + secretA + "\n":               "has no secret",
		secretB + "\n" + secretA[1:]:        "on line 2, a secret shorter than 32",
		"the secret of " + secretA:          "on line 1, a space",
		secretA + "\x00\xff":                "not printable",
		many.String():                       "more than 8",
		string(newCA().certPEM()) + secretA: "on line 1, a space",
	} {
		_, err := parseSecrets(File{"secret", "path"}, text)
		if expectError(t, err, want); err != nil && strings.Contains(err.Error(), secretA[:8]) {
			t.Errorf("the secret is in %v", err)
		}
	}
}

func TestAuthorityThatAlsoSignsClientsMakesNoNodesOfThem(t *testing.T) {
	ca, name := newCA(), NodeName("east")
	open := func(own identity) (*Nodes, error) { return OpenNodes(store(t.TempDir(), own, ca), name, Reports{}) }
	one, two := must(open(ca.issue(name))), must(open(ca.issue(name)))
	defer one.Close()
	defer two.Close()
	if _, _, err := shake(one.Client(), two.Server()); err != nil {
		t.Error(err)
	}
	for stranger, want := range map[*identity]string{
		new(ca.issue("alice")):                          "lacks the DNS name",
		new(ca.issue("*" + nodeDomain)):                 "lacks the DNS name",
		new(newCA().issue(name)):                        "unknown authority",
		new(ca.issue(name, x509.ExtKeyUsageServerAuth)): "incompatible key usage",
	} {
		cfg := dialling(ca, *stranger)
		cfg.InsecureSkipVerify = true
		_, _, err := shake(cfg, one.Server())
		expectError(t, err, want)
		_, err = open(*stranger)
		expectError(t, err, want)
	}
}

func TestCertificateFromAFastClockIsLoggedOnceAndTakenWhenItIsValid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		ca, dir, key := newCA(), t.TempDir(), newKey()
		n := must(OpenNodes(store(dir, ca.issue("node"), ca), "node", Reports{Logger: slog.New(slog.NewTextHandler(&log, nil))}))
		defer n.Close()
		template := &x509.Certificate{DNSNames: []string{"node"}, NotBefore: time.Now().Add(10 * time.Second), NotAfter: time.Now().Add(time.Hour)}
		early := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, ca.Certificate, key.Public(), ca.key))))
		store(dir, identity{early, key}, ca)
		time.Sleep(10 * time.Second)
		awaitReload()
		if !n.files.current.Load().own.Leaf.Equal(early) || strings.Count(log.String(), "level=WARN") != 1 {
			t.Errorf("the log is:\n%s", &log)
		}
	})
}

func FuzzParseSecrets(f *testing.F) {
	f.Add("# old\n" + secretA + "\r\n" + secretB)
	f.Fuzz(func(t *testing.T, text string) {
		secrets, err := parseSecrets(File{}, text)
		if (err == nil) != (len(secrets) > 0) || len(secrets) > maxSecrets {
			t.Errorf("%d secrets and %v", len(secrets), err)
		}
		for _, secret := range secrets {
			if len(secret) < minSecretBytes || strings.ContainsAny(secret, " \t\r\n") {
				t.Errorf("took %q", secret)
			}
		}
	})
}
