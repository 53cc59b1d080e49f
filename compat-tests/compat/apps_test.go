package compat

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
)

// appsDir has the sources and the lists of jars for the tests of Kafka's own applications.
const appsDir = "testdata/kafka-apps"

// quietJava keeps an application's log to what explains a failure.
const quietJava = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"

func againstKafka() bool { return os.Getenv("SLUICE_TEST_SERVER") == "kafka" }

// runBrokers starts three nodes of Sluice or, to check the test itself, of Apache Kafka.
func runBrokers(t *testing.T) *harness.Cluster {
	t.Helper()
	if !againstKafka() {
		return harness.RunServe(t, 3)
	}
	return runApacheKafka(t, 3)
}

func runApacheKafka(t *testing.T, nodes int) *harness.Cluster {
	t.Helper()
	return harness.Run(t, harness.WithEnv([]string{"JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1"}, func(dir string) (*harness.Cluster, error) {
		return harness.NewKafka(t.Context(), dir, nodes, "group.initial.rebalance.delay.ms=0",
			"offsets.topic.num.partitions=3", "transaction.state.log.num.partitions=3", "share.coordinator.state.topic.num.partitions=3")
	}))
}

func bootstrapServers(c *harness.Cluster) string { return strings.Join(c.KafkaAddrs(), ",") }

// appJars returns the jars that appsDir/<name>-pom.xml names.
func appJars(t *testing.T, name string) string {
	t.Helper()
	pom, err := os.ReadFile(filepath.Join(appsDir, name+"-pom.xml"))
	noError(t, err)
	jars, err := harness.Classpath(t.Context(), name, pom)
	noError(t, err)
	return jars
}

// withAppClass compiles a class in appsDir, and adds it to a classpath.
func withAppClass(t *testing.T, class, jars string) string {
	t.Helper()
	classes := t.TempDir()
	output(t, harness.Command(bounded(t), "javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", jars, "-d", classes, filepath.Join(appsDir, class+".java")), "")
	return classes + string(filepath.ListSeparator) + jars
}

// tempFile writes a file, and returns its path.
func tempFile(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	noError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o644))
	return path
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// errHopeless, when a check wraps it, ends a wait at once.
var errHopeless = errors.New("waiting will not help")

// waitUntil polls until check returns nil, and fails the test with its last error if it never does.
func waitUntil(t *testing.T, what string, check func(context.Context) error) {
	t.Helper()
	ctx := bounded(t)
	for {
		attempt, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		err := check(attempt)
		cancel()
		if err == nil {
			return
		}
		if errors.Is(err, errHopeless) || ctx.Err() != nil {
			t.Fatalf("waiting until %s: %v", what, err)
		}
		<-time.After(100 * time.Millisecond)
	}
}

// goClient returns franz-go's client, with which these tests feed an application and judge it.
func goClient(t *testing.T, c *harness.Cluster, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(c.KafkaAddrs()...), kgo.MetadataMinAge(100*time.Millisecond))...)
	noError(t, err)
	t.Cleanup(client.Close)
	return client
}

func makeTopics(t *testing.T, c *harness.Cluster, partitions int32, configs map[string]*string, topics ...string) {
	t.Helper()
	made, err := kadm.NewClient(goClient(t, c)).CreateTopics(bounded(t), partitions, -1, configs, topics...)
	noError(t, errors.Join(err, made.Error()))
}

// topicEnds returns the end of each partition, as seen by a reader at one isolation level.
func topicEnds(ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error), topic string) (map[int32]int64, error) {
	listed, err := list(ctx, topic)
	if err := errors.Join(err, listed.Error()); err != nil {
		return nil, err
	}
	if len(listed[topic]) == 0 {
		return nil, fmt.Errorf("%s has no partitions", topic)
	}
	ends := map[int32]int64{}
	listed.Each(func(o kadm.ListedOffset) { ends[o.Partition] = o.Offset })
	return ends, nil
}

// readToEnd reads a topic up to its present end, which a committed read reaches
// only when the transactions that are open now have ended.
func readToEnd(t *testing.T, c *harness.Cluster, topic string, level kgo.IsolationLevel) (records []*kgo.Record) {
	t.Helper()
	client := goClient(t, c, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords(), kgo.FetchMaxWait(200*time.Millisecond))
	defer client.Close()
	var starts, ends map[int32]int64
	waitUntil(t, topic+" has ends", func(ctx context.Context) (err error) {
		if ends, err = topicEnds(ctx, kadm.NewClient(client).ListEndOffsets, topic); err == nil {
			starts, err = topicEnds(ctx, kadm.NewClient(client).ListStartOffsets, topic)
		}
		return err
	})
	for partition, end := range ends {
		if end <= starts[partition] {
			delete(ends, partition)
		}
	}
	for ctx := bounded(t); len(ends) > 0; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("reading %s, short of the ends %v after %d records: %v", topic, ends, len(records), err)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= ends[r.Partition] {
				delete(ends, r.Partition)
			}
		})
	}
	return records
}

// freezeInTransaction stops an application's processes at a moment when a topic has
// records of a transaction that they have not asked to end. It calls feed, which may
// be nil, to give them work.
func freezeInTransaction(t *testing.T, c *harness.Cluster, topic string, feed func(), processes ...*harness.Node) {
	t.Helper()
	client := goClient(t, c)
	defer client.Close()
	admin := kadm.NewClient(client)
	for ctx := bounded(t); ; {
		if feed != nil {
			feed()
		}
		// A transaction lasts milliseconds, so look often, and again once nothing moves.
		err := errors.New("no transaction is open")
		for look := 0; look < 200 && err != nil; look++ {
			err = unstable(ctx, admin, topic)
		}
		if err == nil {
			for _, p := range processes {
				p.Pause()
			}
			if err = ongoing(ctx, admin, topic); err == nil {
				return
			}
			for _, p := range processes {
				p.Resume()
			}
		}
		if ctx.Err() != nil {
			t.Fatalf("never caught a transaction open on %s: %v", topic, err)
		}
	}
}

// unstable returns nil if a topic has records that a committed read may not yet pass.
func unstable(ctx context.Context, admin *kadm.Client, topic string) error {
	ends, err := topicEnds(ctx, admin.ListEndOffsets, topic)
	if err != nil {
		return err
	}
	stable, err := topicEnds(ctx, admin.ListCommittedOffsets, topic)
	if err != nil {
		return err
	}
	for partition, end := range ends {
		if stable[partition] < end {
			return nil
		}
	}
	return errors.New("every partition is stable to its end")
}

// ongoing returns nil if a producer has records in a topic whose fate its coordinator has not been told.
func ongoing(ctx context.Context, admin *kadm.Client, topic string) error {
	// The second look gives a request that was on its way the time to arrive.
	for range 2 {
		listed, err := admin.ListTransactions(ctx, nil, []string{"Ongoing"})
		if err != nil {
			return err
		}
		producers, err := admin.DescribeProducers(ctx, kadm.TopicsSet{topic: nil})
		if err != nil {
			return err
		}
		open := false
		producers.EachProducer(func(p kadm.DescribedProducer) {
			for _, txn := range listed {
				open = open || txn.ProducerID == p.ProducerID && p.CurrentTxnStartOffset >= 0
			}
		})
		if !open {
			return errors.New("no ongoing transaction has written to it")
		}
	}
	return nil
}
