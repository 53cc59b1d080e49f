package compat

import (
	"encoding/pem"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
	"sluice/offload/offloadtest/s3test"
)

const (
	firstOrder = `{"type":"record","name":"Order","fields":[{"name":"n","type":"int"},
		{"name":"buyer","type":{"type":"record","name":"Buyer","fields":[{"name":"name","type":"string"}]}}]}`
	// It widens a column, and adds one at the top and one inside.
	secondOrder = `{"type":"record","name":"Order","fields":[{"name":"n","type":"long"},
		{"name":"buyer","type":{"type":"record","name":"Buyer","fields":[{"name":"name","type":"string"},{"name":"age","type":["null","int"],"default":null}]}},
		{"name":"date","type":["null","string"],"default":null}]}`
	awkwardTopic = `it's "50%" [a]*?; --`
)

func avroRecord(t *testing.T, topic string, prefix []byte, schema string, value map[string]any) *kgo.Record {
	encoded, err := pulsar.NewAvroSchema(schema, nil).Encode(value)
	must(t, err)
	return &kgo.Record{Topic: topic, Value: slices.Concat(prefix, encoded)}
}

func TestSQLOverTablesInADirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's [a]*")
	c := harness.RunStandalone(t, "--data-dir", dir)
	user := newSQLUser(t, c.Nodes[0])
	checkViews(t, c, user)

	// What a crash leaves in the table's directory is no part of the table.
	var table exportedTable
	user.decode(&table, "export", "table", "orders")
	file := strings.TrimPrefix(table.Files[0].Path, "file://")
	must(t, os.Link(file, filepath.Join(filepath.Dir(file), "stray.parquet")))
	const count, counted = "SELECT count(*) AS n FROM orders;\n", `{"n":2}` + "\n"
	expectLines(t, output(t, user.sql("--json", count), ""), counted)

	expectLines(t, output(t, user.sql("--json"), count+"FROM orders WHERE false;\n"+count), counted+counted)
	expectLines(t, output(t, user.sql("--json", "--file", tempFile(t, count)), ""), counted)
	failing := user.sql("--json", "--topic", "orders", "--file", tempFile(t, count, "FROM empty;", count))
	var complaint strings.Builder
	failing.Stderr = &complaint
	if out, _ := failing.Output(); failing.ProcessState.ExitCode() != 1 || string(out) != counted || !strings.Contains(complaint.String(), "empty does not exist") {
		t.Errorf("a script that fails midway printed %q and %q, with status %d", out, &complaint, failing.ProcessState.ExitCode())
	}
}

func TestSQLOverTablesInMinIO(t *testing.T) {
	minio := harness.RunObjectStore(t, harness.NewMinIO)
	c := harness.Run(t, harness.WithEnv(minio.Env, harness.Standalone("--offload-url", minio.URL)))
	checkViews(t, c, newSQLUser(t, c.Nodes[0], minio.Env...), "--duckdb-flag=-unsigned")

	secure := httptest.NewTLSServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", minio.Nodes[0].HTTPAddr },
	})
	defer secure.Close()
	authority := tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	const query = "SELECT min(n) FROM orders"
	trusting := newSQLUser(t, c.Nodes[0], append(s3test.Env(secure.URL), "AWS_CA_BUNDLE="+authority)...)
	expectLines(t, trusting.duckdb(query, "--duckdb-flag=-unsigned"), sqlRow(1))
	wary := newSQLUser(t, c.Nodes[0], append(s3test.Env(secure.URL), "AWS_CA_BUNDLE=")...)
	out, _ := wary.sql("--duckdb-flag=-unsigned", query).CombinedOutput()
	expectMatch(t, string(out), "(?i)error.*certificate")
}

func checkViews(t *testing.T, c *harness.Cluster, user sqlUser, flags ...string) {
	node, kafka := c.Nodes[0], goClient(t, c)
	awkward := "public/default/" + awkwardTopic
	for _, topic := range []string{"orders", "empty", awkward} {
		user.run("topics", "create", topic)
		user.run("export", "enable", topic)
	}
	write := func(records ...*kgo.Record) {
		must(t, kafka.ProduceSync(bounded(t), records...).FirstErr())
		user.run("export", "flush", "orders")
	}
	write(avroRecord(t, "orders", registerAvro(t, node, "orders", firstOrder), firstOrder, map[string]any{"n": 1, "buyer": map[string]any{"name": "Ann"}}))
	prefix := registerAvro(t, node, "orders", secondOrder)
	write(avroRecord(t, "orders", prefix, secondOrder, map[string]any{"n": int64(1 << 40), "buyer": map[string]any{"name": "Bo", "age": 7}, "date": "today"}),
		&kgo.Record{Topic: "orders", Value: append(prefix, 0xff)})

	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: "pulsar://" + node.PulsarAddr, Logger: log.DefaultNopLogger()})
	must(t, err)
	defer client.Close()
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: "persistent://" + awkward})
	must(t, err)
	_, err = producer.Send(bounded(t), &pulsar.ProducerMessage{Payload: []byte(`{"a":1}`)})
	must(t, err)
	user.run("export", "flush", awkward)
	user.run("export", "flush", "empty")

	const columns = "SELECT column_name, column_type FROM (DESCRIBE "
	for query, want := range map[string]string{
		"SELECT _offset, n, buyer.name, buyer.age, date FROM orders":                 sqlRow(0, 1, "Ann", nil, nil) + sqlRow(1, 1<<40, "Bo", 7, "today"),
		"SELECT n FROM orders WHERE date IS NULL AND buyer.age IS NULL AND n < 5e10": sqlRow(1),
		"SELECT _offset, octet_length(_bytes), _reason <> '' FROM set_aside.orders":  sqlRow(2, 6, true),
		"SELECT count(_offset) FROM empty":                                           sqlRow(0),
		`SELECT _json FROM "` + strings.ReplaceAll(awkwardTopic, `"`, `""`) + `"`:    sqlRow(`{"a":1}`),
		columns + "set_aside.empty)":                                                 user.duckdb(columns+"set_aside.orders)", flags...),
	} {
		t.Log(query)
		expectLines(t, user.duckdb(query, flags...), want)
	}
}
