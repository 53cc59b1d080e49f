package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"sluice/compat-tests/harness"
)

const (
	storedSet3 = "testdata/standalone-3"
	// These open nothing but the data set.
	storedPassword, storedSecret = "alice's password", "the secret of the tenant's own issuer"
)

// facts3 are what the server chose when the third data set was written.
type facts3 struct{ Token string }

// storedAuth lets a client that has no credentials in as the data set's superuser.
func storedAuth() []string { return []string{"--auth", "--anonymous-role", "operator"} }

func TestThirdStoredDataSetOpensWithTodaysBinary(t *testing.T) {
	sluiceOnly(t)
	if *update == "3" {
		writeDataSet3(t)
	}
	var was facts3
	n := openDataSet(t, storedSet3, &was, storedAuth()...)
	ctx := bounded(t)

	for _, login := range []sasl.Mechanism{
		scram.Auth{User: "alice", Pass: storedPassword}.AsSha256Mechanism(), scram.Auth{User: "alice", Pass: storedPassword}.AsSha512Mechanism(),
		oauth.Auth{Token: was.Token}.AsMechanism(), oauth.Auth{Token: signedToken([]byte(storedSecret), `{"sub":"alice"}`)}.AsMechanism(),
	} {
		client := newClient(t, []string{n.KafkaAddr}, kgo.SASL(login))
		must(t, client.ProduceSync(ctx, &kgo.Record{Topic: "orders"}).FirstErr())
		equal[error](t, "a write that a rule denies", client.ProduceSync(ctx, &kgo.Record{Topic: "orders-old"}).FirstErr(), kerr.TopicAuthorizationFailed)
		_, err := kadm.NewClient(client).CreateTopic(ctx, 1, 1, nil, "orders-new")
		equal[error](t, "a topic beyond the tenant's quota", err, kerr.PolicyViolation)
	}
	for line, want := range map[string]string{
		"quotas get --namespace acme/prod":          `"storageBytes":1000000000`,
		"quotas clients acme/prod":                  `"bytes":7000000`,
		"resourcegroups get shared":                 `8000000`,
		"namespaces get-resource-group acme/prod":   `shared`,
		"topics get-publish-rate acme/prod/orders":  `9000`,
		"namespaces get-subscribe-rate acme/prod":   `11`,
		"namespaces get-delayed-delivery acme/prod": `false`,
		"topics get-max-producers acme/prod/orders": `12`,
		"namespaces get-persistence acme/prod":      `"bookkeeperAckQuorum":1`,
		"clusters get west":                         `pulsar://west.invalid:6650`,
	} {
		if got := strings.Join(strings.Fields(commandLine(t, n, "", line+" --json")), ""); !strings.Contains(got, want) {
			t.Errorf("sluice %s printed %s, which lacks %s", line, got, want)
		}
	}

	// The open transaction, which has an owner, must time out for the last to be read.
	a := newApp(t, n)
	a.expect(a.subscribe(sharing("ledger", "audit")), "committed", "plain")
}

func writeDataSet3(t *testing.T) {
	t.Helper()
	n := harness.RunStandalone(t, "--journal-segment-bytes", "1MiB").Nodes[0]
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "secret")
		must(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	commandLine(t, n, "", "users create operator --role superuser --no-password")
	n.AddFlags(storedAuth()...)
	crash(t, n)
	for _, line := range []string{
		"tenants create acme",
		"namespaces create acme/prod",
		"topics create acme/prod/orders",
		"topics create acme/prod/orders-old",
		"users create alice --home acme/prod --confined-to acme --new-password-file " + file(storedPassword),
		"users issuers set acme --home acme/prod --confined --secret-file " + file(storedSecret),
		"acls add acme/prod --principal alice --operation write,create --topic orders --prefixed --host 127.0.0.0/8",
		"acls add acme/prod --principal alice --operation write --topic orders-old --deny",
		"quotas set --tenant acme --topics 2",
		"quotas set --namespace acme/prod --storage 1000000000",
		"quotas set --namespace acme/prod --each-kafka-user --bytes-in 7000000",
		"resourcegroups create shared --byte-publish-rate 8000000",
		"namespaces set-resource-group acme/prod --resource-group-name shared",
		"topics set-publish-rate acme/prod/orders --msg-publish-rate 9000",
		"namespaces set-subscribe-rate acme/prod --subscribe-rate 11",
		"namespaces set-delayed-delivery acme/prod --disable",
		"topics set-max-producers acme/prod/orders --max-producers 12",
		"namespaces set-persistence acme/prod --bookkeeper-ensemble 1 --bookkeeper-write-quorum 1 --bookkeeper-ack-quorum 1",
	} {
		commandLine(t, n, "", line)
	}
	was := facts3{Token: strings.TrimSpace(commandLine(t, n, "", "users token alice"))}

	a := newApp(t, n)
	a.rest(http.MethodPut, "clusters/west", `{"brokerServiceUrl":"pulsar://west.invalid:6650"}`)
	succeeds(t, "create", a.kafka().create(createRequest("ledger", 1, keepForEver)).ErrorCode)
	x := a.transacting("pulsar://" + n.PulsarAddr)
	sender := x.producer(pulsar.ProducerOptions{Topic: "ledger"})
	committed := x.begin()
	x.publishIn(committed, sender, "committed")
	must(t, committed.Commit(bounded(t)))
	open, err := x.client.NewTransaction(storedTimeout)
	must(t, err)
	x.publishIn(open, sender, "open")
	a.send("ledger", true, "plain") // not by sender, whose later batches the client puts in its last transaction
	a.saveDataSet(n, storedSet3, was)
}

// signedToken is a JSON Web Token with those claims, under HS256.
func signedToken(secret []byte, claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	text, mac := encode([]byte(`{"alg":"HS256"}`))+"."+encode([]byte(claims)), hmac.New(sha256.New, secret)
	mac.Write([]byte(text))
	return text + "." + encode(mac.Sum(nil))
}
