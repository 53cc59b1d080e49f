package metadata

import (
	"fmt"
	"slices"

	"sluice/internal/id"
)

// MaxEnsemble is the most bookies that a ledger can be striped over.
const MaxEnsemble = 32

// Quorum says how a ledger is replicated: each entry goes to Write of the
// Ensemble bookies and is confirmed once Ack of them have synced it.
type Quorum struct {
	Ensemble int `json:"ensemble"`
	Write    int `json:"write"`
	Ack      int `json:"ack"`
}

// Validate checks that ensemble ≥ write quorum ≥ ack quorum ≥ 1.
func (q Quorum) Validate() error {
	if q.Ack < 1 || q.Write < q.Ack || q.Ensemble < q.Write || q.Ensemble > MaxEnsemble {
		return fmt.Errorf("need %d >= ensemble >= write-quorum >= ack-quorum >= 1, and they are %d, %d and %d",
			MaxEnsemble, q.Ensemble, q.Write, q.Ack)
	}
	return nil
}

// Stores reports whether an entry belongs on the member at a position.
func (q Quorum) Stores(position int, entry id.Entry) bool {
	return (position+q.Ensemble-int(entry%id.Entry(q.Ensemble)))%q.Ensemble < q.Write
}

func (q Quorum) String() string { return fmt.Sprintf("%d/%d/%d", q.Ensemble, q.Write, q.Ack) }

// Member is one bookie of a ledger's ensemble.
type Member struct {
	Bookie id.Bookie `json:"bookie"`
	// Tears and Damages are the bookie's fault counts when the ledger was made, or
	// when repair last found this copy whole.
	Tears   uint32 `json:"tears,omitempty"`
	Damages uint32 `json:"damages,omitempty"`
	// Incomplete is set by the seal unless the bookie is known to hold its whole share,
	// and before that if the writer has gone on without it.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Ledger is the record of one ledger. Times are in Unix milliseconds.
type Ledger struct {
	ID          id.Ledger `json:"id"`
	Log         id.Log    `json:"log"`
	Epoch       id.Epoch  `json:"epoch"`
	Quorum      Quorum    `json:"quorum,omitzero"`
	Members     []Member  `json:"members,omitempty"`
	Class       string    `json:"class,omitempty"` // of disk that was asked of its members
	Created     int64     `json:"created"`
	FirstOffset id.Offset `json:"firstOffset"`

	// The rest is set by the seal.
	Sealed bool `json:"sealed,omitempty"`
	// Spares may hold entries besides the members: those that recovery could not write
	// back to an ack quorum of members, and those that repair has copied so far.
	Spares []id.Bookie `json:"spares,omitempty"`
	// Former were members or spares, and may delete what they hold.
	Former       []id.Bookie `json:"former,omitempty"`
	LastEntry    id.Entry    `json:"lastEntry,omitempty"`
	EndOffset    id.Offset   `json:"endOffset,omitempty"`
	Bytes        int64       `json:"bytes,omitempty"`
	MaxTimestamp int64       `json:"maxTimestamp,omitempty"`
	LastAppend   int64       `json:"lastAppend,omitempty"`
	LastDue      int64       `json:"lastDue,omitempty"` // of its delayed batches
	Aborts       int         `json:"aborts,omitempty"`  // how many abort markers it holds
	// SealedAt is kept when a ledger is rewritten, so that its way to colder tiers does not start again.
	SealedAt int64 `json:"sealedAt,omitempty"`
	// LastEpoch is set if it stands for ledgers of which Epoch is only the first's.
	LastEpoch id.Epoch `json:"lastEpoch,omitempty"`
	// Object is its copy in the bucket.
	Object *Object `json:"object,omitempty"`
}

// Archived reports whether the bucket holds the ledger's only copy.
func (l *Ledger) Archived() bool { return len(l.Members) == 0 }

// Position returns a bookie's place in the ensemble, or -1.
func (l *Ledger) Position(b id.Bookie) int {
	return slices.IndexFunc(l.Members, func(m Member) bool { return m.Bookie == b })
}

// Names reports whether a bookie is a member or a spare.
func (l *Ledger) Names(b id.Bookie) bool { return l.Position(b) >= 0 || slices.Contains(l.Spares, b) }

// Object is a ledger or a manifest in the bucket.
type Object struct {
	Name       string `json:"name"`
	Bytes      int64  `json:"bytes"`
	IndexBytes int64  `json:"indexBytes,omitempty"`
	StoredMs   int64  `json:"storedMs,omitempty"`
}

// Archive sums up the ledgers that have left the bookies, which come before all
// others. Their records are in its manifest, so its size does not grow with them.
type Archive struct {
	Manifest Object `json:"manifest"`
	Ledgers  int    `json:"ledgers"`
	// ObjectBytes is what the ledgers take in the bucket.
	ObjectBytes int64 `json:"objectBytes"`
	// Whole describes them as if they were one ledger, with the lowest epoch that
	// the archive has ever held. Oldest describes the first.
	Whole  Ledger `json:"whole"`
	Oldest Ledger `json:"oldest"`
}

// Upkeep is what a log keeps of the work that is done on its sealed ledgers.
type Upkeep struct {
	Archive *Archive `json:"archive,omitempty"`
	// Staged is a ledger that is being written to take the place of others.
	Staged id.Ledger `json:"staged,omitempty"`
	// UsedBucket is set before the log's first upload, and stays set.
	UsedBucket bool `json:"usedBucket,omitempty"`
	// Litter says that the bucket may hold objects of the log that nothing names.
	Litter     bool       `json:"litter,omitempty"`
	Compaction Compaction `json:"compaction,omitzero"`
}

// Log is a managed log's metadata as of one revision. It is never changed in place.
type Log struct {
	ID id.Log
	// Start is the first offset that may be read, and the end of a log with no ledgers.
	Start   id.Offset
	Ledgers []Ledger // those on bookies, oldest first
	Upkeep
	revision Revision
}

// LogChange is one atomic change to a log.
type LogChange struct {
	Start id.Offset   // the start never moves back
	Put   []Ledger    // replaced if in the log, otherwise linked at its end
	Drop  []id.Ledger // at most MaxLogDrops
	// Stage has its record stored, which keeps bookies from collecting it, and is not linked.
	Stage *Ledger
	// Swap is linked in the place of the first of Drop.
	Swap   *Ledger
	Upkeep *Upkeep // nil leaves it as it is
}

// MaxLogDrops is how many ledgers one change can delete.
const MaxLogDrops = MaxTxnOps - 8

// logHead is what a log's key holds. Every change to a log or to its ledgers
// rewrites it, so its revision stands for them all.
type logHead struct {
	Start   id.Offset   `json:"start"`
	Ledgers []id.Ledger `json:"ledgers"`
	Token   uint64      `json:"token"` // tells a writer whose reply was lost that its write landed
	Upkeep
}

func (l Log) with(c LogChange) Log {
	l.Start = max(l.Start, c.Start)
	if c.Upkeep != nil {
		l.Upkeep = *c.Upkeep
	}
	l.Ledgers = slices.Clone(l.Ledgers)
	if c.Swap != nil {
		l.Ledgers[slices.IndexFunc(l.Ledgers, func(x Ledger) bool { return x.ID == c.Drop[0] })] = *c.Swap
	}
	l.Ledgers = slices.DeleteFunc(l.Ledgers, func(x Ledger) bool { return slices.Contains(c.Drop, x.ID) })
	switch {
	case c.Stage != nil:
		l.Staged = c.Stage.ID
	case slices.Contains(c.Drop, l.Staged) || c.Swap != nil && c.Swap.ID == l.Staged:
		l.Staged = 0
	}
	for _, put := range c.Put {
		if i := slices.IndexFunc(l.Ledgers, func(x Ledger) bool { return x.ID == put.ID }); i >= 0 {
			l.Ledgers[i] = put
		} else {
			l.Ledgers = append(l.Ledgers, put)
		}
	}
	return l
}

// admits returns the conditions that keep a new ledger off the bookies that have left.
func (l Log) admits(ledger *Ledger) (conds []Cond) {
	if ledger.ID != l.Staged && !slices.ContainsFunc(l.Ledgers, func(x Ledger) bool { return x.ID == ledger.ID }) {
		for _, m := range ledger.Members {
			conds = append(conds, Cond{Key: leftKey(m.Bookie)})
		}
	}
	return conds
}

func decodeLedger(p Pair) (Ledger, error) {
	ledger, err := decode[Ledger](p)
	if err != nil {
		return ledger, err
	}
	if err = ledger.Quorum.Validate(); err == nil && len(ledger.Members) != ledger.Quorum.Ensemble {
		err = fmt.Errorf("%d members in an ensemble of %d", len(ledger.Members), ledger.Quorum.Ensemble)
	}
	if err != nil {
		return ledger, fmt.Errorf("ledger %d: %w", ledger.ID, err)
	}
	return ledger, nil
}

const ledgerPrefix = "ledgers/"

func ledgerKey(l id.Ledger) string { return fmt.Sprintf("%s%016x", ledgerPrefix, uint64(l)) }
func logsPrefix(t id.Topic) string { return "logs/" + t.String() + "/" }
func logKey(l id.Log) string       { return fmt.Sprintf("%s%d", logsPrefix(l.Topic), l.Partition) }
