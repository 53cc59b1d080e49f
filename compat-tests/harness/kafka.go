package harness

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

//go:embed pom.xml
var pom []byte

// KafkaClasspath returns the jars of Apache Kafka's broker and tools.
func KafkaClasspath(ctx context.Context) (string, error) { return Classpath(ctx, "kafka", pom) }

//go:embed connect-pom.xml
var connectPom []byte

// ConnectClasspath returns the jars of Kafka Connect and MirrorMaker 2.
func ConnectClasspath(ctx context.Context) (string, error) {
	return Classpath(ctx, "connect", connectPom)
}

// KafkaTool returns a command that runs one of Kafka's main classes.
func KafkaTool(ctx context.Context, class string, args ...string) (*exec.Cmd, error) {
	classpath, err := KafkaClasspath(ctx)
	if err != nil {
		return nil, err
	}
	return JavaTool(ctx, classpath, class, args...), nil
}

// NewKafka lays out and formats Apache Kafka nodes that are each broker and KRaft
// controller. Properties are "name=value". The rest are Kafka's defaults, except
// that a topic has a copy on each node, up to three, and needs a majority of them.
func NewKafka(ctx context.Context, dir string, nodes int, properties ...string) (*Cluster, error) {
	classpath, err := KafkaClasspath(ctx)
	if err != nil {
		return nil, err
	}
	c, addrs, err := newCluster(dir, nodes, 2)
	if err != nil {
		return nil, err
	}
	var voters []string
	for i, n := range c.Nodes {
		voters = append(voters, fmt.Sprintf("%d@%s", n.ID, addrs[i][1]))
	}
	copies := min(nodes, 3)
	for i, n := range c.Nodes {
		n.KafkaAddr, n.probe = addrs[i][0], func(ctx context.Context) error { return n.seesBrokers(ctx, nodes) }
		file := n.DataDir + ".properties"
		// The heap and collector are those of Kafka's own start script.
		n.argv = []string{
			java, "-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
			"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-cp", classpath, "kafka.Kafka", file,
		}
		lines := append([]string{
			"process.roles=broker,controller",
			fmt.Sprint("node.id=", n.ID),
			"log.dirs=" + n.DataDir,
			"listeners=PLAINTEXT://" + n.KafkaAddr + ",CONTROLLER://" + addrs[i][1],
			"advertised.listeners=PLAINTEXT://" + n.KafkaAddr,
			"controller.listener.names=CONTROLLER",
			"controller.quorum.voters=" + strings.Join(voters, ","),
			fmt.Sprint("default.replication.factor=", copies),
			fmt.Sprint("min.insync.replicas=", copies/2+1),
			fmt.Sprint("offsets.topic.replication.factor=", copies),
			fmt.Sprint("transaction.state.log.replication.factor=", copies),
			fmt.Sprint("transaction.state.log.min.isr=", copies/2+1),
		}, properties...)
		if err := formatKafka(ctx, file, lines); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// NewSmallKafka is NewKafka for tests that share a machine with much else, and cannot wait
// for Kafka's chores. Its nodes have small JVMs, and miss a dead one within seconds.
func NewSmallKafka(ctx context.Context, dir string, nodes int, properties ...string) (*Cluster, error) {
	classpath, err := KafkaClasspath(ctx)
	if err != nil {
		return nil, err
	}
	c, err := NewKafka(ctx, dir, nodes, append([]string{
		"num.network.threads=2", "num.io.threads=4", "background.threads=2", "log.cleaner.dedupe.buffer.size=2097152",
		"offsets.topic.num.partitions=2", "transaction.state.log.num.partitions=2", "group.initial.rebalance.delay.ms=0",
		"broker.heartbeat.interval.ms=500", "broker.session.timeout.ms=6000", "initial.broker.registration.timeout.ms=180000",
		"log.initial.task.delay.ms=0", "log.retention.check.interval.ms=500", "log.cleaner.backoff.ms=500",
	}, properties...)...)
	if err != nil {
		return nil, err
	}
	for _, n := range c.Nodes {
		n.argv = slices.Concat([]string{java, "-Djava.io.tmpdir=" + dir}, shortLived(classpath), n.argv[slices.Index(n.argv, "kafka.Kafka"):])
	}
	return c, nil
}

func formatKafka(ctx context.Context, file string, properties []string) error {
	if err := os.WriteFile(file, []byte(strings.Join(properties, "\n")+"\n"), 0o644); err != nil {
		return err
	}
	const clusterID = "c2x1aWNlLXRlc3RzLTAwMA" // any 16 bytes in base64
	format, err := KafkaTool(ctx, "kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", file)
	if err != nil {
		return err
	}
	if out, err := format.CombinedOutput(); err != nil {
		return fmt.Errorf("format Kafka's storage: %w\n%s", err, out)
	}
	return nil
}

// seesBrokers stands in for /readyz, which Kafka lacks.
func (n *Node) seesBrokers(ctx context.Context, want int) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(n.KafkaAddr))
	if err != nil {
		return err
	}
	defer client.Close()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{}
	resp, err := req.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	if len(resp.Brokers) < want {
		return fmt.Errorf("it knows %d of %d brokers", len(resp.Brokers), want)
	}
	return nil
}
