package source

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/record"
	"sluice/internal/id"
)

const (
	sampleBytes, samplesInFetch = 64 << 10, 64
	// lastDeltaAt is where a batch says how many offsets it has, less one.
	lastDeltaAt = 23
)

// Sizes returns the bytes of each partition's largest replica, for as many as the brokers tell of.
func (c *Cluster) Sizes(ctx context.Context) map[Position]int64 {
	sizes := map[Position]int64{}
	for _, shard := range c.main.RequestSharded(ctx, kmsg.NewPtrDescribeLogDirsRequest()) {
		resp, ok := shard.Resp.(*kmsg.DescribeLogDirsResponse)
		if !ok || shard.Err != nil {
			continue
		}
		for _, dir := range resp.Dirs {
			for _, t := range dir.Topics {
				for _, p := range t.Partitions {
					at := Position{t.Topic, p.Partition}
					sizes[at] = max(sizes[at], p.Size)
				}
			}
		}
	}
	return sizes
}

// Estimate guesses topics' bytes from their offsets, and from the first batches of each one's
// longest partition. It leaves out those that it cannot read.
func (c *Cluster) Estimate(ctx context.Context, partitions []Partition) (map[string]int64, error) {
	starts, err := c.Offsets(ctx, Start, partitions)
	if err != nil {
		return nil, err
	}
	ends, err := c.Offsets(ctx, End, partitions)
	if err != nil {
		return nil, err
	}
	offsets, longest := map[string]id.Offset{}, map[string]int{}
	for i, p := range partitions {
		offsets[p.Topic] += ends[i] - starts[i]
		if j, known := longest[p.Topic]; !known || ends[i]-starts[i] > ends[j]-starts[j] {
			longest[p.Topic] = i
		}
	}
	sizes, sampled := map[string]int64{}, []int(nil)
	for name, i := range longest {
		if offsets[name] > 0 {
			sampled = append(sampled, i)
		} else {
			sizes[name] = 0
		}
	}
	for chunk := range slices.Chunk(sampled, samplesInFetch) {
		// Only the first partition of a fetch gets a batch that is over the limit, so the rest are asked again.
		for progress := true; len(chunk) > 0 && progress; {
			f := Fetch{MaxBytes: sampleBytes * samplesInFetch, PartitionBytes: sampleBytes}
			for _, i := range chunk {
				f.Partitions, f.From = append(f.Partitions, partitions[i]), append(f.From, starts[i])
			}
			var left []int
			for j, got := range c.Fetch(ctx, f) {
				if name, each := f.Partitions[j].Topic, bytesPerOffset(got.Records, f.From[j]); each > 0 {
					sizes[name] = int64(each * float64(offsets[name]))
				} else if got.Err == nil {
					left = append(left, chunk[j])
				}
			}
			progress, chunk = len(left) < len(chunk), left
		}
	}
	return sizes, nil
}

// bytesPerOffset is 0 if there is no whole batch.
func bytesPerOffset(records []byte, from id.Offset) float64 {
	size, end := 0, from
	for {
		var batch []byte
		if batch, records, _ = record.CutKafka(records); batch == nil { // what is whole will do
			return float64(size) / float64(max(end-from, 1))
		}
		base := id.Offset(binary.BigEndian.Uint64(batch))
		if size, from, end = size+len(batch), min(from, base), base+1; !record.IsLegacy(batch) && len(batch) >= lastDeltaAt+4 {
			end += id.Offset(binary.BigEndian.Uint32(batch[lastDeltaAt:]))
		}
	}
}
