package compat

import (
	"context"
	"testing"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

func TestMigrationKeepsAStreamsApplicationExact(t *testing.T) {
	classpath := withAppClass(t, "Totals", appJars(t, "streams"))
	m := newMigration(t, 1, 1)
	makeTopics(t, m.kafka, 3, nil, "orders", "payments", "paid", "counts", "totals")
	runOn := func(side *harness.Cluster) *harness.Node { // with an empty directory for its state
		return harness.Run(t, func(dir string) (*harness.Cluster, error) {
			return harness.NewJava(dir, 1, classpath, "", func(n *harness.Node) []string {
				return []string{quietJava, "Totals", bootstrapServers(side), n.DataDir}
			})
		}).Nodes[0]
	}

	// The shop has moved already, and its orders reach the application through Sluice until the end.
	app := runOn(m.kafka)
	m.succeed(`sluice migrate start --source "$SOURCE" --topics 'orders|payments|totals'`)
	m.awaitState(".*", "following")
	shop := openShop(t, m.sluice, app)
	shop.awaitProgress("the start on Kafka")
	freezeInTransaction(t, m.kafka, "counts", nil, app) // so that there is aborted state to copy
	app.Kill()
	must(t, app.Start(t.Context()))
	shop.awaitProgress("a kill of the application")

	m.succeed(`sluice migrate start --source "$SOURCE" --topics '.*'`, "totals-totals-changelog", "totals-by-customer-repartition")
	m.awaitState(".*", "following")
	shop.awaitProgress("the replay of its state")
	must(t, app.Stop(bounded(t)))
	m.succeed("sluice migrate verify", ": 0 differences")
	m.succeed("sluice migrate promote --all")
	m.kafka.Kill()

	shop.app = runOn(m.sluice)
	shop.awaitProgress("the start on Sluice")
	expectRestoredStores(t, shop.app)
	orders := shop.close()
	waitUntil(t, "every order is in the totals", func(context.Context) error { return shop.counted(int64(orders)) })
	must(t, shop.app.Stop(bounded(t)))
	shop.audit(orders)
	support.Application(t, "Kafka Streams, through a migration", "4.4.0",
		"`exactly_once_v2`: it stops on Apache Kafka, starts here with no local state, and every result is committed once")
}
