package admin

import (
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/client"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/record"
	"sluice/gateway/txn"
	"sluice/internal/id"
	"sluice/metadata"
)

func TestTransactionIsShownToItsOwnerAndItsTenantsAdminsOnly(t *testing.T) {
	t.Parallel()
	ctx, g := t.Context(), gatewaytest.New(t).Start(t, gatewaytest.Enforce)
	peers := client.New(g, nil)
	defer peers.Close()
	txns := txn.New(txn.Config{Gateway: g, Peers: peers})
	defer txns.Close()
	n := &node{t: t, server: httptest.NewServer(New(Config{
		Core: func() (*gateway.Gateway, *client.Client) { return g, peers }, Logger: slog.New(slog.DiscardHandler),
	}))}
	defer n.server.Close()

	ns, other := gatewaytest.AddNamespace(t, g, "acme", "billing", "boss"), gatewaytest.AddNamespace(t, g, "globex", "sales", "rival")
	alice := txn.CallerOf(g.Auth(), gatewaytest.AddUser(t, g, "alice", ns))
	for name, home := range map[string]metadata.Namespace{"boss": ns, "bob": ns, "rival": other} {
		gatewaytest.AddUser(t, g, name, home)
	}
	var members []txn.Member
	for _, home := range []metadata.Namespace{ns, other} {
		topic, err := g.Catalog().Create(ctx, metadata.TopicName{Namespace: home, Name: "t"}, 1, metadata.Policies{})
		succeed(t, err)
		gatewaytest.Allow(t, g, "alice", auth.Topic(topic.Name), auth.All)
		log := id.Log{Topic: topic.ID}
		members = append(members, txn.Member{Participant: txn.Log(log)}, txn.Member{Participant: txn.Subscription(log, "s"), Omitted: uint16(len("persistent://"))})
	}
	serial, err := txns.Begin(ctx, alice, 3, time.Minute)
	succeed(t, err)
	succeed(t, txns.Enlist(ctx, alice, txn.Anonymous(3, serial), members))

	get := fmt.Sprint("GET /admin/v3/transactions/transactionMetadata/3/", serial)
	as := func(user string, s step) {
		t.Helper()
		n.header = http.Header{"Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+gatewaytest.Password))}}
		n.run(s)
	}
	as("alice", step{get, "", 200, `{"status":"OPEN","owner":"alice","timeoutAt":60000,"openTimestamp":"+",
		"producedPartitions":{"persistent://globex/sales/t-partition-0":{"aborted":false}},"ackedPartitions":{"acme/billing/t-partition-0":{"s":{}}}}`})
	as("boss", step{get, "", 200, `{"producedPartitions":{"persistent://acme/billing/t-partition-0":{"aborted":false},"persistent://globex/sales/t-partition-0":null},
		"ackedPartitions":{"globex/sales/t-partition-0":null}}`})
	as("bob", step{get, "", 404, "there is no transaction"})
	as("rival", step{get, "", 404, "there is no transaction"})
	as("admin", step{get + "0", "", 404, "there is no transaction"})
	succeed(t, txns.Decide(ctx, alice, txn.Anonymous(3, serial), record.Commit))
	n.await(step{get, "", 200, `{"status":"COMMITTED","producedPartitions":{}}`})
}
