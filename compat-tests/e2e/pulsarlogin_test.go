package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"

	"sluice/compat-tests/harness"
)

func TestPulsarClientRefreshesItsTokenAndLosesARevokedRight(t *testing.T) {
	sluiceOnly(t)
	c := harness.Run(t, harness.Secured(harness.Standalone()))
	node := c.Nodes[0]
	asAdmin := func(method, path, body string) []byte {
		t.Helper()
		req, err := http.NewRequestWithContext(bounded(t), method, "http://"+node.HTTPAddr+path, strings.NewReader(body))
		must(t, err)
		req.SetBasicAuth(harness.AdminUser, harness.AdminPassword)
		req.Header.Set("Content-Type", "application/json")
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
			t.Fatalf("%s %s: %s: %s (%v)", method, path, resp.Status, answer, err)
		}
		return answer
	}
	token := func(seconds int) *string {
		var made struct{ Token string }
		must(t, json.Unmarshal(asAdmin(http.MethodPost, "/api/v1/users/app/tokens", fmt.Sprintf(`{"lifetimeSeconds":%d}`, seconds)), &made))
		return &made.Token
	}
	const permissions = "/admin/v2/namespaces/public/default/permissions/app"
	asAdmin(http.MethodPut, "/api/v1/users/app", `{}`)
	asAdmin(http.MethodPost, permissions, `["produce"]`)

	var current atomic.Pointer[string]
	long := token(3600)
	current.Store(token(3))
	expired := time.Now().Add(4 * time.Second) // it is cut to whole seconds
	client, err := pulsar.NewClient(pulsar.ClientOptions{
		URL: "pulsar+ssl://" + node.PulsarTLSAddr, TLSTrustCertsFilePath: c.PKI.CAFile, TLSValidateHostname: true, Logger: log.DefaultNopLogger(),
		Authentication: pulsar.NewAuthenticationTokenFromSupplier(func() (string, error) { return *current.Load(), nil }),
	})
	must(t, err)
	t.Cleanup(client.Close)
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: "orders", DisableBatching: true, SendTimeout: patience})
	must(t, err)
	current.Store(long)
	send := func() error {
		_, err := producer.Send(bounded(t), &pulsar.ProducerMessage{Payload: []byte("order")})
		return err
	}
	eventually(t, func() error {
		if must(t, send()); time.Now().Before(expired) {
			return fmt.Errorf("the first token lasts until %v", expired)
		}
		return nil
	})
	made, err := node.Metric(t.Context(), `sluice_pulsar_commands_total{command="Producer"}`)
	must(t, err)
	equal(t, "times that the producer connected", made, 1)

	asAdmin(http.MethodDelete, permissions, "")
	eventually(t, func() error {
		if n, err := node.Metric(t.Context(), "sluice_pulsar_producers"); err != nil || n > 0 {
			return fmt.Errorf("%v producers are left (%w)", n, err)
		}
		return nil
	})
	if _, err := client.CreateProducer(pulsar.ProducerOptions{Topic: "orders"}); err == nil || !strings.Contains(err.Error(), "AuthorizationError") {
		t.Errorf("a new producer got %v", err)
	}
}
