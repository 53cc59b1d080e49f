package metadata

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"sluice/internal/id"
)

func TestStoresOfOneClusterAgreeAndOthersAreApart(t *testing.T) {
	ctx, e := t.Context(), startAlone(t)
	first := must(Open(ctx, Config{Cluster: "east", Embedded: e, Slots: 8}))(t)
	second := must(Open(ctx, Config{Cluster: "east", Embedded: e}))(t)
	other := must(Open(ctx, Config{Cluster: "eas", Embedded: e}))(t)
	if first.Cluster() != second.Cluster() || second.Cluster().Slots != 8 {
		t.Errorf("%+v and %+v", first.Cluster(), second.Cluster())
	}
	if c := other.Cluster(); c.ID == first.Cluster().ID || c.Slots != 1024 {
		t.Errorf("the other cluster is %+v", c)
	}
	for _, bad := range []Config{{Cluster: "a/b", Embedded: e}, {Embedded: e}, {Cluster: "a"}, {Cluster: "a", Embedded: e, Slots: -1}} {
		if _, err := Open(ctx, bad); err == nil {
			t.Errorf("opened %+v", bad)
		}
	}

	putRaw(t, first, clusterKey, []byte("2{}"))
	if _, err := Open(ctx, Config{Cluster: "east", Embedded: e}); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("opening a newer format returned %v", err)
	}
}

func TestIDsAreNeverIssuedTwice(t *testing.T) {
	e := startAlone(t)
	stores := []*Store{openStore(t, e), openStore(t, e)}
	loseReply(stores[0], func() {})
	issued := make([][]id.Ledger, 6)
	var wg sync.WaitGroup
	for i := range issued {
		wg.Go(func() {
			for range idBlock {
				n, err := stores[i%2].NewLedgerID(t.Context())
				if err != nil {
					t.Error(err)
				}
				issued[i] = append(issued[i], n)
			}
		})
	}
	wg.Wait()
	all := slices.Concat(issued...)
	slices.Sort(all)
	if distinct := len(slices.Compact(all)); all[0] == 0 || distinct != len(issued)*idBlock {
		t.Errorf("%d distinct ids, from %d", distinct, all[0])
	}
}

func TestNewGenerationMovesIDsAndStopsOldNodes(t *testing.T) {
	ctx, e := t.Context(), startAlone(t)
	old := openStore(t, e)
	must(old.NewProducerID(ctx))(t)
	restored := old.Cluster()
	restored.Generation = 1
	putRaw(t, old, clusterKey, encode(restored))

	if got := must(openStore(t, e).NewProducerID(ctx))(t); uint64(got) != restored.Generation.Base()+restored.ID.FirstProducer()+1 {
		t.Errorf("the first producer id of generation 1 is %#x", got)
	}
	if _, err := old.NewLedgerID(ctx); !errors.Is(err, ErrReplaced) {
		t.Errorf("an old node reserving ids got %v", err)
	}
	if _, err := old.RegisterGateway(ctx, Gateway{Node: 1}, patience, true); !errors.Is(err, ErrReplaced) {
		t.Errorf("an old node registering got %v", err)
	}
}

func TestBookieOfANodeIsReplaced(t *testing.T) {
	ctx, s := t.Context(), openStore(t, startAlone(t))
	want := []Bookie{{Node: 2, ID: 3, Addr: "b", Tears: 1}, {Node: 10, ID: 1, Addr: "a"}}
	for _, b := range []Bookie{want[1], {Node: 2, ID: 2}, want[0]} {
		loseReply(s, func() {})
		succeed(t, s.RegisterBookie(ctx, b))
	}
	if got := must(s.Bookies(ctx))(t); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyTheStandingRegistrationGrantsSlots(t *testing.T) {
	ctx, s := t.Context(), openStore(t, startAlone(t))
	loseReply(s, func() {})
	old := must(s.RegisterGateway(ctx, Gateway{Node: 1, KafkaAddr: "old"}, patience, false))(t)
	if _, err := s.RegisterGateway(ctx, Gateway{Node: 1}, patience, false); !errors.Is(err, ErrDisplaced) {
		t.Fatalf("a polite rival got %v", err)
	}
	current := must(s.RegisterGateway(ctx, Gateway{Node: 1, KafkaAddr: "new"}, patience, true))(t)
	if err := old.Renew(ctx); !errors.Is(err, ErrLeaseEnded) {
		t.Errorf("renewing a displaced lease returned %v", err)
	}
	succeed(t, old.End(ctx))
	if got := must(s.Gateways(ctx))(t); !reflect.DeepEqual(got, []Gateway{current.Gateway}) {
		t.Errorf("gateways are %v", got)
	}

	succeed(t, old.GrantSlots(ctx, []Grant{{From: SlotOwner{Slot: 4}, To: old.Gateway}}))
	succeed(t, current.GrantSlots(ctx, []Grant{{From: SlotOwner{Slot: 5}, To: current.Gateway}}))
	succeed(t, current.GrantSlots(ctx, []Grant{{From: SlotOwner{Slot: 5, Epoch: 7}, To: current.Gateway}})) // stale
	if got := must(s.SlotEpochs(ctx))(t); len(got) != 1 || got[5] != 1 {
		t.Errorf("epochs are %v", got)
	}
}

func FuzzRecordsAreParsedOrRefused(f *testing.F) {
	f.Add(topicKey(TopicName{Namespace: Namespace{"t", "n"}, Name: "a"}), encode(Topic{Partitions: 1}))
	f.Add(namespaceKey(Namespace{"t", "n"}), []byte("1null"))
	f.Add(slotKey(9), encode(SlotOwner{}))
	f.Add(slotKey(1), []byte("2{}"))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		p := Pair{Key: key, Value: value, Created: 1, Modified: 1}
		_, catalogErr := decodeCatalogChange(p)
		_, gatewayErr := decodeGateway(p)
		for _, err := range []error{catalogErr, gatewayErr, applySlot(make([]SlotOwner, 4), p)} {
			if err != nil && !strings.Contains(err.Error(), key) {
				t.Errorf("%q does not name the key", err)
			}
		}
	})
}
