package compat

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func checkTopicsTool(k *kafkaTools) {
	k.run(topicsTool, "--create --topic managed --partitions 2 --replication-factor 3 --config retention.ms=3600000", `^Created topic managed`)
	k.refused(topicsTool, "--create --topic managed", `already exists`)
	k.run(topicsTool, "--alter --topic managed --partitions 4")
	k.await(topicsTool, "--describe --topic managed", `PartitionCount: 4\b`, `retention.ms=3600000`, `Partition: 3\s+Leader: [123]\b`)
	for _, trouble := range []string{"unavailable", "under-replicated", "under-min-isr"} {
		expectLines(k.T, k.run(topicsTool, "--describe --"+trouble+"-partitions"), "")
	}
	k.run(topicsTool, "--list", `^managed$`)
	k.run(topicsTool, "--delete --topic managed")
	k.await(topicsTool, "--list --topic managed", `\A\s*\z`)
}

func checkConfigsTool(k *kafkaTools) {
	const topic, group = "--entity-type topics --entity-name tuned ", "--entity-type groups --entity-name tuners "
	k.run(topicsTool, "--create --topic tuned --config retention.ms=1000")
	k.run(configsTool, topic+"--alter --add-config max.message.bytes=2048 --delete-config retention.ms", `^Completed updating`)
	k.await(configsTool, topic+"--describe", `are:\n\s+max.message.bytes=2048 .*\s*\z`)
	k.run(configsTool, topic+"--describe --all", `^\s+retention.ms=604800000 `)
	k.refused(configsTool, topic+"--alter --add-config retention.ms=soon", `InvalidConfigurationException.*retention.ms`)

	k.run(configsTool, "--entity-type brokers --entity-name 2 --describe --all", `^\s+num.partitions=1 `)
	k.run(configsTool, "--entity-type brokers --describe", `^Dynamic configs for broker 1 are`, `^Dynamic configs for broker 3 are`)

	k.run(configsTool, group+"--alter --add-config consumer.session.timeout.ms=50000,share.record.lock.duration.ms=20000", `^Completed updating`)
	k.await(configsTool, group+"--describe", `^\s+consumer.session.timeout.ms=50000 `, `^\s+share.record.lock.duration.ms=20000 `)
	k.run(configsTool, group+"--alter --delete-config consumer.session.timeout.ms")
	k.await(configsTool, group+"--describe --all", `^\s+consumer.session.timeout.ms=45000 `, `^\s+share.auto.offset.reset=latest `)
	k.run(configsTool, "--entity-type groups --describe", `group tuners are:\n\s+share.record.lock.duration.ms=20000 `)
	k.refused(configsTool, group+"--alter --add-config share.auto.offset.reset=never", `InvalidConfigurationException.*share.auto.offset.reset`)
}

func checkConsoleTools(k *kafkaTools) {
	const (
		produce = "--topic lines --reader-property parse.key=true --reader-property key.separator=: --compression-codec "
		consume = "--topic lines --group readers --from-beginning --formatter-property print.key=true --formatter-property key.separator=: --max-messages 20"
	)
	k.run(topicsTool, "--create --topic lines --partitions 3")
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		lines := keyedLines(codec, 20)
		if r := k.try(consoleProducer, produce+codec, lines); r.Status != 0 {
			k.Fatalf("%+v", r)
		}
		expectLines(k.T, k.run(consoleConsumer, consume), lines) // the group resumes where it stopped
	}
}

func checkOffsetsTool(k *kafkaTools) {
	k.fill("timed", 2, 10)
	for at, want := range map[string]int{
		"earliest": 0, "latest": 10, "max-timestamp": 9, "earliest-local": 0,
		fmt.Sprint(filledAt.Add(3500 * time.Millisecond).UnixMilli()): 4,
	} {
		expectLines(k.T, k.run(offsetsTool, "--topic timed --time "+at), fmt.Sprintf("timed:0:%d\ntimed:1:%[1]d\n", want))
	}
	expectLines(k.T, k.run(offsetsTool, "--topic-partitions tim.*:1"), "timed:1:10\n")
	expectLines(k.T, k.run(offsetsTool, fmt.Sprint("--topic timed --time ", time.Now().UnixMilli())), "")
}

func checkDeleteRecordsTool(k *kafkaTools) {
	k.fill("pruned", 3, 10)
	k.refused(deleteRecordsTool, "--offset-json-file "+tempFile(k.T, `{"version": 1, "partitions": [
		{"topic": "pruned", "partition": 0, "offset": 7},
		{"topic": "pruned", "partition": 1, "offset": -1},
		{"topic": "pruned", "partition": 2, "offset": 11}]}`), `pruned-2\s+error: .*OffsetOutOfRangeException`)
	expectLines(k.T, k.run(offsetsTool, "--topic pruned --time earliest"), "pruned:0:7\npruned:1:10\npruned:2:0\n")
	k.run(deleteRecordsTool, "--offset-json-file "+tempFile(k.T, `{"version": 1, "partitions": [{"topic": "pruned", "partition": 0, "offset": 8}]}`),
		`pruned-0\s+low_watermark: 8$`)
	expectLines(k.T, k.run(consoleConsumer, "--topic pruned --partition 0 --offset earliest --max-messages 2"), "0/8\n0/9\n")
}

func checkLogDirsTool(k *kafkaTools) {
	const size = 100_000
	makeTopics(k.T, k.brokers, 2, nil, "sized")
	client := goClient(k.T, k.brokers, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	noError(k.T, client.ProduceSync(bounded(k.T), &kgo.Record{Topic: "sized", Partition: 1, Value: make([]byte, size)}).FirstErr())

	var report struct {
		Brokers []struct {
			Broker  int32
			LogDirs []struct {
				Error      *string
				Partitions []struct {
					Partition string
					Size      int
				}
			}
		}
	}
	out := k.run(logDirsTool, "--describe --topic-list sized", `^Received log directory information from brokers \d,\d,\d$`)
	_, object, _ := strings.Cut(out, "{")
	noError(k.T, json.Unmarshal([]byte("{"+object), &report))
	sizes := map[string]int{}
	for _, b := range report.Brokers {
		for _, dir := range b.LogDirs {
			if dir.Error != nil {
				k.Error(*dir.Error)
			}
			for _, p := range dir.Partitions {
				sizes[fmt.Sprint(p.Partition, "@", b.Broker)] = p.Size
			}
		}
	}
	topics, err := kadm.NewClient(client).ListTopics(bounded(k.T), "sized")
	noError(k.T, err)
	for p, least := range []int{0, size} {
		got, listed := sizes[fmt.Sprintf("sized-%d@%d", p, topics["sized"].Partitions[int32(p)].Leader)]
		if !listed || got < least || got > least+least/100 {
			k.Fatalf("want about %d bytes on the leader of partition %d:\n%s", least, p, out)
		}
	}
}

func checkFeaturesTool(k *kafkaTools) {
	out := k.run(featuresTool, "describe")
	for feature, level := range map[string]int{"transaction.version": 2, "group.version": 1, "share.version": 1} {
		expectMatch(k.T, out, fmt.Sprintf(`^Feature: %s\s.*FinalizedVersionLevel: [%d-9]\s`, regexp.QuoteMeta(feature), level))
	}
}

func checkProducerPerfTool(k *kafkaTools) {
	const records = 5000
	for topic, args := range map[string]string{"loaded": "", "transacted": " --transactional-id load --transaction-duration-ms 20"} {
		makeTopics(k.T, k.brokers, 3, nil, topic)
		k.run(producerPerfTool, fmt.Sprint("--record-size 200 --throughput 5000 --num-records ", records, " --topic ", topic, args),
			fmt.Sprint("^", records, ` records sent, .* 99.9th`))
		if got := len(readToEnd(k.T, k.brokers, topic, kgo.ReadCommitted())); got != records {
			k.Errorf("%s has %d committed records, want %d", topic, got, records)
		}
	}
	k.await(transactionsTool, "list", `^load\s.*\sCompleteCommit`)
}

// perfTimeout is how long a perf-test tool waits for a record, for a machine under load.
const perfTimeout = " --timeout 60000"

func checkConsumerPerfTool(k *kafkaTools) {
	k.fill("drained", 3, 1000)
	for _, protocol := range []string{"classic", "consumer"} {
		k.run(consumerPerfTool, "--topic drained --num-records 3000 --group drain-"+protocol+" --command-property group.protocol="+protocol+perfTimeout,
			`^([^,]+, ){4}3000, `)
	}
}

func checkSharePerfTool(k *kafkaTools) {
	k.fill("worked", 3, 1000)
	k.shareFromEarliest("workers")
	k.run(sharePerfTool, "--topic worked --num-records 3000 --group workers --threads 2"+perfTimeout, `^([^,]+, ){5}3000, `)
}
