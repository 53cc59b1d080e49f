package compat

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

// Each tool is the class behind one of the scripts in Kafka's bin directory.
const (
	consoleProducer      = "org.apache.kafka.tools.ConsoleProducer"
	consoleConsumer      = "org.apache.kafka.tools.consumer.ConsoleConsumer"
	consoleShareConsumer = "org.apache.kafka.tools.consumer.ConsoleShareConsumer"
	topicsTool           = "org.apache.kafka.tools.TopicCommand"
	configsTool          = "org.apache.kafka.tools.ConfigCommand"
	groupsTool           = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
	shareGroupsTool      = "org.apache.kafka.tools.consumer.group.ShareGroupCommand"
	allGroupsTool        = "org.apache.kafka.tools.GroupsCommand"
	transactionsTool     = "org.apache.kafka.tools.TransactionsCommand"
	offsetsTool          = "org.apache.kafka.tools.GetOffsetShell"
	deleteRecordsTool    = "org.apache.kafka.tools.DeleteRecordsCommand"
	logDirsTool          = "org.apache.kafka.tools.LogDirsCommand"
	featuresTool         = "org.apache.kafka.tools.FeatureCommand"
	producerPerfTool     = "org.apache.kafka.tools.ProducerPerformance"
	consumerPerfTool     = "org.apache.kafka.tools.ConsumerPerformance"
	sharePerfTool        = "org.apache.kafka.tools.ShareConsumerPerformance"
)

func TestKafkasJavaTools(t *testing.T) {
	brokers := runBrokers(t)
	k := startToolsFor(t, brokers, brokers.KafkaAddrs()[0])
	for _, c := range []struct {
		script string
		check  func(*kafkaTools)
		did    string
	}{
		{"topics", checkTopicsTool, "Create, alter, describe, list and delete"},
		{"configs", checkConfigsTool, "Describe and alter a topic's and a group's; describe a broker's"},
		{"console-producer", checkConsoleTools, "Keyed lines under each codec, which `kafka-console-consumer` reads back"},
		{"get-offsets", checkOffsetsTool, "Earliest, latest, by time and at the largest timestamp"},
		{"delete-records", checkDeleteRecordsTool, "Up to an offset and to the end"},
		{"log-dirs", checkLogDirsTool, "Each partition's size, on its leader"},
		{"features", checkFeaturesTool, "Describe"},
		{"consumer-groups", checkConsumerGroupsTool, "List, describe, reset and delete offsets, and delete, for groups of the classic and the consumer protocol"},
		{"share-groups", checkShareGroupsTool, "List, describe, reset and delete offsets, and delete, with `kafka-console-share-consumer` as a member"},
		{"transactions", checkTransactionsTool, "List, describe, describe-producers, find-hanging, abort and forceTerminateTransaction"},
		{"producer-perf-test", checkProducerPerfTool, "With and without transactions"},
		{"consumer-perf-test", checkConsumerPerfTool, "With each group protocol"},
		{"share-consumer-perf-test", checkSharePerfTool, "Two members"},
	} {
		t.Run(c.script, func(t *testing.T) {
			c.check(&kafkaTools{t, k})
			support.Application(t, "`kafka-"+c.script+"`", "4.4.0", c.did)
		})
	}
}

// A toolsJVM runs Tools.java, beside the cluster that the tools are for.
type toolsJVM struct {
	brokers   *harness.Cluster
	bootstrap string
	calls     *json.Encoder
	results   *json.Decoder
	kill      func()
}

func startToolsFor(t *testing.T, brokers *harness.Cluster, bootstrap string, env ...string) *toolsJVM {
	jars, err := harness.KafkaClasspath(t.Context())
	noError(t, err)
	ctx, kill := context.WithCancel(t.Context())
	cmd := harness.JavaTool(ctx, withAppClass(t, "Tools", jars), "Tools")
	cmd.Stderr, cmd.Env = os.Stderr, append(cmd.Env, env...)
	calls, err := cmd.StdinPipe()
	noError(t, err)
	results, err := cmd.StdoutPipe()
	noError(t, err)
	noError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // killed by then
	return &toolsJVM{brokers, bootstrap, json.NewEncoder(calls), json.NewDecoder(results), kill}
}

// kafkaTools runs the tools for one subtest.
type kafkaTools struct {
	*testing.T
	*toolsJVM
}

type toolResult struct {
	Status   int
	Out, Err string
}

func (k *kafkaTools) try(tool, args, input string) (result toolResult) {
	k.Helper()
	defer context.AfterFunc(bounded(k.T), k.kill)()
	argv := strings.Fields("--bootstrap-server " + k.bootstrap + " " + args)
	noError(k.T, k.calls.Encode(map[string]any{"tool": tool, "args": argv, "input": input}))
	if err := k.results.Decode(&result); err != nil {
		k.Fatalf("%s %s did not finish: %v", tool, args, err)
	}
	return result
}

// run returns what a tool prints, which must match each pattern.
func (k *kafkaTools) run(tool, args string, patterns ...string) string {
	k.Helper()
	r := k.try(tool, args, "")
	// Some tools report a failure only in words.
	if r.Status != 0 || strings.Contains(r.Out+r.Err, "Exception") || strings.Contains(r.Out+r.Err, "Error") {
		k.Fatalf("%s %s exited with %d:\n%.4000s\n%.4000s", tool, args, r.Status, r.Out, r.Err)
	}
	expectMatch(k.T, r.Out, patterns...)
	return r.Out
}

// await repeats a call until what it prints matches each pattern.
func (k *kafkaTools) await(tool, args string, patterns ...string) {
	k.Helper()
	waitUntil(k.T, tool+" "+args+" is as expected", func(context.Context) error {
		r := k.try(tool, args, "")
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)" + pattern).MatchString(r.Out) {
				return fmt.Errorf("nothing matches %s in:\n%s%s", pattern, r.Out, r.Err)
			}
		}
		return nil
	})
}

// refused requires a tool to give a reason that matches pattern.
func (k *kafkaTools) refused(tool, args, pattern string) {
	k.Helper()
	r := k.try(tool, args, "")
	expectMatch(k.T, r.Out+r.Err, pattern)
}

// filledAt is the time of the first record that fill writes to a partition. Each next one is a second later.
var filledAt = time.Now().Add(-time.Hour).Truncate(time.Second)

// fill makes a topic with count records in each partition, and returns their values as lines.
func (k *kafkaTools) fill(topic string, partitions, count int) (lines string) {
	k.Helper()
	makeTopics(k.T, k.brokers, int32(partitions), nil, topic)
	var records []*kgo.Record
	for i := range partitions * count {
		p, offset := i/count, i%count
		value := fmt.Sprintf("%d/%d", p, offset)
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(p), Value: []byte(value), Timestamp: filledAt.Add(time.Duration(offset) * time.Second)})
		lines += value + "\n"
	}
	noError(k.T, goClient(k.T, k.brokers, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(bounded(k.T), records...).FirstErr())
	return lines
}
