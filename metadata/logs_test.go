package metadata

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"

	"sluice/internal/id"
)

// ownedLog returns a store, and an empty log in it with the guard of its owner.
func ownedLog(t *testing.T) (*Store, Guard, Log) {
	s := openStore(t, startAlone(t))
	g := Guard{Slot: 3, Topic: TopicName{Namespace: Namespace{"a", "b"}, Name: "c"}}
	g.SlotRevision, g.TopicCreated = putRaw(t, s, slotKey(g.Slot), nil), putRaw(t, s, topicKey(g.Topic), nil)
	return s, g, must(NewLogs(s.KV()).Load(t.Context(), g, id.Log{Topic: id.Topic{1}}))(t)
}

func link(ids ...id.Ledger) (c LogChange) {
	for _, ledger := range ids {
		c.Put = append(c.Put, Ledger{ID: ledger, Quorum: Quorum{1, 1, 1}, Members: []Member{{Bookie: 5}}})
	}
	return c
}

func TestLogOfManyLedgersIsLoadedAsSavedAndReapedWhole(t *testing.T) {
	s, g, log := ownedLog(t)
	logs := NewLogs(s.KV())
	var ids []id.Ledger
	for range 3 * MaxTxnOps {
		ids = append(ids, must(s.NewLedgerID(t.Context()))(t))
	}
	for some := range slices.Chunk(ids, 100) {
		log = must(logs.Save(t.Context(), g, log, link(some...), nil))(t)
	}
	log = must(logs.Save(t.Context(), g, log, LogChange{Start: 9, Drop: ids[:MaxLogDrops]}, nil))(t)
	if got := must(logs.Load(t.Context(), g, log.ID))(t); !reflect.DeepEqual(got, log) || got.Start != 9 {
		t.Errorf("loaded %d ledgers from %d", len(got.Ledgers), got.Start)
	}
	if gone, _, err := logs.Unwanted(t.Context(), s.Cluster().ID, 1, ids); err != nil || !slices.Equal(gone, ids[:MaxLogDrops]) {
		t.Errorf("gone: %v", gone)
	}

	putRaw(t, s, deletedKey(log.ID.Topic), encode(DeletedTopic{ID: log.ID.Topic}))
	succeed(t, logs.Reap(t.Context()))
	for _, prefix := range []string{"ledgers/", "logs/", deletedPrefix} {
		if left := must(s.KV().Txn(t.Context(), Txn{Then: []Op{{Key: prefix, End: prefixEnd(prefix)}}}))(t); len(left.Pairs[0]) > 0 {
			t.Errorf("%d keys are left under %s", len(left.Pairs[0]), prefix)
		}
	}
}

func TestSaveIsRefusedOnceTheLogIsLost(t *testing.T) {
	s, g, log := ownedLog(t)
	logs := NewLogs(s.KV())
	saved := must(logs.Save(t.Context(), g, log, link(1), nil))(t)
	moved, deleted := g, g
	moved.SlotRevision--
	deleted.TopicCreated--
	for name, try := range map[string]struct {
		Guard
		Log
	}{"a stale revision": {g, log}, "an old epoch": {moved, saved}, "another topic of the name": {deleted, saved}} {
		if _, err := logs.Save(t.Context(), try.Guard, try.Log, link(2), nil); !errors.Is(err, ErrLogLost) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestOnlyTheClustersOwnEtcdCanSayThatALedgerIsDeleted(t *testing.T) {
	s := openStore(t, startAlone(t))
	logs, cluster := NewLogs(s.KV()), s.Cluster()
	issued := must(s.NewLedgerID(t.Context()))(t)
	refuses := func(what string, asker id.Cluster, ledgers ...id.Ledger) {
		if gone, _, _ := logs.Unwanted(t.Context(), asker, 1, ledgers); len(gone) > 0 {
			t.Errorf("%s etcd gave up %v", what, gone)
		}
	}
	refuses("a foreign", cluster.ID+1, issued)
	refuses("a rolled back", cluster.ID, issued, issued+2*idBlock)
	cluster.Generation++
	putRaw(t, s, clusterKey, encode(cluster))
	refuses("a restored", cluster.ID, issued)
	must(s.KV().Txn(t.Context(), Txn{Then: []Op{{Kind: OpDelete, Key: clusterKey}}}))(t)
	refuses("an empty", cluster.ID, issued)
}

func TestSaveThatEtcdKeepsRefusingSaysWhy(t *testing.T) {
	full := errors.New("database space exceeded")
	logs := NewLogs(kvFunc(func(context.Context, Txn) (Result, error) { return Result{}, full }))
	ctx, cancel := context.WithCancelCause(t.Context())
	if _, err := logs.Save(ctx, Guard{}, Log{}, link(1), cancel); !errors.Is(err, full) || !errors.Is(context.Cause(ctx), full) {
		t.Errorf("got %v, and was told %v", err, context.Cause(ctx))
	}
}

// interruptedKV runs a function once, after its first call.
type interruptedKV struct {
	KV
	after func()
}

func (kv *interruptedKV) Txn(ctx context.Context, t Txn) (Result, error) {
	res, err := kv.KV.Txn(ctx, t)
	if after := kv.after; after != nil {
		kv.after = nil
		after()
	}
	return res, err
}

func TestLoadIsWholeThoughAClosedLogsLastSaveLandsMeanwhile(t *testing.T) {
	s, g, log := ownedLog(t)
	logs := NewLogs(s.KV())
	log = must(logs.Save(t.Context(), g, log, link(1, 2), nil))(t)
	kv := &interruptedKV{KV: s.KV(), after: func() { log = must(logs.Save(t.Context(), g, log, LogChange{Drop: []id.Ledger{1}}, nil))(t) }}
	if got := must(NewLogs(kv).Load(t.Context(), g, log.ID))(t); !reflect.DeepEqual(got, log) {
		t.Errorf("loaded %+v, want %+v", got, log)
	}
}
