package compat

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

const connectVersion = "4.3.2"

func TestConnectResumesFromItsTopics(t *testing.T) {
	p := startFilePipeline(t)
	p.write(2000)
	p.awaitSink()

	// With every worker gone, only the topics know the connectors and how far they got.
	for _, worker := range p.workers.Nodes {
		noError(t, worker.Stop(bounded(t)))
	}
	p.write(2000)
	noError(t, p.workers.Start(t.Context()))
	p.awaitSink()

	p.brokers.Nodes[0].Kill()
	p.write(2000)
	p.awaitSink()

	p.expectEachLineOnce("the topic", p.topicLines())
	p.expectEachLineOnce("the sink's file", p.sinkLines())
	support.Application(t, "Kafka Connect", connectVersion,
		"Two workers in distributed mode copy a file to a topic and on to a file, each line once, through a restart of both and the loss of a node")
}

func TestConnectSourceIsExactlyOnceThroughKills(t *testing.T) {
	// Without a shorter session, the sink's group waits 45 s for a killed member.
	p := startFilePipeline(t, "exactly.once.source.support=enabled", "consumer.session.timeout.ms=10000")
	p.write(2000)
	p.awaitSink()

	busy := func() { p.write(500) }
	freezeInTransaction(t, p.brokers, "lines", busy, p.workers.Nodes...)
	p.workers.Kill()
	p.write(2000)
	noError(t, p.workers.Start(t.Context()))
	p.awaitSink()

	for _, node := range p.brokers.Nodes {
		busy()
		node.Kill()
		busy()
		p.awaitSink()
		noError(t, node.Start(t.Context()))
	}

	p.expectEachLineOnce("the topic", p.topicLines())
	if all := readToEnd(t, p.brokers, "lines", kgo.ReadUncommitted()); len(all) <= len(p.written) {
		t.Fatalf("the topic has %d records for %d lines, so the kill aborted nothing", len(all), len(p.written))
	}
	// A sink that is killed repeats what it had not committed.
	p.expectEachLineOnce("the sink's file, less repeats", slices.Compact(slices.Sorted(slices.Values(p.sinkLines()))))
	support.Application(t, "Kafka Connect, exactly-once source", connectVersion,
		"Each line is committed once, with both workers killed inside a transaction and each node killed in turn")
}

// A filePipeline is two Connect workers that copy a file to the topic "lines", and that to another file.
type filePipeline struct {
	t                *testing.T
	brokers, workers *harness.Cluster
	source, sink     string
	written          []string
}

func startFilePipeline(t *testing.T, properties ...string) *filePipeline {
	jars, err := harness.ConnectClasspath(t.Context())
	noError(t, err)
	p := &filePipeline{t: t, brokers: runBrokers(t), source: tempFile(t), sink: tempFile(t)}
	p.workers = harness.Run(t, func(dir string) (*harness.Cluster, error) {
		return harness.NewJava(dir, 2, jars, "/health", func(n *harness.Node) []string {
			return []string{quietJava, "org.apache.kafka.connect.cli.ConnectDistributed", tempFile(t, append([]string{
				"bootstrap.servers=" + bootstrapServers(p.brokers),
				"listeners=http://" + n.HTTPAddr,
				"group.id=connect",
				"config.storage.topic=connect-configs",
				"offset.storage.topic=connect-offsets",
				"status.storage.topic=connect-status",
				"key.converter=org.apache.kafka.connect.storage.StringConverter",
				"value.converter=org.apache.kafka.connect.storage.StringConverter",
				"plugin.discovery=service_load", // skips a slow scan of every jar
			}, properties...)...)}
		})
	})
	p.create("source", map[string]string{
		"connector.class": "FileStreamSource", "file": p.source, "topic": "lines",
		"topic.creation.default.partitions": "3", "topic.creation.default.replication.factor": "3",
	})
	p.write(1)
	waitUntil(t, "the source has made its topic", func(ctx context.Context) error {
		answer, err := p.call(ctx, http.MethodGet, "/connectors/source/topics", nil)
		if err == nil && !strings.Contains(answer, `"lines"`) {
			return errors.New(answer)
		}
		return errors.Join(err, p.failure(ctx))
	})
	p.create("sink", map[string]string{
		"connector.class": "FileStreamSink", "file": p.sink, "topics": "lines", "consumer.override.isolation.level": "read_committed",
	})
	return p
}

func (p *filePipeline) create(connector string, config map[string]string) {
	p.t.Helper()
	body, err := json.Marshal(config)
	noError(p.t, err)
	waitUntil(p.t, "Connect takes the "+connector, func(ctx context.Context) error { // it refuses during a rebalance
		_, err := p.call(ctx, http.MethodPut, "/connectors/"+connector+"/config", body)
		return err
	})
}

// call sends a request to the second worker's REST API.
func (p *filePipeline) call(ctx context.Context, method, path string, body []byte) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+p.workers.Nodes[1].HTTPAddr+path, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		return "", fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, answer)
	}
	return string(answer), err
}

// failure is hopeless if a connector or a task has failed, since Connect restarts neither.
func (p *filePipeline) failure(ctx context.Context) error {
	status, err := p.call(ctx, http.MethodGet, "/connectors?expand=status", nil)
	if strings.Contains(status, `"FAILED"`) {
		return fmt.Errorf("%w: %s", errHopeless, status)
	}
	return err
}

// write appends lines to the source's file. They sort in the order written.
func (p *filePipeline) write(count int) {
	p.t.Helper()
	var text strings.Builder
	for range count {
		line := fmt.Sprintf("line %08d\n", len(p.written))
		p.written = append(p.written, line)
		text.WriteString(line)
	}
	file, err := os.OpenFile(p.source, os.O_WRONLY|os.O_APPEND, 0)
	noError(p.t, err)
	_, err = file.WriteString(text.String())
	noError(p.t, errors.Join(err, file.Close()))
}

func (p *filePipeline) awaitSink() {
	p.t.Helper()
	waitUntil(p.t, "the sink has every line", func(ctx context.Context) error {
		if got := len(slices.Compact(slices.Sorted(slices.Values(p.sinkLines())))); got < len(p.written) {
			return errors.Join(fmt.Errorf("it has %d of %d", got, len(p.written)), p.failure(ctx))
		}
		return p.failure(ctx)
	})
}

func (p *filePipeline) sinkLines() []string {
	text, err := os.ReadFile(p.sink)
	noError(p.t, err)
	return slices.Collect(strings.Lines(string(text)))
}

func (p *filePipeline) topicLines() (lines []string) {
	for _, r := range readToEnd(p.t, p.brokers, "lines", kgo.ReadCommitted()) {
		lines = append(lines, string(r.Value)+"\n")
	}
	return lines
}

func (p *filePipeline) expectEachLineOnce(where string, lines []string) {
	p.t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(lines)), p.written) {
		p.t.Fatalf("%s has %d lines, which are not the %d written", where, len(lines), len(p.written))
	}
}
