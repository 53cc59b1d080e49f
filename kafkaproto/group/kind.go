package group

import (
	"context"
	"time"

	"sluice/gateway/offsets"
	"sluice/gateway/table"
	"sluice/metadata"
)

// Type is a kind of group, by Kafka's name for it. All kinds share one name space.
type Type string

// The kinds of group.
const (
	Classic  Type = "classic"
	Consumer Type = "consumer"
	Share    Type = "share"
)

// machine is a group of any kind, as its shard sees it. It reads no clock, does
// no I/O, and is not safe for concurrent use.
type machine interface {
	// summary leaves the name out. A group is Empty only if it has no members.
	summary() Summary
	// unused reports whether nobody has ever joined, so that nothing is stored.
	unused() bool
	// size is the memory that the group holds. It is asked after every step.
	size() int
	// deadline is when expire next has something to do, or earlier. Zero is never.
	deadline() time.Time
	expire(now time.Time)
	drain() effects

	// mayCommit checks who commits offsets.
	mayCommit(now time.Time, who Identity, generation int32) error
	// subscribed returns a test of whether the group consumes a topic, whose
	// commits then may not be deleted.
	subscribed() (func(topic string) bool, error)
}

// scattered is a machine whose group also has state on other gateways.
type scattered interface {
	// cleanup returns what must succeed before the group is deleted. That runs
	// outside the shard's lock, while nobody can join, and may run again.
	cleanup() func(ctx context.Context, c *Coordinator, name offsets.Group) error
}

// kind is where the groups of one type are stored, and how they are read back.
type kind struct {
	space table.Key
	// restore is given all of a group's parts, in the order of their keys. The
	// members' sessions start again at now.
	restore func(now time.Time, parts []part) (machine, error)
}

func kinds() map[Type]kind {
	return map[Type]kind{
		Classic:  {table.KafkaGroups, restoreClassic},
		Consumer: {table.ConsumerGroups, restoreConsumer},
		Share:    {table.ShareGroups, restoreShare},
	}
}

// part is one of the values that a group is stored as. Its key is
//
//	space, tenant, namespace, group, name
//
// less the name if that is empty. To store a nil value removes the part.
type part struct {
	name  string
	value []byte
}

// effects is what the steps since the last drain ask of the shell.
type effects struct {
	// parts are stored together, and tried again until they are. See [shard.durably].
	parts []part

	// The rest is for classic groups, which park requests. A record that is not
	// nil is stored, once, and stored is called with the outcome.
	replies  []reply
	record   []byte
	revision revision
}

func keyOf(t Type, name offsets.Group) table.Key {
	return kinds()[t].space.With(name.Namespace.Tenant, name.Namespace.Name, name.Name)
}

func nameOf(key table.Key) (name offsets.Group, part string, ok bool) {
	parts := key.Parts()
	if len(parts) == 4 && parts[3] != "" {
		part = parts[3]
	} else if len(parts) != 3 {
		return offsets.Group{}, "", false
	}
	return offsets.Group{Namespace: metadata.Namespace{Tenant: parts[0], Name: parts[1]}, Name: parts[2]}, part, true
}
