package managedlog

import (
	"encoding/binary"
	"reflect"
	"testing"

	"sluice/bookie/protocol"
	"sluice/gateway/record"
	"sluice/internal/buffers"
	"sluice/internal/id"
)

func batchesToPack() []record.Batch {
	return []record.Batch{
		{Header: record.Header{Format: record.Kafka, Base: 7, Count: 2, AppendTime: 5, Txn: id.Txn{1}, TxnStart: 3}, Payload: []byte("one"), Aborted: true},
		{Header: record.Header{Format: record.Pulsar, Base: 12, Count: 1, Producer: record.Producer{Name: "p"}}, Payload: []byte("two")},
		{Header: record.Header{Format: record.Kafka, Base: 13, Count: 1, Txn: id.Txn{1}, TxnStart: 3, Marker: record.Abort}, Payload: []byte("end")},
	}
}

func TestPackedBatchesComeBackWholeOrNotAtAll(t *testing.T) {
	packed := Pack(batchesToPack())
	defer packed.Release()
	if got, err := Unpack(packed); err != nil || !reflect.DeepEqual(got.List, batchesToPack()) || got.Bytes != 9 {
		t.Fatalf("got %+v, %v", got, err)
	}
	for i := range packed.B {
		packed.B[i] ^= 1
		if _, err := Unpack(packed); err == nil {
			t.Fatalf("a flipped bit in byte %d passes", i)
		}
		packed.B[i] ^= 1
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(Pack(batchesToPack()).B[4:])
	f.Fuzz(func(t *testing.T, data []byte) {
		packed := buffers.Copy(append(binary.LittleEndian.AppendUint32(nil, protocol.Checksum(0, 0, data)), data...))
		defer packed.Release()
		if got, err := Unpack(packed); err == nil && len(got.List) > len(data) {
			t.Fatalf("%d bytes hold %d batches", len(data), len(got.List))
		}
	})
}
