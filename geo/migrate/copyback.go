package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sort"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	// returnBytes is about the size of a batch that goes back, unless the source takes only smaller ones.
	returnBytes = 512 << 10
	// maxRuns bounds what is kept of where records went.
	maxRuns = 1 << 16
)

// returnal is how the copying back of a partition stands.
type returnal struct {
	Done    bool  `json:"done,omitempty"`
	Records int64 `json:"records,omitempty"`
	// Notes say what could not be kept. Refused says that trying again is of no use until the source is changed.
	Notes   []string `json:"notes,omitempty"`
	Waiting string   `json:"waiting,omitempty"`
	Refused bool     `json:"refused,omitempty"`

	offsets translation
}

// translation says where the source has the records that were copied back. If it errs, it gives an earlier offset.
type translation struct {
	shared id.Offset // below which offsets are the same
	runs   []run
}

// run is records whose offsets follow one another on both sides.
type run struct{ here, there, count id.Offset }

func (t *translation) add(here, there id.Offset) {
	if n := len(t.runs); n > 0 {
		if last := &t.runs[n-1]; here == last.here+last.count && there == last.there+last.count {
			last.count++
			return
		}
	}
	if len(t.runs) == maxRuns {
		for i := range maxRuns / 2 {
			t.runs[i] = t.runs[2*i]
		}
		t.runs = t.runs[:maxRuns/2]
	}
	t.runs = append(t.runs, run{here, there, 1})
}

// of is where a consumer goes on at the source that would go on from an offset here.
func (t *translation) of(offset id.Offset) id.Offset {
	i := sort.Search(len(t.runs), func(i int) bool { return t.runs[i].here >= offset })
	if i == 0 {
		return min(offset, t.shared)
	}
	r := t.runs[i-1]
	return r.there + min(offset-r.here, r.count)
}

func returnKey(t topic, index int32) jobKey {
	return jobKey{copyBack, strconv.FormatInt(int64(t.Producer), 10), id.Log{Topic: t.Topic, Partition: index}}
}

var errRefused = errors.New("the source refuses a record")

// returning says how far a partition that is owned here has been copied back.
func (l *link) returning(t topic, index int32) *returnal {
	if t.Phase != returning {
		return &returnal{Waiting: "its rollback has not begun"}
	}
	state, err := l.jobs.poll(l.ctx, returnKey(t, index), func(ctx context.Context, task task) error { return l.copyBack(ctx, task, t, index) })
	r, _ := state.(returnal)
	if err != nil {
		r.Waiting, r.Refused = err.Error(), errors.Is(err, errRefused)
	}
	return &r
}

// translate answers for those of some commits whose partitions this gateway has copied back.
func (l *link) translate(commits []groupOffset) (answers []groupOffset) {
	for _, o := range commits {
		t, slots := l.topic(o.Topic), l.cfg.Gateway.Slots()
		if t.here == nil {
			continue
		}
		if _, err := slots.Claim(slots.OfPartition(t.here.Name, o.Index)); err != nil {
			continue
		}
		state, _ := l.jobs.poll(l.ctx, returnKey(t, o.Index), nil)
		if r, _ := state.(returnal); r.Done && o.Here != nil {
			o.There = &source.Commit{Offset: r.offsets.of(o.Here.Offset), Metadata: o.Here.Metadata}
			answers = append(answers, o)
		}
	}
	return answers
}

// copyBack writes to the source the committed records since the promotion. Each has its place
// in that order as its sequence, so the source's last sequence says where to resume.
func (l *link) copyBack(ctx context.Context, task task, t topic, index int32) error {
	log, err := l.stilled(ctx, task, t, index)
	if err != nil {
		return err
	}
	done, err := task.turn(ctx)
	if err != nil {
		return err
	}
	defer done()
	start, end := log.Bounds()
	shared, base := offsetAt(t.Ends, index), offsetAt(t.Bases, index)
	b := backfill{link: l, topic: t, index: index, next: base, limit: returnBytes, state: returnal{offsets: translation{shared: shared}}}
	if start > shared {
		b.note("offsets %d to %d had been deleted here", shared, start-1)
	}
	if base > shared {
		b.note("offsets %d to %d were written at the source after the promotion, and groups that had read on here pass over them", shared, base-1)
	}
	sent, err := b.alreadySent(ctx, task, base)
	if err != nil {
		return err
	}
	in := l.readHere(id.Log{Topic: t.Topic, Partition: index}, log, max(start, shared), end)
	for size := 0; ; in.skip() {
		r, err := in.peek(ctx)
		if err != nil {
			return err
		}
		if len(b.batch) > 0 && (r == nil || size+sizeOf(r) > b.limit) {
			if err := b.flush(ctx, b.batch); err != nil {
				return err
			}
			b.batch, size = b.batch[:0], 0
			task.report(returnal{Records: b.state.Records})
		}
		switch {
		case r == nil:
			return b.finish(ctx, task)
		case r.Placeholder != "":
			b.withheld++
			r.Properties = append(r.Properties, record.Property{Name: []byte(record.PlaceholderProperty), Value: []byte(r.Placeholder)})
		}
		if b.state.Records < sent {
			b.placed(r.Offset, b.next) // or later, if another producer got in between
		} else {
			b.batch, size = append(b.batch, *r), size+sizeOf(r)
		}
	}
}

func sizeOf(r *record.Record) int {
	size := 32 + len(r.Key) + len(r.Value)
	for _, p := range r.Properties {
		size += 8 + len(p.Name) + len(p.Value)
	}
	return size
}

// stilled returns a log once nothing more can be committed in it.
func (l *link) stilled(ctx context.Context, task task, t topic, index int32) (*managedlog.Log, error) {
	for {
		log, err := l.cfg.Gateway.Log(t.here, index)
		if err == nil {
			err = log.Ready(ctx)
		}
		if err != nil {
			return nil, err
		}
		if log.Mode() == metadata.WriteFenced {
			// Sealing also waits for a compaction that is just landing.
			if err := cmp.Or(log.Flush(ctx), log.Seal(ctx)); err != nil || len(log.OpenTxns()) == 0 {
				return log, err
			}
			task.report(returnal{Waiting: "a transaction is open here; it ends when its producer ends it, or times out"})
		}
		if !sleep(ctx, 2*retryPause, nil) {
			return nil, ctx.Err()
		}
	}
}

// backfill is one attempt to copy a partition back.
type backfill struct {
	*link
	topic topic
	index int32
	state returnal
	batch []record.Record
	limit int
	// next is the least offset that the source can give the next record.
	next     id.Offset
	moved    bool
	withheld int64
}

func (b *backfill) note(format string, args ...any) {
	b.state.Notes = append(b.state.Notes, fmt.Sprintf("partition %d: ", b.index)+fmt.Sprintf(format, args...))
}

// alreadySent is how many records earlier attempts stored. It reads the source's log, since a broker
// forgets a producer whose last record's timestamp is a day old, as those that go back may well be.
func (b *backfill) alreadySent(ctx context.Context, task task, base id.Offset) (sent int64, err error) {
	start, err := b.bound(ctx, source.Start, b.topic, b.index)
	if err != nil {
		return 0, err
	}
	end, err := b.bound(ctx, source.End, b.topic, b.index)
	for from := max(start, base); err == nil && from < end; task.report(returnal{Records: sent}) {
		var batches []record.Batch
		err = b.persist(ctx, func(ctx context.Context) (err error) {
			batches, err = b.source.Read(ctx, b.at(b.topic, b.index), from, partitionBytes)
			if err == nil && len(batches) == 0 && !b.topic.here.Policy.Compacted() {
				return errHollow
			}
			return err
		})
		if len(batches) == 0 {
			break
		}
		for _, batch := range batches {
			if from = batch.End(); batch.Producer.Idempotent && batch.Producer.ID == b.topic.Producer {
				sent += (batch.Producer.Sequence-sent)&math.MaxInt32 + int64(batch.Count) // sequences wrap
			}
		}
	}
	if sent < int64(end-base) {
		b.note("the source was written to during the rollback, so groups may read some records twice")
	}
	return sent, err
}

func (b *backfill) flush(ctx context.Context, records []record.Record) error {
	payload := source.Encode(records, b.topic.Producer, b.state.Records)
	var answer source.Produced
	err := b.persist(ctx, func(ctx context.Context) error {
		answer = b.source.Produce(ctx, []source.Partition{b.at(b.topic, b.index)}, [][]byte{payload}, askTimeout/2)[0]
		if answer.Refused() {
			return nil
		}
		return answer.Err
	})
	switch half := len(records) / 2; {
	case err != nil:
		return err
	case errors.Is(answer.Err, kerr.MessageTooLarge) && half > 0:
		b.limit = max(b.limit/2, 1<<10)
		if err := b.flush(ctx, records[:half]); err != nil {
			return err
		}
		return b.flush(ctx, records[half:])
	case errors.Is(answer.Err, kerr.OutOfOrderSequenceNumber), errors.Is(answer.Err, kerr.DuplicateSequenceNumber):
		return answer.Err // an earlier attempt's write landed late, and the next will count it
	case answer.Err != nil:
		return fmt.Errorf("%w, at offset %d or just after: %w", errRefused, records[0].Offset, answer.Err)
	}
	for i := range records {
		b.placed(records[i].Offset, answer.Base+id.Offset(i))
	}
	return nil
}

func (b *backfill) placed(here, there id.Offset) {
	if here != there && !b.moved {
		b.moved = true
		b.note("offsets could not be kept: the record at %d here is at %d at the source, and those after it have moved too", here, there)
	}
	b.state.offsets.add(here, there)
	b.state.Records, b.next = b.state.Records+1, there+1
}

func (b *backfill) finish(ctx context.Context, task task) error {
	end, err := b.bound(ctx, source.End, b.topic, b.index)
	if err != nil {
		return err
	}
	if end < b.next {
		return errors.New("the source has yet to replicate what it was sent")
	}
	if b.withheld > 0 {
		b.note("%d messages of Pulsar's that Kafka cannot carry went back as placeholders", b.withheld)
	}
	b.state.Done = true
	task.report(b.state)
	return nil
}
