package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/compat-tests/harness"
)

var update = flag.String("update", "", "write the stored data set of this number anew with today's binary")

const (
	storedSet = "testdata/standalone-1"

	storedGroup   = "readers"
	storedBatches = 40 // of 8 KiB each, in the topics "rolled" and "trimmed"
	storedStart   = 25 // of "trimmed"
	keepForEver   = "retention.ms=-1"
)

// facts are what the server chose when the data set was written.
type facts struct {
	ClusterID string
	TopicID   [16]byte // of "configured"
	Epoch     int32    // of "rolled"
	Producer  producer
	Ledger    int64 // in the message ids of storedOrders
}

func storedConfigs() []string {
	return []string{keepForEver, "retention.bytes=123456789", "max.message.bytes=2000", "segment.index.bytes=4096"}
}

func storedValue(offset int) string { return strings.Repeat(fmt.Sprintf("%8d", offset), 1<<10) }

func storedValues(from, to int) (values []string) {
	for offset := from; offset < to; offset++ {
		values = append(values, storedValue(offset))
	}
	return values
}

func storedCommit() commit { return commit{Offset: 17, Epoch: 3, Metadata: "bookmark"} }

func (c *conn) clusterID() string {
	c.t.Helper()
	return *call[*kmsg.MetadataResponse](c, metadataRequest("rolled")).ClusterID
}

// Users' data outlives the binary that wrote it. The archive is the data
// directory of a standalone node that was killed with SIGKILL.
func TestStoredDataSetOpensWithTodaysBinary(t *testing.T) {
	sluiceOnly(t)
	if *update == "1" {
		writeDataSet(t)
	}
	var was facts
	// The archive grows older than the day for which a producer is remembered by default.
	n := openDataSet(t, storedSet, &was, "--producer-expiry", "876000h")
	c := dial(t, n)

	equal(t, "cluster id", c.clusterID(), was.ClusterID)
	equal(t, "topic id", c.metadata("configured").TopicID, was.TopicID)
	equal(t, "partitions", len(c.metadata("configured").Partitions), 3)
	expectCode(t, "the deleted topic", c.metadata("deleted").ErrorCode, kerr.UnknownTopicOrPartition)
	configs := c.describeConfigs(kmsg.ConfigResourceTypeTopic, "configured")
	for _, config := range storedConfigs() {
		name, want, _ := strings.Cut(config, "=")
		equal(t, name, configs[name], want)
	}
	expectCode(t, "a large batch", c.produce("configured", batchOf(storedValue(0))).ErrorCode, kerr.MessageTooLarge)

	for codec := range codecs {
		want := batchAt(10, 20, 30).compressed(t, codec)
		got := c.fetch(fetchRequest(codec, 0))
		equal(t, codec+" attributes", splitBatches(t, got.RecordBatches)[0].Attributes, want.Attributes)
		tick := strings.Repeat("tick", 50)
		c.expectValues(codec, 0, tick, tick, tick)
		equal(t, codec+" offset by time", c.offset(codec, 15), 1)
	}

	c.expectValues("rolled", 0, storedValues(0, storedBatches)...)
	equal(t, "end of the writer's epoch", c.epochEnd("rolled", was.Epoch).EndOffset, storedBatches)
	for offset := storedBatches - 5; offset < storedBatches; offset++ {
		c.produceAt("rolled", batchOf(storedValue(offset)).from(was.Producer, offset), int64(offset))
	}
	gap := batchOf("gap").from(was.Producer, storedBatches+1)
	expectCode(t, "a skipped sequence", c.produce("rolled", gap).ErrorCode, kerr.OutOfOrderSequenceNumber)
	c.produceAt("rolled", batchOf("new").from(was.Producer, storedBatches), storedBatches)
	if fresh := c.newProducer(); fresh.ID == was.Producer.ID {
		t.Fatalf("producer id %d was issued twice", fresh.ID)
	}

	equal(t, "start of the trimmed log", c.offset("trimmed", earliest), storedStart)
	c.expectValues("trimmed", storedStart, storedValues(storedStart, storedBatches)...)

	c.awaitCoordinator(storedGroup)
	equal(t, "commit", c.committed(storedGroup, "rolled"), storedCommit())

	newApp(t, n).expectPulsarDataSet(was.Ledger)
}

func writeDataSet(t *testing.T) {
	t.Helper()
	n := harness.RunStandalone(t, "--ledger-max-bytes", "64KiB", "--journal-segment-bytes", "1MiB").Nodes[0]
	c := dial(t, n)
	create := func(name string, partitions int32, configs ...string) {
		succeeds(t, "create "+name, c.create(createRequest(name, partitions, configs...)).ErrorCode)
	}
	create("configured", 3, storedConfigs()...)
	for codec := range codecs {
		create(codec, 1, keepForEver)
		c.produceAt(codec, batchAt(10, 20, 30).compressed(t, codec), 0)
	}

	// Each of these logs has several sealed ledgers and an open one.
	p := c.newProducer()
	create("rolled", 1, keepForEver)
	create("trimmed", 1, keepForEver)
	for offset := range storedBatches {
		c.produceAt("rolled", batchOf(storedValue(offset)).from(p, offset), int64(offset))
		c.produceAt("trimmed", batchOf(storedValue(offset)), int64(offset))
	}
	succeeds(t, "trim", c.deleteRecords("trimmed", storedStart).ErrorCode)

	create("deleted", 1)
	c.produceAt("deleted", batchOf("gone"), 0)
	remove := kmsg.NewPtrDeleteTopicsRequest()
	remove.Version, remove.TopicNames = 5, []string{"deleted"}
	succeeds(t, "delete", call[*kmsg.DeleteTopicsResponse](c, remove).Topics[0].ErrorCode)

	c.awaitCoordinator(storedGroup)
	c.commit(storedGroup, "rolled", commit{Offset: 3, Epoch: -1})
	c.commit(storedGroup, "rolled", storedCommit())

	a := newApp(t, n)
	ledger := a.writePulsarDataSet()

	a.saveDataSet(n, storedSet, facts{c.clusterID(), c.metadata("configured").TopicID, c.metadata("rolled").Partitions[0].LeaderEpoch, p, ledger})
}

// saveDataSet kills a node and keeps its data directory, but for the noise that reserves room.
func (a *app) saveDataSet(n *harness.Node, name string, facts any) {
	a.t.Helper()
	text, err := json.Marshal(facts)
	must(a.t, err)
	a.kill(n)
	must(a.t, os.WriteFile(name+".json", append(text, '\n'), 0o644))
	ballast, err := filepath.Glob(filepath.Join(n.DataDir, "*", "ballast"))
	must(a.t, err)
	for _, file := range ballast {
		must(a.t, os.Remove(file))
	}
	pack(a.t, n.DataDir, name+".tar.gz")
}

// openDataSet reads a data set's facts, and starts a node on its data directory.
func openDataSet(t *testing.T, name string, facts any, flags ...string) *harness.Node {
	t.Helper()
	readFacts(t, name, facts)
	return harness.Run(t, onDataSet(t, name, flags...)).Nodes[0]
}

func readFacts(t *testing.T, name string, facts any) {
	t.Helper()
	text, err := os.ReadFile(name + ".json")
	must(t, err)
	must(t, json.Unmarshal(text, facts))
}

func onDataSet(t *testing.T, name string, flags ...string) func(dir string) (*harness.Cluster, error) {
	return func(dir string) (*harness.Cluster, error) {
		cluster, err := harness.NewStandalone(dir, flags...)
		if err == nil {
			unpack(t, name+".tar.gz", cluster.Nodes[0].DataDir)
		}
		return cluster, err
	}
}

func pack(t *testing.T, dir, archive string) {
	t.Helper()
	var packed bytes.Buffer
	zipper, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	must(t, err)
	w := tar.NewWriter(zipper)
	must(t, errors.Join(w.AddFS(os.DirFS(dir)), w.Close(), zipper.Close()))
	must(t, os.WriteFile(archive, packed.Bytes(), 0o644))
}

func unpack(t *testing.T, archive, dir string) {
	t.Helper()
	packed, err := os.ReadFile(archive)
	must(t, err)
	unzipper, err := gzip.NewReader(bytes.NewReader(packed))
	must(t, err)
	must(t, os.MkdirAll(dir, 0o700))
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	for r := tar.NewReader(unzipper); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		must(t, err)
		if header.Typeflag == tar.TypeDir {
			must(t, root.MkdirAll(filepath.Clean(header.Name), 0o700))
			continue
		}
		file, err := root.Create(header.Name)
		must(t, err)
		_, err = io.Copy(file, r)
		must(t, errors.Join(err, file.Close()))
	}
}
