package e2e

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
)

// A side is one network's view of a cluster: what its clients are to be told, by node.
type side struct {
	scheme, host  string
	kafka, pulsar []string
}

// open gives every node a listener for the side, bound to 127.0.0.1 whatever the side's host.
func (s *side) open(c *harness.Cluster, name string) error {
	for _, n := range c.Nodes {
		for protocol, told := range map[string]*[]string{"kafka": &s.kafka, "pulsar": &s.pulsar} {
			addr, err := c.ReserveAddr()
			if err != nil {
				return err
			}
			n.AddFlags("--listener", fmt.Sprintf("%s=%s%s://%s/%s", name, protocol, s.scheme, addr, s.host))
			*told = append(*told, strings.Replace(addr, "127.0.0.1", s.host, 1))
		}
	}
	return nil
}

func TestClientsInsideAndOutsideAreEachToldTheirOwnAddresses(t *testing.T) {
	sluiceOnly(t)
	const topic, partitions = "sides", 16
	inside, outside := &side{host: "127.0.0.1"}, &side{scheme: "+tls", host: "localhost"}
	nodes := harness.Serve(2, "--ensemble", "2", "--write-quorum", "2", "--kafka-addr=", "--pulsar-addr=")
	c := harness.Run(t, harness.With(harness.WithTLS(harness.WithSecret(nodes)), func(c *harness.Cluster, _ string) error {
		return errors.Join(inside.open(c, "inside"), outside.open(c, "outside"))
	}))
	admin := newAdmin(t, inside.kafka[0])
	_, err := admin.CreateTopic(bounded(t), partitions, -1, nil, topic)
	must(t, err)
	eventually(t, func() error {
		listed, err := admin.ListTopics(bounded(t), topic)
		leaders := map[int32]bool{}
		for _, p := range listed[topic].Partitions {
			leaders[p.Leader] = true
		}
		if !leaders[1] || !leaders[2] {
			return errors.Join(fmt.Errorf("the leaders are %v", leaders), err)
		}
		return nil
	})

	for _, s := range []*side{inside, outside} {
		// The seeds are by IP address, so a handshake that names a host is one that the client was sent to.
		seed := func(told []string) string { return strings.Replace(told[0], s.host, "127.0.0.1", 1) }
		kafkaOptions, pulsarOptions := []kgo.Opt{}, pulsar.ClientOptions{URL: "pulsar://" + seed(s.pulsar), Logger: log.DefaultNopLogger()}
		var named sync.Map
		if s == outside {
			kafkaOptions = append(kafkaOptions, kgo.DialTLSConfig(c.PKI.ClientConfig()))
			pulsarOptions.URL, pulsarOptions.TLSTrustCertsFilePath, pulsarOptions.TLSValidateHostname = "pulsar+ssl://"+seed(s.pulsar), c.PKI.CAFile, true
			pulsarOptions.TLSConfig = c.PKI.ClientConfig()
			pulsarOptions.TLSConfig.VerifyConnection = func(state tls.ConnectionState) error {
				named.Store(state.ServerName, true)
				return nil
			}
		}
		kafka := newClient(t, []string{seed(s.kafka)}, append(kafkaOptions, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
		brokers, err := kadm.NewClient(kafka).ListBrokers(bounded(t))
		must(t, err)
		coordinator := kadm.NewClient(kafka).FindGroupCoordinators(bounded(t), "group")["group"]
		must(t, coordinator.Err)
		equal(t, "brokers", len(brokers), 2)
		for _, b := range append(brokers, kadm.BrokerDetail{NodeID: coordinator.NodeID, Host: coordinator.Host, Port: coordinator.Port}) {
			equal(t, "a broker's address", fmt.Sprint(b.Host, ":", b.Port), s.kafka[b.NodeID-1])
		}
		var records []*kgo.Record
		for p := range int32(partitions) {
			records = append(records, &kgo.Record{Topic: topic, Partition: p})
		}
		must(t, kafka.ProduceSync(bounded(t), records...).FirstErr())

		// Its producer opens on every partition, and neither side's client can speak to the other's ports.
		client, err := pulsar.NewClient(pulsarOptions)
		must(t, err)
		t.Cleanup(client.Close)
		producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true})
		must(t, err)
		_, err = producer.Send(bounded(t), &pulsar.ProducerMessage{Payload: []byte("hello")})
		must(t, err)
		_, sent := named.Load(outside.host)
		equal(t, "Pulsar's client was sent to "+outside.host, sent, s == outside)
	}
	if want := fmt.Sprintf("advertised as %s (outside)", outside.pulsar[0]); !strings.Contains(c.Nodes[0].LogTail(), want) {
		t.Errorf("the banner lacks %q", want)
	}
}

func TestNodeWithOnlyTLSListenersRenewsItsCertificateAndKeepsAnAuditLog(t *testing.T) {
	sluiceOnly(t)
	dir := t.TempDir()
	audit := filepath.Join(dir, "audit.log")
	c, err := harness.Secured(harness.Standalone("--kafka-addr=", "--pulsar-addr=", "--http-addr=", "--audit-log", audit))(dir)
	must(t, err)
	t.Cleanup(c.Close)
	n := c.Nodes[0]

	env := n.Env
	n.Env = nil
	if err := n.Start(bounded(t)); err == nil || !strings.Contains(err.Error(), "sluice: --auth: the cluster has no superuser") ||
		!strings.Contains(err.Error(), "SLUICE_ADMIN_PASSWORD") {
		t.Fatalf("a first start with no password: %v", err)
	}
	n.Env = env
	must(t, n.Launch())
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: c.PKI.ClientConfig(), DisableKeepAlives: true}}
	request := func(method, path, password string, want int) (string, error) {
		req, err := http.NewRequestWithContext(bounded(t), method, "https://"+n.HTTPTLSAddr+path, nil)
		must(t, err)
		req.SetBasicAuth(harness.AdminUser, password)
		resp, err := client.Do(req)
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		if err == nil && resp.StatusCode != want {
			err = fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, body)
		}
		return string(body), err
	}
	await := func(method, path, password string, want int, text string) {
		t.Helper()
		eventually(t, func() error {
			body, err := request(method, path, password, want)
			if err == nil && !strings.Contains(body, text) {
				err = fmt.Errorf("%s lacks %q", path, text)
			}
			return err
		})
	}
	await(http.MethodGet, "/readyz", harness.AdminPassword, http.StatusOK, "")

	renewed, err := c.PKI.Server()
	must(t, err)
	must(t, errors.Join(os.Rename(renewed.CertFile, n.Flag("--tls-cert")), os.Rename(renewed.KeyFile, n.Flag("--tls-key"))))
	for protocol, addr := range map[string]string{"kafka": n.KafkaTLSAddr, "pulsar": n.PulsarTLSAddr, "http": n.HTTPTLSAddr} {
		eventually(t, func() error {
			conn, err := (&tls.Dialer{Config: c.PKI.ClientConfig()}).DialContext(bounded(t), "tcp", addr)
			must(t, err)
			defer conn.Close()
			if !conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Equal(renewed.Certificate.Leaf) {
				return errors.New("the old certificate is in use")
			}
			return nil
		})
		if _, err := new(tls.Dialer).DialContext(bounded(t), "tcp", addr); err == nil {
			t.Fatal("a client that lacks the authority trusted the node")
		}
		await(http.MethodGet, "/metrics", harness.AdminPassword, http.StatusOK, fmt.Sprintf(`handshake_failures_total{listener="tls",protocol=%q} 1`, protocol))
	}

	const guess = "not-the-password"
	await(http.MethodGet, "/admin/v2/tenants", guess, http.StatusUnauthorized, "")
	await(http.MethodPut, "/admin/v2/namespaces/public/audited", harness.AdminPassword, http.StatusNoContent, "")
	must(t, n.Stop(bounded(t)))
	text, err := os.ReadFile(audit)
	must(t, err)
	var events []string
	for line := range strings.Lines(string(text)) {
		var entry struct{ Msg, Principal, Host string }
		must(t, json.Unmarshal([]byte(line), &entry))
		events = append(events, entry.Msg+" by "+entry.Principal+" at "+entry.Host)
	}
	if want := []string{"login failed by admin at 127.0.0.1", "change by admin at 127.0.0.1"}; !slices.Equal(events, want) {
		t.Errorf("the audit log is:\n%s", text)
	}
	if all := string(text) + n.LogTail(); strings.Contains(all, guess) || strings.Contains(all, harness.AdminPassword) {
		t.Errorf("a password is in:\n%s", all)
	}
}

func TestNodeThatIsNoGatewayLogsCallersInAndAuditsWhateverItsLogLevel(t *testing.T) {
	sluiceOnly(t)
	n := harness.Run(t, harness.WithAuth(func(dir string) (*harness.Cluster, error) {
		return harness.NewRoles(dir, []string{"metadata"}, "--log-level", "error")
	})).Nodes[0]
	_, err := n.Metric(bounded(t), "sluice_build_info")
	must(t, err)
	n.AdminPassword = "not-the-password"
	if _, err := n.Metric(bounded(t), "sluice_build_info"); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("with a wrong password: %v", err)
	}
	if log := n.LogTail(); !strings.Contains(log, `msg="login failed" log=audit`) {
		t.Errorf("the log is:\n%s", log)
	}
}
