package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/internal/proxied"
)

// The gateways have no port for Kafka or Pulsar, so what works has come through the proxy.
func TestProxyCarriesATenantThroughAGatewaysCrash(t *testing.T) {
	sluiceOnly(t)
	c := harness.Run(t, harness.WithSecret(harness.WithTLS(harness.With(
		harness.WithAuth(harness.Serve(3, "--deduplication", "--kafka-addr", "", "--pulsar-addr", "", "--initial-rebalance-delay", "0s")),
		func(c *harness.Cluster, _ string) error {
			for _, n := range c.Nodes {
				n.KafkaAddr, n.PulsarAddr = "", ""
			}
			return nil
		}))))
	proxy := harness.RunProxy(t, c, "127.0.0.1")
	awaitShares(t, c.Nodes...)
	tenant := proxied.Enrol(t, proxied.TargetOf(c, proxy))

	get := func(proxy *harness.Node, path, user, password string) (int, string) {
		t.Helper()
		req, err := http.NewRequestWithContext(bounded(t), http.MethodGet, "http://"+proxy.HTTPAddr+path, nil)
		must(t, err)
		for _, name := range []string{"X-Forwarded-User", "X-Original-Principal", "X-Sluice-Principal"} {
			req.Header.Set(name, harness.AdminUser)
		}
		if user != "" {
			req.SetBasicAuth(user, password)
		}
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		must(t, err)
		return resp.StatusCode, string(body)
	}
	open := harness.RunProxy(t, c, "127.0.0.1", "--auth=false", "--tls-client-ca", "")
	for _, call := range []struct {
		proxy                *harness.Node
		path, user, password string
		status               int
		says                 string
	}{
		{proxy, "/healthz", "", "", http.StatusOK, "ok"},
		{proxy, "/admin/v2/tenants", "", "", http.StatusUnauthorized, "no credentials"},
		{proxy, "/admin/v2/tenants", proxied.User, "wrong", http.StatusUnauthorized, "authentication failed"},
		{proxy, "/api/v1/whoami", proxied.User, proxied.Password, http.StatusOK, proxy.KafkaAddr},
		{proxy, "/subjects", "", "", http.StatusUnauthorized, `"error_code":40101`},
		{proxy, "/subjects/a%2Fb/versions", proxied.User, proxied.Password, http.StatusNotFound, "a/b in namespace acme/shop"},
		{proxy, "/api/v1/status", proxied.User, proxied.Password, http.StatusForbidden, proxied.User},
		{proxy, "/metrics", proxied.User, proxied.Password, http.StatusForbidden, proxied.User},
		{proxy, "/metrics", harness.AdminUser, harness.AdminPassword, http.StatusOK, "sluice_proxy_gateways 3"},
		{proxy, "/lookup/v2/topic/persistent/acme/shop/a", proxied.User, proxied.Password, http.StatusPreconditionFailed, "pulsar://"},
		{open, "/admin/v2/tenants", harness.AdminUser, harness.AdminPassword, http.StatusServiceUnavailable, "the proxy needs it too"},
	} {
		if status, body := get(call.proxy, call.path, call.user, call.password); status != call.status || !strings.Contains(body, call.says) {
			t.Errorf("%s as %q: %d %.300s; want %d and %q", call.path, call.user, status, body, call.status, call.says)
		}
	}

	if !strings.Contains(proxy.LogTail(), "login failed") {
		t.Error("the proxy has not audited the wrong password")
	}

	tenant.CreateTopic("hers")
	pair, err := c.PKI.Client(proxied.User)
	must(t, err)
	topics, err := kadm.NewClient(newClient(t, []string{proxy.KafkaTLSAddr}, kgo.DialTLSConfig(c.PKI.ClientConfig(pair)))).ListTopics(bounded(t))
	must(t, err)
	equal(t, "the topics that her certificate shows", strings.Join(topics.Names(), " "), "hers")

	tenant.Survive(60, c.Nodes[1].Kill)
	must(t, proxy.Stop(bounded(t)))
}

func TestProxyRefusesWrongSettingsBeforeItLooksForEtcd(t *testing.T) {
	sluiceOnly(t)
	bin, err := harness.Binary()
	must(t, err)
	const rest = " --cluster test --pulsar-addr= --http-addr="
	for flags, want := range map[string]string{
		"--kafka-addr=127.0.0.1:0":                                         "needs the URLs",
		"--etcd=http://127.0.0.1:1 --kafka-addr=":                          "every listener is off",
		"--etcd=http://127.0.0.1:1 --kafka-addr=:0 --advertise-host=proxy": "--insecure",
		"--etcd=http://127.0.0.1:1 --data-dir=data":                        "data-dir",
	} {
		if out, err := harness.Command(bounded(t), bin, strings.Fields("proxy "+flags+rest)...).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %v and %q, want %q", flags, err, out, want)
		}
	}
}
