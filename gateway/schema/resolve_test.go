package schema

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"sluice/gateway/schema/lang"
	"sluice/metadata/metadatatest"
)

func (r rig) resolver(name Name) *Resolver {
	resolver := r.Resolver(name)
	resolver.Begin(time.Now())
	r.is(resolver.Refresh(r.t.Context()), nil)
	return resolver
}

func told(r *Resolver, data string, stamp []byte) string {
	v, err := r.Resolve([]byte(data), stamp)
	for _, kind := range []error{ErrSchemaless, ErrUnknown, ErrUnsure} {
		if errors.Is(err, kind) {
			return kind.Error()
		}
	}
	return fmt.Sprintf("%s %d/%d %v %x", []string{"unnamed", "stamp", "prefix"}[v.Naming], v.Version, v.ID, v.Message, v.Payload)
}

func TestRecordIsToldByItsPrefixOrItsStamp(t *testing.T) {
	r, unstamped := openRig(t, StoreConfig{Store: metadatatest.New(t)}), []byte{} // not in parallel, for it counts allocations
	name, protobuf, longs := subjectNamed("a-value"), subjectNamed("p-value"), subjectNamed("l-value")
	r.put(protobuf, Registration{Definition: Definition{Kind: lang.Protobuf, Text: `syntax = "proto3"; message A {} message B { message C {} }`}})
	r.put(name, withFields("a"))
	r.put(name, withFields("a", "b?", "c?", "d?", "e?"))
	r.put(longs, Registration{Definition: Definition{Kind: "PULSAR_INT64"}})
	r.drop(name, Deletion{Version: 1}, nil)

	avro := r.resolver(name)
	r.same(told(avro, "\x00\x00\x00\x00\x02\x06", nil), "prefix 1/2 [] 06")
	r.same(told(avro, "\x00\x00\x00\x00\x02\x06", unstamped), "prefix 1/2 [] 06")
	r.same(told(avro, "\x00\x00\x00\x00\x02", AppendStamp(nil, 2)), "stamp 2/3 [] 0000000002")
	r.same(told(avro, "\x06", nil), "unnamed 2/3 [] 06")
	r.same(told(avro, "\x00\x00\x00\x00\x01\x00", nil), ErrUnknown.Error())
	r.same(told(avro, "\x00\x02\x02\x02\x02", nil), ErrUnknown.Error())
	r.same(told(avro, "\x00\x02\x02\x02\x02", unstamped), "unnamed 2/3 [] 0002020202")
	r.same(told(avro, "\x00\x00\x00\x00\x02", unstamped), "unnamed 2/3 [] 0000000002")
	for _, stamp := range [][]byte{AppendStamp(nil, 3), {1}, bytes.Repeat([]byte{0xff}, 8), {0, 0, 0, 1, 0, 0, 0, 0}} {
		r.same(told(avro, "\x06", stamp), ErrUnknown.Error())
	}

	messages := r.resolver(protobuf)
	r.same(told(messages, "\x00\x00\x00\x00\x01\x04\x02\x00\x08", nil), "prefix 1/1 [1 0] 08")
	r.same(told(messages, "\x00\x00\x00\x00\x01\x02\x00\x08", nil), "prefix 1/1 [] 08")
	r.same(told(messages, "\x00\x00\x00\x00\x01\x04\x02", nil), ErrUnknown.Error())

	r.same(told(r.resolver(longs), "\x00\x00\x00\x00\x02\x00\x00\x00", nil), "unnamed 1/4 [] 0000000002000000")
	r.same(told(r.resolver(subjectNamed("none")), "\x00\x00\x00\x00\x02\x06", nil), ErrSchemaless.Error())

	first, second := []byte("\x00\x00\x00\x00\x02\x06"), []byte("\x00\x00\x00\x00\x03\x06")
	r.same(testing.AllocsPerRun(10, func() {
		avro.Begin(time.Now())
		_, _ = avro.Resolve(first, nil)
		_, _ = avro.Resolve(second, nil)
	}), "0")
}

func TestMissIsFinalOnlyAfterARefresh(t *testing.T) {
	r, name := newRig(t), subjectNamed("a-value")
	other := r.another()
	resolver := other.Resolver(name)
	resolver.Begin(time.Now())
	r.put(name, withFields("a"))
	r.same(told(resolver, "\x06", AppendStamp(nil, 1)), ErrUnsure.Error())
	r.is(resolver.Refresh(t.Context()), nil)
	r.same(told(resolver, "\x06", AppendStamp(nil, 1)), "stamp 1/1 [] 06")
	r.same(told(resolver, "\x06", AppendStamp(nil, 2)), ErrUnknown.Error())

	other.Close()
	resolver.Begin(time.Now())
	r.is(resolver.Refresh(t.Context()), ErrUnsure)
	r.same(told(resolver, "\x06", AppendStamp(nil, 2)), ErrUnsure.Error())
	r.same(told(resolver, "\x06", AppendStamp(nil, 1)), "stamp 1/1 [] 06")
}

func TestMissesReadEtcdAtALimitedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			m       misses
			last    atomic.Int64
			readers sync.WaitGroup
		)
		read := func(context.Context) error {
			now := time.Now().UnixNano()
			if gap := time.Duration(now - last.Swap(now)); gap != 0 && gap < missInterval {
				t.Errorf("two reads were %v apart", gap)
			}
			return nil
		}
		for n := range 10 {
			readers.Go(func() {
				for range 20 {
					time.Sleep(time.Duration(n) * time.Millisecond)
					if err := m.sync(t.Context(), time.Now(), read); err != nil {
						t.Error(err)
					}
				}
			})
		}
		readers.Wait()
		if last.Load() == 0 {
			t.Error("nothing was read")
		}
	})
}

func FuzzProtobufIndexes(f *testing.F) {
	f.Add([]byte{4, 2, 0, 8})
	f.Fuzz(func(t *testing.T, data []byte) {
		indexes, rest, ok := cutIndexes(nil, data)
		if ok && (len(indexes) > maxIndexes || len(rest)+len(indexes) >= len(data) || !bytes.HasSuffix(data, rest)) {
			t.Errorf("%x gave %v and %x", data, indexes, rest)
		}
	})
}
