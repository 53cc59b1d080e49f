// Package history records what clients asked and were told, and finds what no
// correct cluster could have told them.
//
// Invariants:
//  1. Every write has an id of its own, which readers find in the record.
//  2. An operation takes effect between its Began and its Ended. One whose outcome
//     is unknown may take effect at any later time, or never.
//  3. Check reports only what the history proves. Gaps left by markers or by
//     compaction, and interleaved transactions, are no anomalies.
package history

import (
	"fmt"
	"sync"
	"time"
)

// Time is measured from the start of a run, on one monotonic clock.
type Time = time.Duration

// NoOffset is the offset of a write whose answer named none.
const NoOffset = -1

// Log names a partition.
type Log struct {
	Topic     string
	Partition int32
}

func (l Log) String() string { return fmt.Sprint(l.Topic, "/", l.Partition) }

// Outcome is what a client was told of a change.
type Outcome int

// A change that is Refused, or a transaction that is, must never take effect.
const (
	Unknown Outcome = iota
	Done
	Refused
)

// Write is one record that a producer sent. However often its client sends it, it
// is stored at most once.
type Write struct {
	Log       Log
	ID        string
	Key       string
	Tombstone bool
	// Producer, if set, promises that its writes to a log keep the order in which
	// they are in the history.
	Producer string
	Txn      string
	// A Pipeline, if set, made it from the write whose id is Source, and consumed that in Txn.
	Pipeline, Source string

	Began, Ended Time
	Outcome      Outcome
	Offset       int64
	// Gateway, if not 0, is the one that the write was sent to, once and with no retry.
	Gateway int32
}

// Record is what a reader found at an offset.
type Record struct {
	Offset int64
	ID     string
	At     Time
	Epoch  int32 // 0 if the protocol does not say
	// Damaged is set if the key or the value is not that of the id.
	Damaged bool
}

// Scan is one reader's pass over a log, from an offset on, in order. It sees
// committed transactions only.
type Scan struct {
	Log     Log
	Reader  string
	From    int64
	Began   Time
	Records []Record
	// Final is set on a scan of a whole log, made after all writes had ended.
	Final *Bounds
}

// Bounds are where a log ended, and where its last stable offset was.
type Bounds struct{ End, LastStable int64 }

// Rest is where a log stood once every transaction had had ample time to end.
type Rest struct {
	Log Log
	Bounds
}

// Gauge is a number that must never go back.
type Gauge string

// The gauges of a log.
const (
	EndOffset   Gauge = "end offset"
	LastStable  Gauge = "last stable offset"
	LeaderEpoch Gauge = "leader epoch"
)

// Mark is one answer about a gauge.
type Mark struct {
	Log   Log
	Gauge Gauge
	// View, if set, is a source that may lag behind others, but not behind itself.
	View         string
	Value        int64
	Leader       int32 // with LeaderEpoch
	Began, Ended Time
}

// Commit is a group's commit of an offset, sent once.
type Commit struct {
	Log          Log
	Group        string
	Offset       int64
	Txn          string
	Began, Ended Time
	Outcome      Outcome
}

// Lookup is an answer about a group's committed offset.
type Lookup struct {
	Log          Log
	Group        string
	Offset       int64 // NoOffset if there is none
	Began, Ended Time
}

// Delivery is a record that a subscription gave to a consumer.
type Delivery struct {
	Log          Log
	Subscription string
	Record
	// Subscribed is when that consumer first asked to subscribe.
	Subscribed Time
	// Acked, if not 0, is when the consumer got a receipt for its acknowledgement.
	Acked Time
}

// History is all that the clients of one run saw.
type History struct {
	Writes       []*Write
	Scans        []*Scan
	Marks        []Mark
	Rests        []Rest
	Commits      []*Commit
	Lookups      []Lookup
	Deliveries   []*Delivery
	Transactions map[string]Outcome
	// Compacted has the compacted topics, with how long each keeps a tombstone.
	Compacted map[string]time.Duration
}

// Recorder shares a history among goroutines.
type Recorder struct {
	start time.Time

	mu      sync.Mutex
	history History // by mu, with all that it points to
}

// NewRecorder starts the clock of an empty history.
func NewRecorder() *Recorder {
	return &Recorder{start: time.Now(), history: History{Transactions: map[string]Outcome{}, Compacted: map[string]time.Duration{}}}
}

// Now is the present time of the history.
func (r *Recorder) Now() Time { return time.Since(r.start) }

// With gives f the history to itself.
func (r *Recorder) With(f func(*History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f(&r.history)
}
