package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
	"sluice/offload/offloadtest/s3test"
)

// The gateway that exports is killed between writing a file and committing it, and the next between committing and publishing.
func TestExportOfAnOffloadedTopicSurvivesKilledGateways(t *testing.T) {
	sluiceOnly(t)
	bucket := s3test.Start()
	t.Cleanup(bucket.Close)
	c := harness.Run(t, harness.WithEnv(bucket.Env(), func(dir string) (*harness.Cluster, error) {
		return harness.NewRoles(dir, []string{"metadata,bookie", "gateway", "gateway"}, strings.Fields(
			"--ensemble 1 --write-quorum 1 --ack-quorum 1 --default-partitions 2 --offload-delete-lag 0 --offload-url s3://"+s3test.Bucket+"/data")...)
	}))
	gateways := c.Nodes[1:]
	commandLine(t, gateways[0], strings.Repeat("{}\n", 100), "produce orders")
	producer := newClient(t, c.KafkaAddrs(), kgo.TransactionalID("orders"), kgo.DefaultProduceTopic("orders"))
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(bounded(t), kgo.StringRecord("{}")).FirstErr())
		must(t, producer.EndTransaction(bounded(t), outcome))
	}
	commandLine(t, gateways[0], "", "topics offload orders -w")
	eventually(t, func() error {
		if ledgers := commandLine(t, gateways[0], "", "ledgers list orders --json"); !strings.Contains(ledgers, `"bucket"`) {
			return fmt.Errorf("no ledger has left the bookie: %s", ledgers)
		}
		return nil
	})

	stopAt := func(suffix string, landed bool) (await func()) {
		var reached atomic.Bool
		bucket.Inject(func(c s3test.Call) s3test.Fault {
			if c.Op != "PutObject" || !strings.HasSuffix(c.Key, suffix) {
				return s3test.Fault{}
			}
			reached.Store(true)
			return s3test.Fault{Hang: true, Landed: landed}
		})
		return func() {
			eventually(t, func() error {
				if !reached.Load() {
					return fmt.Errorf("the export has not written %s", suffix)
				}
				return nil
			})
		}
	}
	await := stopAt(".parquet", true)
	commandLine(t, gateways[0], "", "export enable orders")
	await()
	await = stopAt("/v2.metadata.json", false)
	for _, n := range gateways {
		running, err := n.Metric(t.Context(), `sluice_export_topics{state="running"}`)
		if must(t, err); running == 1 {
			n.Kill()
			break
		}
	}
	await()
	for _, n := range gateways {
		n.Kill()
	}
	bucket.Inject(nil)
	last := gateways[0]
	must(t, last.Start(bounded(t)))

	var status struct{ Rows, SetAside, Missed int }
	must(t, json.Unmarshal([]byte(commandLine(t, last, "", "export flush orders --json")), &status))
	equal(t, "the status", fmt.Sprint(status), "{101 0 0}")
	var table struct {
		Location string
		Files    []struct {
			Path string
			Rows int
		}
	}
	must(t, json.Unmarshal([]byte(commandLine(t, last, "", "export table orders --json")), &table))
	rows := 0
	for _, f := range table.Files {
		rows += f.Rows
	}
	equal(t, "the files' rows", rows, 101)
	equal(t, "the hint", string(bucket.Bytes(strings.TrimPrefix(table.Location, "s3://"+s3test.Bucket+"/")+"/metadata/version-hint.text")), "2")
	eventually(t, func() error {
		if kept := slices.DeleteFunc(bucket.Keys(), func(key string) bool { return !strings.HasSuffix(key, ".parquet") }); len(kept) != len(table.Files) {
			return fmt.Errorf("the bucket has %v, and the table %v", kept, table.Files)
		}
		return nil
	})
	commandLine(t, last, "", "export disable orders")
	if list, held := commandLine(t, last, "", "export list"), commandLine(t, last, "", "subscriptions list orders"); !strings.Contains(list, "disabled") || strings.Contains(held, "sluice-export") {
		t.Fatalf("the exports are %s and the subscriptions %s", list, held)
	}
}
