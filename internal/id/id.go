// Package id gives each kind of identifier and position a type of its own.
//
// Ledgers, producers and epochs carry the restore generation in their high
// bits, so that a cluster whose metadata was restored from a backup never
// issues one of them a second time:
//
//	Ledger, Producer  | 0 | generation: 7 bits | counter: 56 bits |
//	Epoch             | 0 | generation: 7 bits | counter: 24 bits |
package id

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
)

type (
	// Cluster is drawn at random when a cluster is founded.
	Cluster uint64
	// Node is the operator's name for a process, and the Kafka broker id.
	Node int32
	// Bookie is drawn at random when a data directory is first used.
	Bookie uint64
	// Ledger is unique in a cluster and never reused.
	Ledger uint64
	// Entry is a position in a ledger, from 0.
	Entry int64
	// Offset is the position of a record in a partition, from 0.
	Offset int64
	// Slot is the unit of ownership.
	Slot uint32
	// Epoch counts the owners of a slot, from 1. It is Kafka's leader epoch.
	Epoch int32
	// Producer names an idempotent producer.
	Producer int64
	// Generation counts the restores of a cluster's metadata, from 0.
	Generation uint8
	// Topic names one incarnation of a topic. It is Kafka's topic id.
	Topic [16]byte
	// Txn names one transaction. The zero value is no transaction.
	Txn [16]byte
)

const (
	// NoEntry is the position before a ledger's first entry.
	NoEntry Entry = -1
	// MaxGeneration is the last generation that ids have room for.
	MaxGeneration Generation = 1<<7 - 1

	counterBits      = 56
	epochCounterBits = 24
)

// Base is the value that the generation's ledger and producer ids count from.
func (g Generation) Base() uint64 { return uint64(g) << counterBits }

// FirstProducer is what a cluster's producer ids count from, within a generation. Batches
// keep their producers when they cross between clusters, so it is far above all that Kafka
// issues, and seldom near another cluster's. The ids still fit a double, as JavaScript needs.
func (c Cluster) FirstProducer() uint64 { return 1<<52 | uint64(c)>>49<<36 }

// Generation is the generation that issued the ledger.
func (l Ledger) Generation() Generation { return Generation(l >> counterBits) }

// Generation is the generation that issued the epoch.
func (e Epoch) Generation() Generation { return Generation(e >> epochCounterBits) }

// Next is the epoch that follows e in generation g. It fails rather than count
// into the next generation's range.
func (e Epoch) Next(g Generation) (Epoch, error) {
	next := max(e, Epoch(g)<<epochCounterBits) + 1
	if g > MaxGeneration || next.Generation() != g {
		return 0, fmt.Errorf("generation %d has no epoch after %d", g, e)
	}
	return next, nil
}

// Log names a managed log: a partition of a topic, or the table of a slot.
type Log struct {
	Topic     Topic `json:"topic"`
	Partition int32 `json:"partition"`
}

// TableLog names the log that holds a slot's table. No topic has the zero id.
func TableLog(s Slot) Log { return Log{Partition: int32(s)} }

// IsTable reports whether the log holds a slot's table.
func (l Log) IsTable() bool { return l.Topic == Topic{} }

func (l Log) String() string {
	if l.IsTable() {
		return fmt.Sprintf("table/%d", l.Partition)
	}
	return fmt.Sprintf("%s/%d", l.Topic, l.Partition)
}

// NewCluster draws a cluster id.
func NewCluster() Cluster { return Cluster(nonZero()) }

// NewBookie draws a bookie id.
func NewBookie() Bookie { return Bookie(nonZero()) }

// NewTopic draws a topic id: a version 4 UUID whose base64 form does not begin
// with a dash, which Kafka's tools would take for a flag.
func NewTopic() Topic {
	var t Topic
	_, _ = rand.Read(t[:]) // never fails
	t[0] &= 0x7f
	t[6] = t[6]&0x0f | 0x40
	t[8] = t[8]&0x3f | 0x80
	return t
}

func nonZero() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return binary.BigEndian.Uint64(b[:]) | 1
}

func (c Cluster) String() string { return fmt.Sprintf("%016x", uint64(c)) }
func (b Bookie) String() string  { return fmt.Sprintf("%016x", uint64(b)) }
func (t Txn) String() string     { return hex.EncodeToString(t[:]) }
func (t Topic) String() string   { return hex.EncodeToString(t[:]) }

// MarshalText writes the id in hexadecimal.
func (t Txn) MarshalText() ([]byte, error) { return Topic(t).MarshalText() }

// UnmarshalText reads what MarshalText wrote.
func (t *Txn) UnmarshalText(text []byte) error { return (*Topic)(t).UnmarshalText(text) }

// MarshalText writes the id in hexadecimal.
func (t Topic) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, t[:]), nil }

// UnmarshalText reads what MarshalText wrote.
func (t *Topic) UnmarshalText(text []byte) error {
	if hex.DecodedLen(len(text)) != len(t) {
		return fmt.Errorf("id %q is not %d hexadecimal digits", text, 2*len(t))
	}
	_, err := hex.Decode(t[:], text)
	return err
}
