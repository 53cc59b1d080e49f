package compat

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
	"sluice/offload/offloadtest/s3test"
)

const flightsTopic = "flights"

type exportedTable struct {
	Location, MetadataLocation string
	Files                      []struct {
		Path string
		Rows int
	}
}

func (e exportedTable) rows() (rows int) {
	for _, file := range e.Files {
		rows += file.Rows
	}
	return rows
}

func (e exportedTable) has(path string) bool {
	for _, file := range e.Files {
		if file.Path == path {
			return true
		}
	}
	return false
}

func TestTrinoAndDuckDBAgreeWithAPublicDataSetThroughKills(t *testing.T) {
	flights := readFlights(t)
	minio := harness.RunObjectStore(t, harness.NewMinIO)
	var wire tripwire
	c := harness.Run(t, harness.With(
		harness.Serve(3, "--offload-url", minio.URL, "--offload-delete-lag", "0", "--ledger-max-bytes", "1MiB", "--collect-interval", "200ms"),
		func(c *harness.Cluster, _ string) error {
			for _, n := range c.Nodes {
				n.Env = append(n.Env, s3test.Env(wire.endpointFor(t, n, minio.Nodes[0].HTTPAddr))...)
			}
			return nil
		}))
	// live talks to a node other than the one that is given.
	live := func(other *harness.Node) sqlUser {
		return newSQLUser(t, c.Nodes[slices.IndexFunc(c.Nodes, func(n *harness.Node) bool { return n != other })], minio.Env...)
	}
	user := live(nil)
	user.run("topics", "create", flightsTopic, "--partitions", "3")
	user.run("topics", "set-schema-prefix", flightsTopic, "--enable")
	// A slot that moves while Pulsar's client writes then doubles nothing.
	change(t, c.Nodes[0], http.MethodPost, "/admin/v2/namespaces/public/default/deduplication", "true")
	prefix := registerAvro(t, c.Nodes[0], flightsTopic, flightSchema)
	flush := func(u sqlUser) (table exportedTable) {
		u.run("export", "flush", flightsTopic, "--wait", "150s")
		u.decode(&table, "export", "table", flightsTopic)
		return table
	}
	kill := func(n *harness.Node, wrote string, inTopic int) {
		var status struct{ Rows int }
		live(n).decode(&status, "export", "status", flightsTopic)
		if status.Rows == 0 || status.Rows >= inTopic {
			t.Fatalf("the export is not in the middle: it has committed %d rows of %d", status.Rows, inTopic)
		}
		n.Kill()
		t.Logf("killed node %d at %d rows of %d, when it had just written %s", n.ID, status.Rows, inTopic, wrote)
	}
	third := len(flights) / 3

	writeFlights(t, c, prefix, flights[:third])
	user.run("export", "enable", flightsTopic, "--commit-interval", "2s")
	if table := flush(user); table.rows() != third {
		t.Fatalf("the table has %d rows of %d", table.rows(), third)
	}

	// The first kill is among the files of a commit, and the next owner finds their records in the bucket.
	wire.set(5, ".parquet")
	writeFlights(t, c, prefix, flights[third:2*third])
	victim, stray := wire.await(t)
	user = live(victim)
	user.run("topics", "offload", flightsTopic, "--wait-complete")
	kill(victim, stray, 2*third)
	if table := flush(user); table.rows() != 2*third || table.has(stray) {
		t.Fatalf("the table has %d rows of %d, and the dead node's file: %t", table.rows(), 2*third, table.has(stray))
	}
	wire.set(0, "")
	must(t, victim.Start(t.Context()))

	// The second is inside a commit: readers can see its metadata, and the node has not heard so.
	wire.set(1, ".metadata.json")
	writeFlights(t, c, prefix, flights[2*third:5*third/2])
	victim, stray = wire.await(t)
	writeFlights(t, c, prefix, flights[5*third/2:])
	kill(victim, stray, len(flights))
	user = live(victim)
	table := flush(user)
	t.Logf("the table has %d rows in %d files", table.rows(), len(table.Files))

	expectPartlyOffloaded(t, user)
	trino := harness.RunTrino(t, user.env, "--catalog", icebergCatalog(t, minio))
	trinoRows(t, trino, "CREATE SCHEMA lake.exports")
	trinoRows(t, trino, fmt.Sprintf("CALL lake.system.register_table('exports', 'flights', '%s', '%s')", table.Location, path.Base(table.MetadataLocation)))

	var places []string
	for _, engine := range []struct {
		name, millis string
		ask          func(query string) string
	}{
		{"Trino over the topic", "time_hour", func(query string) string { return trinoRows(t, trino, query) }},
		{"DuckDB over the table", "epoch_ms(time_hour)", func(query string) string { return user.duckdb(query, "--duckdb-flag=-unsigned") }},
		{"Trino over the table", "CAST(to_unixtime(time_hour) AS bigint) * 1000", func(query string) string {
			return trinoRows(t, trino, strings.ReplaceAll(query, "FROM flights", "FROM lake.exports.flights"))
		}},
	} {
		t.Log(engine.name)
		for _, q := range flightQuestions(flights) {
			expectLines(t, engine.ask(strings.ReplaceAll(q.query, "MILLIS", engine.millis)), q.answer)
		}
		offset := "_offset"
		if places == nil {
			offset = "_partition_offset"
		}
		// As many places as flights, one record at each, and none of those that were aborted.
		expectLines(t, engine.ask(`SELECT count(*), max(n), min(least_line)
			FROM (SELECT count(*) AS n, min(line) AS least_line FROM flights GROUP BY _partition_id, `+offset+`)`), sqlRow(len(flights), 1, 1))
		places = append(places, engine.ask(`SELECT _partition_id, count(*), sum(line * `+offset+`) FROM flights GROUP BY 1`))
		expectLines(t, places[len(places)-1], places[0])
	}
	expectLines(t, user.duckdb("SELECT count(*) FROM set_aside.flights", "--duckdb-flag=-unsigned"), sqlRow(0))
	must(t, trino.Stop(bounded(t)))
}

// writeFlights sends odd lines by Kafka's protocol and even ones by Pulsar's. Each protocol
// also aborts a transaction, whose flights have negative lines.
func writeFlights(t *testing.T, c *harness.Cluster, prefix []byte, flights []flight) {
	ctx, fail := context.WithCancelCause(bounded(t))
	defer fail(nil)
	check := func(err error) {
		if err != nil {
			fail(err)
		}
	}
	schema := pulsar.NewAvroSchema(flightSchema, nil)
	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: "pulsar://" + c.Nodes[0].PulsarAddr, Logger: log.DefaultNopLogger(), EnableTransaction: true})
	must(t, err)
	defer client.Close()
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: flightsTopic, Schema: schema, SendTimeout: -1})
	must(t, err)
	defer producer.Close()
	// Once this client has batched a transaction's message, it puts that transaction's id on every later batch.
	transactional, err := client.CreateProducer(pulsar.ProducerOptions{Topic: flightsTopic, Schema: schema, SendTimeout: -1, DisableBatching: true})
	must(t, err)
	defer transactional.Close()
	byPulsar := func(p pulsar.Producer, f flight, in pulsar.Transaction) {
		p.SendAsync(ctx, &pulsar.ProducerMessage{Key: f.Dest, Value: f, EventTime: f.TimeHour, Transaction: in},
			func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) { check(err) })
	}
	kafka := goClient(t, c, kgo.DefaultProduceTopic(flightsTopic), kgo.TransactionalID("flights"), kgo.TransactionTimeout(toolTimeout))
	defer kafka.Close()
	byKafka := func(f flight) {
		value, err := schema.Encode(f)
		check(err)
		kafka.Produce(ctx, &kgo.Record{Key: []byte(f.Dest), Value: slices.Concat(prefix, value), Timestamp: f.TimeHour},
			func(_ *kgo.Record, err error) { check(err) })
	}
	end := func(how kgo.TransactionEndTry) {
		must(t, errors.Join(kafka.Flush(ctx), producer.FlushWithCtx(ctx), transactional.FlushWithCtx(ctx), context.Cause(ctx)))
		must(t, kafka.EndTransaction(ctx, how))
	}

	for chunk := range slices.Chunk(flights, 60_000) {
		must(t, kafka.BeginTransaction())
		for _, f := range chunk {
			if f.Line%2 == 1 {
				byKafka(f)
			} else {
				byPulsar(producer, f, nil)
			}
		}
		end(kgo.TryCommit)

		must(t, kafka.BeginTransaction())
		doomed, err := client.NewTransaction(time.Minute)
		must(t, err)
		for _, f := range chunk[:50] {
			f.Line = -f.Line
			byKafka(f)
			byPulsar(transactional, f, doomed)
		}
		end(kgo.TryAbort)
		must(t, doomed.Abort(ctx))
	}
}

func expectPartlyOffloaded(t *testing.T, user sqlUser) {
	waitUntil(t, "each partition has ledgers only in the bucket, and others only on bookies", func(context.Context) error {
		var ledgers []struct {
			Partition int
			Bytes     int64
			Replicas  []any
			Object    struct{ Name string }
		}
		user.decode(&ledgers, "ledgers", "list", flightsTopic)
		var inBucket, onBookies [3]int64
		for _, l := range ledgers {
			switch {
			case len(l.Replicas) == 0 && l.Object.Name != "":
				inBucket[l.Partition] += l.Bytes
			case l.Object.Name == "":
				onBookies[l.Partition] += l.Bytes
			}
		}
		found := fmt.Sprintf("bytes only in the bucket: %v; only on bookies: %v", inBucket, onBookies)
		if slices.Contains(inBucket[:], 0) || slices.Contains(onBookies[:], 0) {
			return errors.New(found)
		}
		t.Log(found)
		return nil
	})
}

// icebergCatalog returns the file of a catalog, lake, whose list of tables is in the bucket.
func icebergCatalog(t *testing.T, minio *harness.ObjectStore) string {
	file := filepath.Join(t.TempDir(), "lake.properties")
	must(t, os.WriteFile(file, []byte(`connector.name=iceberg
iceberg.catalog.type=TESTING_FILE_METASTORE
iceberg.register-table-procedure.enabled=true
hive.metastore.catalog.dir=s3://`+s3test.Bucket+`/metastore
hive.s3.endpoint=http://`+minio.Nodes[0].HTTPAddr+`
hive.s3.path-style-access=true
hive.s3.region=${ENV:AWS_REGION}
hive.s3.aws-access-key=${ENV:AWS_ACCESS_KEY_ID}
hive.s3.aws-secret-key=${ENV:AWS_SECRET_ACCESS_KEY}
`), 0o600))
	return file
}
