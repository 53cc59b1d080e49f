package compat

import (
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/compat-tests/harness"
)

func TestPulsarGoOwnSuite(t *testing.T) {
	// These have the client discard messages that it has no key for.
	discarding := []string{"TestRSAEncryptionFailure", "TestAvailablePermitsLeak"}
	suite{
		pkg:        "github.com/apache/pulsar-client-go/pulsar",
		exceptions: "testdata/pulsar-client-go.txt",
		timeout:    3 * time.Minute,
		workers:    16,
		hurried:    []string{"TestNegativeAckPrecisionBitCnt", "TestBatchMessageFlushing", "TestZeroQueueConsumer_Nack"},
		serve: func(t *testing.T, test string) []string {
			node := runSecuredPulsarStandalone(t)
			if !slices.Contains(discarding, test) {
				t.Cleanup(func() { expectNothingDiscarded(t, node) })
			}
			return nil
		},
	}.run(t)
}

// runPulsarLayout starts what pulsar-client-go's suites expect to find, as its
// start script and standalone.conf set it up, less TLS and authentication. The
// ports are fixed, so it is only for a suite's serve.
func runPulsarLayout(t *testing.T, layout harness.Layout) *harness.Node {
	t.Helper()
	node := harness.Run(t, harness.With(layout, func(c *harness.Cluster, _ string) error {
		n := c.Nodes[0]
		n.PulsarAddr, n.HTTPAddr = "127.0.0.1:6650", "127.0.0.1:8080"
		n.AddFlags("--pulsar-addr", n.PulsarAddr, "--http-addr", n.HTTPAddr, "--advertise-host", "localhost", "--max-message-bytes", "1MiB")
		return nil
	})).Nodes[0]
	t.Cleanup(func() {
		if !node.Running() {
			t.Error("the node died")
		}
	})
	put(t, node, "/admin/v2/tenants/private", `{"allowedClusters":["standalone"]}`)
	put(t, node, "/admin/v2/namespaces/private/auth", `{}`)
	return node
}

// runSecuredPulsarStandalone adds the TLS and the authentication, with the
// certificates, the token key and the password that are in the client's module.
func runSecuredPulsarStandalone(t *testing.T, flags ...string) *harness.Node {
	t.Helper()
	module := regexp.MustCompile(`^.*/pulsar-client-go@[^/]+`).FindString(os.Getenv(dirVar))
	read := func(path string) []byte {
		data, err := os.ReadFile(filepath.Join(module, path))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	// Its .htpasswd has only a hash.
	password := regexp.MustCompile(`NewAuthenticationBasic\("admin", "(.+)"\)`).FindSubmatch(read("pulsar/client_impl_test.go"))
	if password == nil {
		t.Fatal("the suite no longer has admin's password where it was")
	}
	certs := filepath.Join(module, "integration-tests", "certs")
	node := runPulsarLayout(t, harness.With(harness.Standalone(flags...), func(c *harness.Cluster, _ string) error {
		n := c.Nodes[0]
		n.AdminPassword = string(password[1])
		n.Env = append(n.Env, "SLUICE_ADMIN_PASSWORD="+n.AdminPassword)
		n.AddFlags("--auth", "--anonymous-role", "anonymous", "--pulsar-tls-addr", "127.0.0.1:6651", "--http-tls-addr", "127.0.0.1:8443",
			"--tls-cert", filepath.Join(certs, "broker-cert.pem"), "--tls-key", filepath.Join(certs, "broker-key.pem"),
			"--tls-client-ca", filepath.Join(certs, "cacert.pem"))
		return nil
	}))
	put(t, node, "/api/v1/issuers/suite", `{"secret":"`+base64.StdEncoding.EncodeToString(read("integration-tests/tokens/secret.key"))+`"}`)
	change(t, node, http.MethodPost, "/admin/v2/tenants/public", `{"adminRoles":["anonymous"],"allowedClusters":["standalone"]}`)
	change(t, node, http.MethodPost, "/admin/v2/namespaces/public/default/permissions/anonymous", `["produce","consume"]`)
	change(t, node, http.MethodPost, "/admin/v2/namespaces/private/auth/permissions/token-principal", `["produce","consume"]`)
	return node
}

// expectNothingDiscarded catches what a test of delivery may not: Pulsar's
// clients acknowledge a message that they cannot parse, and go on.
func expectNothingDiscarded(t *testing.T, node *harness.Node) {
	t.Helper()
	discarded, err := node.Metric(context.Background(), "sluice_pulsar_ack_validation_errors_total")
	if err != nil || discarded != 0 {
		t.Errorf("clients of node %d discarded %v messages (%v)", node.ID, discarded, err)
	}
}

func put(t *testing.T, node *harness.Node, path, body string) {
	t.Helper()
	change(t, node, http.MethodPut, path, body)
}

// change makes an admin request, as the superuser if there is one, and returns the answer.
func change(t *testing.T, node *harness.Node, method, path, body string) []byte {
	t.Helper()
	req, err := http.NewRequest(method, "http://"+node.HTTPAddr+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	if node.AdminPassword != "" {
		req.SetBasicAuth(harness.AdminUser, node.AdminPassword)
	}
	resp, err := (&http.Client{Timeout: time.Minute}).Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %s: %s (%v)", method, path, resp.Status, answer, err)
	}
	return answer
}
