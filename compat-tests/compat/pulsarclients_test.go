package compat

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
)

func TestPulsarsJavaClient(t *testing.T) {
	pom, err := os.ReadFile("testdata/java/pom.xml")
	if err != nil {
		t.Fatal(err)
	}
	jars, err := harness.Classpath(t.Context(), "pulsar-client", pom)
	if err != nil {
		t.Fatal(err)
	}
	sources, err := filepath.Glob("testdata/java/*.java")
	if err != nil {
		t.Fatal(err)
	}
	classes := t.TempDir()
	output(t, harness.Command(bounded(t), "javac", append([]string{"-proc:none", "-cp", jars, "-d", classes}, sources...)...), "")

	program := func(t *testing.T, args ...string) *exec.Cmd {
		return harness.JavaTool(bounded(t), classes+string(filepath.ListSeparator)+jars, "Scenario", args...)
	}
	t.Run("Transactions.failover", func(t *testing.T) {
		nodes := harness.RunServe(t, 3).Nodes
		cmd := program(t, "Transactions.failover", "pulsar://"+nodes[0].PulsarAddr, "http://"+nodes[1].HTTPAddr)
		var complaints strings.Builder
		cmd.Stdout, cmd.Stderr = killer{nodes[2]}, &complaints
		if err := cmd.Run(); err != nil || nodes[2].Running() {
			t.Fatalf("%v; the node is running: %v\n%s", err, nodes[2].Running(), &complaints)
		}
	})
	runSecured(t, program, "Secured.token")
	runScenarios(t, program, "Topics.kafka",
		"Subscriptions.exclusive", "Subscriptions.failover", "Subscriptions.shared", "Subscriptions.keyShared",
		"Subscriptions.stickyKeys", "Subscriptions.batchIndexAcks", "Subscriptions.retryAndDeadLetters",
		"Subscriptions.negativeAcksEndInDeadLetters",
		"Topics.chunks", "Topics.patternWatcher", "Topics.httpServiceUrl", "Topics.readersAndSeeks", "Topics.exclusiveProducers",
		"Transactions.acrossTopics", "Transactions.conflictsAndCumulativeAcks", "Transactions.readerAfterAbortAndTimeout",
		"Schemas.everyType", "Schemas.evolution", "Schemas.policies", "Schemas.retryAndDeadLetters", "Schemas.messagesWithoutAVersion",
		"Admin.tenantsNamespacesAndTopics", "Admin.policies", "Admin.subscriptions", "Admin.offload", "Admin.compaction",
		"Admin.limitsOnClients", "Admin.ratesAndTheCluster")
}

// killer kills a node when a program says that it is under way.
type killer struct{ node *harness.Node }

func (k killer) Write(said []byte) (int, error) {
	if strings.Contains(string(said), "under way") {
		k.node.Kill()
	}
	return len(said), nil
}

// pulsarPython returns an interpreter that has Pulsar's client.
func pulsarPython(t *testing.T) string {
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	venv := filepath.Join(cache, "sluice", "venv")
	python := filepath.Join(venv, "bin", "python")
	if harness.Command(bounded(t), python, "-m", "pip", "--version").Run() != nil {
		output(t, harness.Command(bounded(t), "python3", "-m", "venv", "--clear", venv), "")
	}
	output(t, harness.Command(bounded(t), python, "-m", "pip", "install", "--quiet", "-r", "testdata/python/requirements.txt"), "")
	return python
}

func TestPulsarsPythonClient(t *testing.T) {
	python := pulsarPython(t)
	program := func(t *testing.T, args ...string) *exec.Cmd {
		return harness.Command(bounded(t), python, append([]string{"testdata/python/scenarios.py"}, args...)...)
	}
	runSecured(t, program, "token")
	runScenarios(t, program, "kafka",
		"exclusive", "failover", "shared", "key_shared", "batch_index_acks", "negative_acks", "chunks", "reader_over_http")
}

func TestPulsarsPythonClientWithSchemas(t *testing.T) {
	python, nodes := pulsarPython(t), harness.RunServe(t, 3).Nodes
	for _, scenario := range []string{"avro_evolves", "json_and_strings", "messages_without_a_version"} {
		t.Run(scenario, func(t *testing.T) {
			output(t, harness.Command(bounded(t), python, "testdata/python/schemas.py",
				scenario, "pulsar://"+nodes[0].PulsarAddr, "http://"+nodes[1].HTTPAddr), "")
		})
	}
}

// runSecured runs a scenario against a TLS listener, with a token whose user may use the default namespace.
func runSecured(t *testing.T, program func(*testing.T, ...string) *exec.Cmd, scenario string) {
	t.Run(scenario, func(t *testing.T) {
		c := harness.Run(t, harness.Secured(harness.Standalone()))
		node := c.Nodes[0]
		put(t, node, "/api/v1/users/app", `{}`)
		change(t, node, http.MethodPost, "/admin/v2/namespaces/public/default/permissions/app", `["produce","consume"]`)
		token := func(user string) string {
			var made struct{ Token string }
			if err := json.Unmarshal(change(t, node, http.MethodPost, "/api/v1/users/"+user+"/tokens", `{"lifetimeSeconds":3600}`), &made); err != nil {
				t.Fatal(err)
			}
			return made.Token
		}
		cmd := program(t, scenario, "pulsar+ssl://"+node.PulsarTLSAddr, "http://"+node.HTTPAddr)
		cmd.Env = append(cmd.Environ(), "CA_FILE="+c.PKI.CAFile, "TOKEN="+token("app"), "ADMIN_TOKEN="+token(harness.AdminUser))
		output(t, cmd, "")
	})
}

// runScenarios runs a program once for each scenario, against three nodes. The
// program makes its own assertions, except in the scenario that copies records.
func runScenarios(t *testing.T, program func(*testing.T, ...string) *exec.Cmd, copying string, scenarios ...string) {
	c := harness.RunServe(t, 3, "--offload-url", "file://"+t.TempDir())
	run := func(t *testing.T, scenario string) {
		output(t, program(t, scenario, "pulsar://"+c.Nodes[0].PulsarAddr, "http://"+c.Nodes[1].HTTPAddr), "")
	}
	for _, scenario := range scenarios {
		t.Run(scenario, func(t *testing.T) { run(t, scenario) })
	}
	t.Run(copying, func(t *testing.T) {
		want := writeByKafka(t, c, "from-kafka")
		run(t, copying)
		expectByKafka(t, c, "to-kafka", want)
	})
	for _, node := range c.Nodes {
		expectNothingDiscarded(t, node)
	}
}

// writeByKafka writes a hundred records under each codec and none.
func writeByKafka(t *testing.T, c *harness.Cluster, topic string) (written []*kgo.Record) {
	t.Helper()
	for _, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		client, err := kgo.NewClient(kgo.SeedBrokers(c.KafkaAddrs()...),
			kgo.DefaultProduceTopic(topic), kgo.AllowAutoTopicCreation(), kgo.ProducerBatchCompression(codec))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(client.Close)
		first := len(written)
		for n := first; n < first+100; n++ {
			written = append(written, &kgo.Record{
				Key:       fmt.Append(nil, "clé", n),
				Value:     fmt.Append(nil, n, strings.Repeat("\x00\xff", 50)),
				Headers:   []kgo.RecordHeader{{Key: "number", Value: fmt.Append(nil, n)}},
				Timestamp: time.Now().Add(time.Duration(n-1000) * time.Second).Truncate(time.Millisecond),
			})
		}
		if err := client.ProduceSync(bounded(t), written[first:]...).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	return written
}

func expectByKafka(t *testing.T, c *harness.Cluster, topic string, want []*kgo.Record) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(c.KafkaAddrs()...), kgo.ConsumeTopics(topic))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	var got []*kgo.Record
	for ctx := bounded(t); len(got) < len(want); {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("after %d records: %v", len(got), err)
		}
		got = append(got, fetches.Records()...)
	}
	if len(got) != len(want) {
		t.Fatalf("got %d records, want %d", len(got), len(want))
	}
	fields := func(r *kgo.Record) []any { return []any{r.Offset, r.Key, r.Value, r.Headers, r.Timestamp.UnixMilli()} }
	for i := range want {
		if got, want := fields(got[i]), fields(want[i]); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}
