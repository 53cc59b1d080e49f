package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/internal/config"
)

const (
	// batchOverhead is the most that a batch adds to its one record's key and value.
	batchOverhead = 84
	// minBatchBytes is the least limit that the client library takes.
	minBatchBytes = 512
	// assumedBatchBytes is for a principal that may write a topic but not read its settings.
	assumedBatchBytes = 1 << 20
)

type producer struct {
	*client
	separator string
	partition int32
	codec     string
}

func (c *client) produceCommand() *cobra.Command {
	p := &producer{client: c, partition: everyPartition, codec: "none"}
	cmd := &cobra.Command{Use: "produce TOPIC", Short: "Send each line of the input as a record", Args: arguments, RunE: p.run}
	cmd.Long = cmd.Short + kafkaReach
	cmd.Flags().StringVar(&p.separator, "key-separator", "", "what is before the first of these in a line is the record's key")
	cmd.Flags().VarP(config.Int(&p.partition, everyPartition, math.MaxInt32), "partition", "p", "the one partition to write; -1 chooses by key")
	cmd.Flags().Var(config.Choice(&p.codec, "none", "gzip", "snappy", "lz4", "zstd"), "compression", "none, gzip, snappy, lz4 or zstd")
	return cmd
}

func (p *producer) run(cmd *cobra.Command, args []string) error {
	var options []kgo.Opt
	var limit int
	err := p.withCluster(cmd.Context(), func(ctx context.Context, k cluster) error {
		t, err := k.topic(ctx, args[0], true)
		if err != nil {
			return err
		}
		if limit, err = batchLimit(ctx, k, t); err != nil {
			return err
		}
		options = append(k.options, p.options(t, limit)...)
		return t.checkPartition(p.partition)
	})
	if err != nil {
		return err
	}
	kafka, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer kafka.Close()
	sent, err := p.send(cmd.Context(), kafka, cmd.InOrStdin(), max(0, limit-batchOverhead))
	if err != nil || !p.json {
		return err
	}
	return p.print(cmd.OutOrStdout(), done("Produced %d record(s)", sent))
}

func batchLimit(ctx context.Context, k cluster, t topic) (int, error) {
	configs, err := k.configs(ctx, t)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return assumedBatchBytes, nil
	}
	if err != nil {
		return 0, err
	}
	i := slices.IndexFunc(configs, func(c kadm.Config) bool { return c.Key == maxMessageBytes })
	if i < 0 {
		return 0, fmt.Errorf("topic %q does not say its %s", t.name, maxMessageBytes)
	}
	return strconv.Atoi(configs[i].MaybeValue())
}

func (p *producer) options(t topic, limit int) []kgo.Opt {
	options := []kgo.Opt{
		kgo.DefaultProduceTopic(t.name),
		kgo.ProducerBatchMaxBytes(int32(max(limit, minBatchBytes))),
		kgo.MaxBufferedBytes(max(2*limit, 32<<20)),
		kgo.MaxBufferedRecords(100_000),
		kgo.ProducerLinger(2 * time.Millisecond),
		kgo.ProducerBatchCompression(map[string]kgo.CompressionCodec{
			"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
			"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
		}[p.codec]),
		// Giving up on a write in flight is safe, because nothing is sent after it.
		kgo.RecordDeliveryTimeout(p.timeout),
		kgo.AllowIdempotentProduceCancellation(),
		kgo.StopProducerOnDataLossDetected(),
	}
	if p.partition != everyPartition {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	return options
}

// send stops at the first line that cannot be sent, and waits for those before it.
func (p *producer) send(ctx context.Context, kafka *kgo.Client, in io.Reader, maxLine int) (sent int, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	lines := bufio.NewReaderSize(in, 64<<10)
	for ctx.Err() == nil {
		var record *kgo.Record
		if record, err = p.read(lines, maxLine); err != nil {
			break
		}
		sent++
		line := sent
		kafka.Produce(ctx, record, func(_ *kgo.Record, err error) {
			switch {
			case errors.Is(err, kerr.InvalidRecord): // the client drops the gateway's own words
				fail(fmt.Errorf("line %d was refused with its batch, as when a record does not match the topic's schema or lacks the key "+
					"that compaction needs (see sluice topics describe --all), and later lines may or may not be stored: %w", line, err))
			case errors.Is(err, kerr.PolicyViolation):
				fail(fmt.Errorf("line %d was refused, as when storage is past its quota (see sluice quotas get), and others may or may not be stored: %w", line, err))
			case err != nil:
				fail(fmt.Errorf("line %d was not acknowledged, and it and others may or may not be stored (see sluice status): %w", line, err))
			}
		})
	}
	if kafka.Flush(ctx) != nil || ctx.Err() != nil {
		return sent, context.Cause(ctx)
	}
	if !errors.Is(err, io.EOF) {
		return sent, fmt.Errorf("line %d: %w; only the lines before it were stored", sent+1, err)
	}
	return sent, nil
}

func (p *producer) read(lines *bufio.Reader, maxLine int) (*kgo.Record, error) {
	line, err := readLine(lines, maxLine)
	if err != nil {
		return nil, err
	}
	record := &kgo.Record{Value: line, Partition: p.partition}
	if p.separator != "" {
		var found bool
		if record.Key, record.Value, found = bytes.Cut(line, []byte(p.separator)); !found {
			return nil, fmt.Errorf("there is no key separator %q", p.separator)
		}
	}
	return record, nil
}

// readLine returns a new copy of the bytes before the next newline or the end.
// Unlike bufio.Scanner it keeps a carriage return. An empty line is not nil,
// which Kafka would take for a deletion.
func readLine(r *bufio.Reader, limit int) ([]byte, error) {
	line := []byte{}
	for {
		part, err := r.ReadSlice('\n')
		line = append(line, bytes.TrimSuffix(part, []byte("\n"))...)
		switch {
		case len(line) > limit:
			return nil, fmt.Errorf("it is longer than the %d bytes that the topic's %s leaves room for", limit, maxMessageBytes)
		case errors.Is(err, bufio.ErrBufferFull):
		case err == nil, errors.Is(err, io.EOF) && len(line) > 0:
			return line, nil
		default:
			return nil, err
		}
	}
}
