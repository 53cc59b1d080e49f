package metadata

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"sluice/internal/id"
)

// ErrLogLost says that a log is no longer the caller's to read or change: its
// slot has a new epoch, its topic was deleted, or its metadata has moved on.
var ErrLogLost = errors.New("the log has another owner or was deleted")

// Logs keeps the records of managed logs and their ledgers.
type Logs struct{ kv KV }

// NewLogs returns the log records in kv.
func NewLogs(kv KV) *Logs { return &Logs{kv: kv} }

// Guard is the authority of a log's owner. Every call made with it compares the
// slot's record, which is rewritten only for a new epoch, and the topic's.
type Guard struct {
	Slot         id.Slot
	SlotRevision Revision
	Topic        TopicName
	TopicCreated Revision // 0 for a slot's table
}

func (g Guard) conds() []Cond {
	conds := []Cond{{Key: slotKey(g.Slot), Revision: g.SlotRevision}}
	if g.TopicCreated != 0 {
		conds = append(conds, Cond{Key: topicKey(g.Topic), Revision: g.TopicCreated, Created: true})
	}
	return conds
}

func (l *Logs) guardedGet(ctx context.Context, g Guard, gets []Op, also ...Cond) ([][]Pair, error) {
	res, err := l.kv.Txn(ctx, Txn{If: append(g.conds(), also...), Then: gets})
	if err != nil {
		return nil, err
	}
	if !res.Succeeded {
		return nil, ErrLogLost
	}
	return res.Pairs, nil
}

// Check reports whether etcd is reachable and the guard holds.
func (l *Logs) Check(ctx context.Context, g Guard) error {
	_, err := l.guardedGet(ctx, g, []Op{{Key: clusterKey}})
	return err
}

// Load reads a log linearizably. One that was never written is empty.
func (l *Logs) Load(ctx context.Context, g Guard, name id.Log) (Log, error) {
	log, err := l.load(ctx, g, name)
	if errors.Is(err, ErrLogLost) {
		// If the log was closed under this same guard, its last Save may have just landed.
		return l.load(ctx, g, name)
	}
	return log, err
}

func (l *Logs) load(ctx context.Context, g Guard, name id.Log) (Log, error) {
	pairs, err := l.guardedGet(ctx, g, []Op{{Key: logKey(name)}})
	if err != nil || len(pairs[0]) == 0 {
		return Log{ID: name}, err
	}
	head, err := decode[logHead](pairs[0][0])
	if err != nil {
		return Log{}, err
	}
	log := Log{ID: name, Start: head.Start, Upkeep: head.Upkeep, revision: pairs[0][0].Modified}
	for ids := range slices.Chunk(head.Ledgers, MaxTxnOps) {
		if pairs, err = l.guardedGet(ctx, g, ledgerOps(OpGet, ids), Cond{Key: logKey(name), Revision: log.revision}); err != nil {
			return Log{}, err
		}
		for i, found := range pairs {
			if len(found) == 0 {
				return Log{}, fmt.Errorf("log %s names ledger %d, which has no record in etcd", name, ids[i])
			}
			ledger, err := decodeLedger(found[0])
			if err != nil {
				return Log{}, fmt.Errorf("log %s: %w", name, err)
			}
			log.Ledgers = append(log.Ledgers, ledger)
		}
	}
	return log, nil
}

// Save applies a change to a log that is as before, and returns the result. It
// repeats the write until it knows that it landed, and tells slow why now and
// then. After any error the change may have landed all the same, and the caller
// must give the log up.
func (l *Logs) Save(ctx context.Context, g Guard, before Log, change LogChange, slow func(error)) (Log, error) {
	after := before.with(change)
	head := logHead{Start: after.Start, Token: rand.Uint64(), Upkeep: after.Upkeep}
	for _, ledger := range after.Ledgers {
		head.Ledgers = append(head.Ledgers, ledger.ID)
	}
	key := logKey(before.ID)
	txn := Txn{
		If:   append(g.conds(), Cond{Key: key, Revision: before.revision}),
		Then: append(ledgerOps(OpDelete, change.Drop), Op{Kind: OpPut, Key: key, Value: encode(head)}),
		Else: []Op{{Key: key}},
	}
	puts := slices.Clone(change.Put)
	for _, ledger := range []*Ledger{change.Stage, change.Swap} {
		if ledger != nil {
			puts = append(puts, *ledger)
		}
	}
	for _, ledger := range puts {
		txn.If = append(txn.If, before.admits(&ledger)...)
		txn.Then = append(txn.Then, Op{Kind: OpPut, Key: ledgerKey(ledger.ID), Value: encode(ledger)})
	}

	res, err := l.kv.Txn(ctx, txn)
	for try, pause := 0, 10*time.Millisecond; err != nil; try, pause = try+1, min(2*pause, time.Second) {
		if try%64 == 2 && ctx.Err() == nil {
			slow(err)
		}
		select {
		case <-ctx.Done():
			return Log{}, fmt.Errorf("saving log %s: %w", before.ID, err)
		case <-time.After(pause):
		}
		res, err = l.kv.Txn(ctx, txn)
	}
	if res.Succeeded {
		after.revision = res.Revision
		return after, nil
	}
	if found := res.Pairs[0]; len(found) > 0 {
		if stored, err := decode[logHead](found[0]); err == nil && stored.Token == head.Token {
			after.revision = found[0].Modified
			return after, nil
		}
	}
	return Log{}, ErrLogLost
}

// Tables lists the slots whose table has been written.
func (l *Logs) Tables(ctx context.Context) ([]id.Slot, error) {
	prefix := logsPrefix(id.Topic{})
	res, err := l.kv.Txn(ctx, Txn{Then: []Op{{Key: prefix, End: prefixEnd(prefix)}}})
	if err != nil {
		return nil, err
	}
	var slots []id.Slot
	for _, pair := range res.Pairs[0] {
		slot, err := strconv.ParseUint(pair.Key[len(prefix):], 10, 32)
		if err != nil {
			return nil, fmt.Errorf("etcd key %s does not name a table", pair.Key)
		}
		slots = append(slots, id.Slot(slot))
	}
	return slots, nil
}

func ledgerOps(kind OpKind, ids []id.Ledger) []Op {
	ops := make([]Op, len(ids))
	for i, ledger := range ids {
		ops[i] = Op{Kind: kind, Key: ledgerKey(ledger)}
	}
	return ops
}
