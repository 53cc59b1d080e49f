package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
	"sluice/offload/offloadtest/s3test"
)

const (
	storedSet4 = "testdata/standalone-4"
	// storedSource is the address of the data set's source. No other test has the host, and nothing answers there when the set is opened.
	storedSource = "127.0.0.77:19092"
)

// facts4 has the bucket that the fourth data set's table is in.
type facts4 struct{ Objects map[string][]byte }

func expectPrinted(t *testing.T, n *harness.Node, line string, wants ...string) {
	t.Helper()
	got := strings.Join(strings.Fields(commandLine(t, n, "", line)), "")
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("sluice %s printed %s, which lacks %s", line, got, want)
		}
	}
}

func textFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestFourthStoredDataSetOpensWithTodaysBinary(t *testing.T) {
	sluiceOnly(t)
	if *update == "4" {
		writeDataSet4(t)
	}
	var was facts4
	readFacts(t, storedSet4, &was)
	bucket := s3test.Start()
	t.Cleanup(bucket.Close)
	for key, data := range was.Objects {
		bucket.Put(key, data)
	}
	n := harness.Run(t, harness.WithEnv(bucket.Env(), onDataSet(t, storedSet4))).Nodes[0]
	a, c := newApp(t, n), dial(t, n)

	expectPrinted(t, n, "schemas versions order-value --deleted", "money.proto")
	expectPrinted(t, n, "schemas show order-value", "Moneytotal=1")
	expectPrinted(t, n, "schemas level order-value", "FULL_TRANSITIVE")
	expectPrinted(t, n, "schemas show --id 4", `"required":["a"]`)
	expectPrinted(t, n, "schemas register new "+textFile(t, "new.avsc", `"string"`)+" --json", `"id":5`)
	options := sharing("parcels", "typed")
	options.Schema = parcelSchema("long")
	m, err := a.subscribe(options).Receive(bounded(t))
	must(t, err)
	var got parcel
	must(t, m.GetSchemaValue(&got))
	equal(t, "a typed message", got, parcel{7})
	c.expectValues("parcels", 0, "\x00\x00\x00\x00\x01\x0e", "\x00\x00\x00\x00\x01\x10")
	expectCode(t, "a record with no schema", c.produce("parcels", batchOf("plain")).ErrorCode, kerr.InvalidRecord)

	// The table goes on from its last commit, with the record that was waiting and a new one.
	c.produceAt("parcels", batchOf("\x00\x00\x00\x00\x01\x12"), 2)
	commandLine(t, n, "", "export flush parcels")
	expectPrinted(t, n, "export status parcels --json", `"rows":3`, `"setAside":0`, `"missed":0`)
	var table struct{ Files []struct{ Path string } }
	must(t, json.Unmarshal([]byte(commandLine(t, n, "", "export table parcels --json")), &table))
	if kept := func(f struct{ Path string }) bool {
		return was.Objects[strings.TrimPrefix(f.Path, "s3://"+s3test.Bucket+"/")] != nil
	}; !slices.ContainsFunc(table.Files, kept) {
		t.Errorf("the table has none of its stored files: %v", table.Files)
	}

	expectPrinted(t, n, "migrate status --json", `"topic":"following","state":"replaying"`, `"topic":"promoted","state":"promoted"`, `"topic":"returned","state":"rolled-back"`)
	a.expect(a.subscribe(sharing("following", "late")), "committed")
	c.awaitCoordinator(storedGroup)
	equal(t, "a copied commit", c.committed(storedGroup, "following"), commit{Offset: 2, Epoch: -1, Metadata: "bookmark"})
	c.produceAt("promoted", batchOf("new"), 1)
	expectCode(t, "a write after a rollback", c.produce("returned", batchOf("new")).ErrorCode, kerr.PolicyViolation)
}

func writeDataSet4(t *testing.T) {
	t.Helper()
	bucket := s3test.Start()
	t.Cleanup(bucket.Close)
	n := harness.Run(t, harness.WithEnv(bucket.Env(), func(dir string) (*harness.Cluster, error) {
		return harness.NewStandalone(dir, "--journal-segment-bytes", "1MiB")
	})).Nodes[0]
	a := newApp(t, n)
	succeeds(t, "create", a.kafka().create(createRequest("parcels", 1, keepForEver, "sluice.schema.validation=true", "sluice.schema.prefix=true")).ErrorCode)
	typed := a.producer(pulsar.ProducerOptions{Topic: "parcels", Schema: parcelSchema("long")})
	a.publish(typed, &pulsar.ProducerMessage{Value: parcel{7}})
	for _, line := range []string{
		"schemas register money.proto " + textFile(t, "money.proto", `syntax = "proto3"; message Money { int64 cents = 1; }`),
		"schemas register order-value -r money.proto=money.proto " + textFile(t, "order.proto", `syntax = "proto3"; import "money.proto"; message Order { Money total = 1; }`),
		"schemas level order-value --set FULL_TRANSITIVE",
		"schemas register gone " + textFile(t, "gone.json", `{"type":"object","required":["a"]}`),
		"schemas remove gone",
		"export enable parcels --commit-interval 1h --url s3://" + s3test.Bucket + "/lake",
		"export flush parcels",
	} {
		commandLine(t, n, "", line)
	}
	a.publish(typed, &pulsar.ProducerMessage{Value: parcel{8}})
	migrateIntoDataSet(t, n)

	was := facts4{Objects: map[string][]byte{}}
	for _, key := range bucket.Keys() {
		was.Objects[key] = bucket.Bytes(key)
	}
	a.saveDataSet(n, storedSet4, was)
}

func migrateIntoDataSet(t *testing.T, n *harness.Node) {
	from := harness.RunStandalone(t).Nodes[0]
	c := dial(t, from)
	for _, name := range []string{"following", "promoted", "returned"} {
		succeeds(t, "create "+name, c.create(createRequest(name, 1, keepForEver)).ErrorCode)
	}
	c.produceAt("promoted", batchOf("old"), 0)
	producer := newClient(t, []string{from.KafkaAddr}, kgo.TransactionalID("writer"), kgo.DefaultProduceTopic("following"))
	for _, commits := range []bool{false, true} {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(bounded(t), kgo.StringRecord(map[bool]string{false: "aborted", true: "committed"}[commits])).FirstErr())
		must(t, producer.EndTransaction(bounded(t), kgo.TransactionEndTry(commits)))
	}
	eventually(t, func() error {
		if end := c.offset("following", latest); end != 4 {
			return fmt.Errorf("the source ends at %d", end)
		}
		return nil
	})
	c.awaitCoordinator(storedGroup)
	c.commit(storedGroup, "following", commit{Offset: 2, Epoch: 1, Metadata: "bookmark"})

	door, err := net.Listen("tcp", storedSource)
	must(t, err)
	t.Cleanup(func() { door.Close() })
	go func() {
		for in, err := door.Accept(); err == nil; in, err = door.Accept() {
			if out, err := net.Dial("tcp", from.KafkaAddr); err == nil {
				go func() { _, _ = io.Copy(in, out); in.Close() }()
				go func() { _, _ = io.Copy(out, in); out.Close() }()
			}
		}
	}()
	for _, line := range []string{"start --source " + storedSource, "verify", "promote --topics promoted --quiet-for 1s", "rollback --topics returned"} {
		commandLine(t, n, "", "migrate "+line)
	}
}
