package offsets

import (
	"encoding/binary"
	"fmt"
	"time"

	"sluice/gateway/table"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	plainVersion  = 1
	formatVersion = 2
	fixedBytes    = 1 + 8 + 4 + 8
)

func (g Group) key() table.Key {
	return table.Offsets.With(g.Namespace.Tenant, g.Namespace.Name, g.Name)
}

func topicKey(group table.Key, topic id.Topic) table.Key { return group.With(string(topic[:])) }

func commitKey(group table.Key, log id.Log) table.Key {
	var partition [4]byte
	binary.BigEndian.PutUint32(partition[:], uint32(log.Partition))
	return group.With(string(log.Topic[:]), string(partition[:]))
}

func encode(c *Commit) []byte {
	b := append(make([]byte, 0, fixedBytes+8+len(c.Metadata)), plainVersion)
	b = binary.BigEndian.AppendUint64(b, uint64(c.Offset))
	b = binary.BigEndian.AppendUint32(b, uint32(c.LeaderEpoch))
	b = binary.BigEndian.AppendUint64(b, uint64(c.Time.UnixMilli()))
	if !c.Expires.IsZero() {
		b[0] = formatVersion
		b = binary.BigEndian.AppendUint64(b, uint64(c.Expires.UnixMilli()))
	}
	return append(b, c.Metadata...)
}

func decode(key table.Key, value []byte) (Group, Commit, error) {
	if len(value) > 0 && value[0] > formatVersion {
		return Group{}, Commit{}, fmt.Errorf(
			"committed offset %q has format version %d and this build reads up to %d: upgrade this node",
			key, value[0], formatVersion)
	}
	parts, fixed := key.Parts(), fixedBytes
	if len(value) > 0 && value[0] == formatVersion {
		fixed += 8
	}
	if len(parts) != 5 || len(parts[3]) != len(id.Topic{}) || len(parts[4]) != 4 ||
		len(value) < fixed || value[0] < plainVersion {
		return Group{}, Commit{}, fmt.Errorf("committed offset %q is malformed", key)
	}
	g := Group{Namespace: metadata.Namespace{Tenant: parts[0], Name: parts[1]}, Name: parts[2]}
	c := Commit{
		Log:         id.Log{Topic: id.Topic([]byte(parts[3])), Partition: int32(binary.BigEndian.Uint32([]byte(parts[4])))},
		Offset:      id.Offset(binary.BigEndian.Uint64(value[1:])),
		LeaderEpoch: id.Epoch(binary.BigEndian.Uint32(value[9:])),
		Time:        time.UnixMilli(int64(binary.BigEndian.Uint64(value[13:]))),
		Metadata:    string(value[fixed:]),
	}
	if fixed > fixedBytes {
		if c.Expires = time.UnixMilli(int64(binary.BigEndian.Uint64(value[fixedBytes:]))); c.Expires.IsZero() {
			return Group{}, Commit{}, fmt.Errorf("committed offset %q is malformed", key)
		}
	}
	return g, c, nil
}
