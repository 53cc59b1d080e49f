package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/internal/config"
)

type consumer struct {
	*client
	from      position
	count     int
	group     string
	partition int32
	separator string
}

func (c *client) consumeCommand() *cobra.Command {
	r := &consumer{client: c, from: position{text: "latest"}, partition: everyPartition}
	cmd := &cobra.Command{Use: "consume TOPIC", Short: "Print each record's value on a line", Args: arguments, RunE: r.run}
	cmd.Long = cmd.Short + kafkaReach
	cmd.Flags().Var(&r.from, "from", "where to start: "+positionHelp)
	cmd.Flags().VarP(config.Int(&r.count, 0, math.MaxInt), "count", "n", "stop after this many records; 0 goes on until interrupted")
	cmd.Flags().StringVarP(&r.group, "group", "g", "", "join this group, resume from its offsets and commit what is printed")
	cmd.Flags().VarP(config.Int(&r.partition, everyPartition, math.MaxInt32), "partition", "p", "the one partition to read; -1 is all")
	cmd.Flags().StringVar(&r.separator, "key-separator", "", "print each record's key and this before its value")
	return cmd
}

func (r *consumer) run(cmd *cobra.Command, args []string) error {
	var options []kgo.Opt
	err := r.withCluster(cmd.Context(), func(ctx context.Context, k cluster) (err error) {
		options, err = r.options(ctx, k, args[0])
		return err
	})
	if err != nil {
		return err
	}
	ctx, stop := untilSignal(cmd.Context())
	defer stop()
	kafka, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer kafka.CloseAllowingRebalance()
	return r.copy(ctx, kafka, cmd.OutOrStdout(), cmd.ErrOrStderr())
}

func (r *consumer) options(ctx context.Context, k cluster, arg string) ([]kgo.Opt, error) {
	t, err := k.topic(ctx, arg, false)
	if err != nil {
		return nil, err
	}
	// A reader that retention overtakes goes on from the oldest record that is left.
	options := append(k.options, kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if r.group == "" {
		offsets, err := r.from.resolve(ctx, k, t, r.partition)
		partitions := map[int32]kgo.Offset{}
		for partition, offset := range offsets {
			partitions[partition] = kgo.NewOffset().At(offset)
		}
		return append(options, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{t.name: partitions})), err
	}
	start := kgo.NewOffset().AtEnd()
	switch {
	case r.partition != everyPartition:
		return nil, config.Errorf("partition", "a group shares out the partitions itself; leave out this or --group")
	case r.from.kind == atEarliest:
		start = kgo.NewOffset().AtStart()
	case r.from.kind != atLatest:
		return nil, config.Errorf("from", "a group starts from earliest or latest; move it with sluice groups reset")
	}
	return append(options, kgo.ConsumeTopics(t.name), kgo.ConsumeStartOffset(start),
		kgo.ConsumerGroup(r.group), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll()), nil
}

// copy commits a record only after it has been written out.
func (r *consumer) copy(ctx context.Context, kafka *kgo.Client, out, warnings io.Writer) error {
	w := bufio.NewWriterSize(out, 64<<10)
	for printed := 0; r.count == 0 || printed < r.count; {
		fetches := kafka.PollRecords(ctx, max(0, r.count-printed))
		if ctx.Err() != nil {
			return nil
		}
		records := fetches.Records()
		for _, record := range records {
			if err := r.write(w, record); err != nil {
				return err
			}
		}
		if err := w.Flush(); err != nil {
			return err
		}
		printed += len(records)
		if err := r.commit(ctx, kafka, records); groupMovedOn(err) {
			fmt.Fprintf(warnings, "sluice: group %q may be given these records again: %v\n", r.group, err)
		} else if err != nil {
			return fmt.Errorf("commit to group %q: %w", r.group, err)
		}
		kafka.AllowRebalance()
		for _, e := range fetches.Errors() {
			if _, ok := errors.AsType[*kgo.ErrGroupSession](e.Err); !ok {
				return fmt.Errorf("read partition %d of topic %q: %w", e.Partition, e.Topic, e.Err)
			}
			if code, ok := errors.AsType[*kerr.Error](e.Err); ok && !code.Retriable && !groupMovedOn(code) {
				return fmt.Errorf("join group %q: %w", r.group, code)
			}
			fmt.Fprintf(warnings, "sluice: joining group %q again: %v\n", r.group, e.Err)
		}
	}
	return nil
}

func (r *consumer) commit(ctx context.Context, kafka *kgo.Client, records []*kgo.Record) error {
	if r.group == "" || len(records) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.timeout) // what was printed counts, signal or not
	defer cancel()
	return kafka.CommitRecords(ctx, records...)
}

// groupMovedOn reports an error that joining the group again puts right.
func groupMovedOn(err error) bool {
	return errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.UnknownMemberID)
}

func (r *consumer) write(w *bufio.Writer, record *kgo.Record) error {
	if r.json {
		return json.NewEncoder(w).Encode(newRecordJSON(record))
	}
	return writeLine(w, record.Key, r.separator, record.Value)
}

// writeLine has the key only if there is a separator.
func writeLine(w *bufio.Writer, key []byte, separator string, value []byte) error {
	// A bufio.Writer's first error is also its last.
	if separator != "" {
		_, _ = w.Write(key)
		_, _ = w.WriteString(separator)
	}
	_, _ = w.Write(value)
	return w.WriteByte('\n')
}

type recordJSON struct {
	Partition int32        `json:"partition"`
	Offset    int64        `json:"offset"`
	Timestamp int64        `json:"timestamp"`
	Key       any          `json:"key"`
	Value     any          `json:"value"`
	Headers   []headerJSON `json:"headers,omitempty"`
}

type headerJSON struct {
	Key   string `json:"key"`
	Value any    `json:"value"`
}

func newRecordJSON(r *kgo.Record) recordJSON {
	j := recordJSON{r.Partition, r.Offset, r.Timestamp.UnixMilli(), bytesJSON(r.Key), bytesJSON(r.Value), nil}
	for _, h := range r.Headers {
		j.Headers = append(j.Headers, headerJSON{h.Key, bytesJSON(h.Value)})
	}
	return j
}

// bytesJSON is null, a string, or {"base64": ...} for bytes that a string would mangle.
func bytesJSON(b []byte) any {
	switch {
	case b == nil:
		return nil
	case utf8.Valid(b):
		return string(b)
	}
	return map[string][]byte{"base64": b}
}
