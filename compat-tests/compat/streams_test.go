package compat

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

func TestStreamsTotalsAreExactThroughKills(t *testing.T) {
	classpath := withAppClass(t, "Totals", appJars(t, "streams"))
	brokers := runBrokers(t)
	makeTopics(t, brokers, 3, nil, "orders", "payments", "paid", "counts", "totals")
	app := harness.Run(t, func(dir string) (*harness.Cluster, error) {
		return harness.NewJava(dir, 1, classpath, "", func(n *harness.Node) []string {
			return []string{quietJava, "Totals", bootstrapServers(brokers), n.DataDir}
		})
	}).Nodes[0]
	shop := openShop(t, brokers, app)
	shop.awaitProgress("the start")

	// Each fault finds a transaction open, and orders go on arriving through all of them.
	for _, node := range brokers.Nodes {
		freezeInTransaction(t, brokers, "counts", nil, app)
		node.Kill()
		app.Resume()
		shop.awaitProgress(fmt.Sprint("a kill of node ", node.ID))
		noError(t, node.Start(t.Context()))
	}

	freezeInTransaction(t, brokers, "counts", nil, app)
	app.Kill()
	noError(t, app.Start(t.Context()))
	shop.awaitProgress("a kill of the application")

	freezeInTransaction(t, brokers, "counts", nil, app)
	admin := kadm.NewClient(goClient(t, brokers))
	waitUntil(t, "the frozen application's transactions time out", func(ctx context.Context) error {
		open, err := admin.ListTransactions(ctx, nil, []string{"Ongoing"})
		if len(open) > 0 {
			return fmt.Errorf("%v are open", open.TransactionalIDs())
		}
		return err
	})
	app.Resume()
	shop.awaitProgress("the application woke with its transactions aborted")

	// With its disk goes its transactional id, so only a timeout can end what it left open.
	freezeInTransaction(t, brokers, "counts", nil, app)
	app.Kill()
	brokers.Kill()
	noError(t, os.RemoveAll(app.DataDir))
	noError(t, brokers.Start(t.Context()))
	noError(t, app.Start(t.Context()))
	shop.awaitProgress("a kill of everything, and the loss of the application's disk")
	expectRestoredStores(t, app)

	orders := shop.close()
	waitUntil(t, "every order is in the totals", func(context.Context) error { return shop.counted(int64(orders)) })
	waitUntil(t, "Streams has purged its repartition topic", func(ctx context.Context) error {
		starts, err := topicEnds(ctx, admin.ListStartOffsets, "totals-by-customer-repartition")
		if err == nil && starts[0]+starts[1]+starts[2] == 0 {
			return errors.New("it starts at 0")
		}
		return err
	})
	noError(t, app.Stop(bounded(t)))
	shop.audit(orders)
	support.Application(t, "Kafka Streams", "4.4.0",
		"`exactly_once_v2` with a join, a windowed count and a sum. Every result is committed once, with each node, the application, "+
			"and then all of them killed inside a transaction, and the stores restored from their changelogs.")
}

func expectRestoredStores(t *testing.T, app *harness.Node) {
	t.Helper()
	log, err := os.ReadFile(app.LogPath)
	noError(t, err)
	lastRun := string(log[strings.LastIndex(string(log), "--- launched"):])
	for _, store := range []string{"join-this-join-store", "join-other-join-store", "counts", "totals"} {
		expectMatch(t, lastRun, `^restored [1-9]\d* records of `+store+`$`)
	}
}
