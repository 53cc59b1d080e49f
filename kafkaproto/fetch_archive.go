package kafkaproto

import (
	"context"
	"slices"
	"sync"
	"time"

	"sluice/internal/budget"
)

const (
	// archiveWait is the least that a Fetch waits if it asks only for what is in
	// the bucket. It is Kafka's remote.fetch.max.wait.ms.
	archiveWait = 500 * time.Millisecond
	// archiveKept is how long a finished read waits for its client, if memory is plenty.
	archiveKept = time.Minute
)

// archiveState is how a partition of a Fetch stands with the bucket.
type archiveState uint8

const (
	notArchived archiveState = iota
	awaited
	delivered
)

// archiveReads is a connection's reads from the bucket. Each outlives the Fetch
// that began it, and is handed to whichever asks for the same offset once it has
// finished. So a slow bucket holds up no other partition, and a read that takes
// longer than the client will wait is not begun again and again.
type archiveReads struct {
	arrived chan struct{} // has a token if one has finished
	running sync.WaitGroup

	mu    sync.Mutex // guards reads and their done. Whoever removes a finished one owns its records.
	reads []*archiveRead
}

type archiveRead struct {
	part   fetchPart // the reading goroutine's until done, but for what it asks for
	limit  int
	done   bool
	cancel context.CancelFunc
}

func (a *archiveRead) serves(p *fetchPart) bool {
	return a.part.log == p.log && a.part.offset == p.offset && a.part.committed == p.committed
}

// keepOnly gives up the reads that a client has stopped asking for.
func (a *archiveReads) keepOnly(parts []fetchPart) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reads = slices.DeleteFunc(a.reads, func(read *archiveRead) bool {
		for i := range parts {
			if read.serves(&parts[i]) {
				return false
			}
		}
		if read.cancel(); read.done {
			read.part.drop()
		}
		return true
	})
}

// readArchive gives a partition what has come for it, or sees that it is on its way.
func (s *session) readArchive(r fetchRead, limit int) {
	a := &s.archive
	a.mu.Lock()
	defer a.mu.Unlock()
	r.archive = awaited
	i := slices.IndexFunc(a.reads, func(read *archiveRead) bool { return read.serves(r.fetchPart) })
	if i < 0 {
		s.startArchiveRead(r.fetchPart, limit)
		return
	}
	got := &a.reads[i].part
	if !a.reads[i].done || !r.first && len(got.batches.List) > 0 && len(got.batches.List[0].Payload) > r.limit {
		return
	}
	r.archive, r.err, r.batches, r.converted = delivered, got.err, got.batches, got.converted
	for b := &r.batches; len(b.List) > 1 && b.Bytes > r.limit; b.List = b.List[:len(b.List)-1] {
		b.Bytes -= len(b.List[len(b.List)-1].Payload)
	}
	a.reads[i].cancel()
	a.reads = slices.Delete(a.reads, i, i+1)
}

// startArchiveRead does nothing if the connection has enough under way, and leaves
// a part of the budget to tail reads however long the bucket hangs. The caller holds mu.
func (s *session) startArchiveRead(p *fetchPart, limit int) {
	a, memory := &s.archive, &budget.Reservation{Budget: s.server.replyMemory}
	wanted := limit
	for _, other := range a.reads {
		wanted += other.limit
	}
	plenty := len(a.reads) < parallelReads && int64(wanted) <= memory.Budget.Limit()/replyShare && memory.GrowIfPlenty(int64(limit))
	if !plenty {
		if len(a.reads) > 0 {
			return
		}
		limit = min(limit, minColdBytes)
	}
	ctx, cancel := context.WithCancel(s.ctx)
	read := &archiveRead{part: fetchPart{partition: p.partition, index: p.index, offset: p.offset, committed: p.committed}, limit: limit, cancel: cancel}
	a.reads = append(a.reads, read)
	a.running.Go(func() {
		defer cancel()
		defer memory.Release()
		err := s.contain(func() error {
			reading, stop := context.WithTimeout(ctx, defaultTimeout)
			defer stop()
			if !plenty {
				read.part.failRead(memory.Grow(reading, int64(limit)))
			}
			if read.part.err == nil {
				s.readCold(reading, fetchRead{fetchPart: &read.part, limit: limit, first: true})
			}
			memory.Resize(int64(read.part.batches.Bytes))
			return nil
		})
		if err != nil {
			s.abort(err)
		}
		s.offerArchiveRead(ctx, read)
	})
}

// offerArchiveRead keeps a finished read until it is taken or given up.
func (s *session) offerArchiveRead(ctx context.Context, read *archiveRead) {
	a := &s.archive
	a.mu.Lock()
	if read.done = true; !slices.Contains(a.reads, read) {
		read.part.drop()
	}
	a.mu.Unlock()
	select {
	case a.arrived <- struct{}{}:
	default:
	}
	for began := time.Now(); pause(ctx, s.server.timeouts.patience) == nil; {
		if s.server.replyMemory.Scarce() || time.Since(began) >= archiveKept {
			break
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.Index(a.reads, read); i >= 0 {
		a.reads = slices.Delete(a.reads, i, i+1)
		read.part.drop()
	}
}
