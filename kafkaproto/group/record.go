package group

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
)

// A record is a group that is Empty or Stable. Strings, bytes and lists follow
// a uvarint of their length plus one.
//
//	key       g, tenant, namespace, group
//	value     | version u8 | time in Unix ms i64 | generation i32 | protocol type | protocol | leader | member ... |
//	member    | id | instance id | client id | host | session ms i32 | rebalance ms i32 | protocol ... | assignment |
//	protocol  | name | metadata |
const formatVersion = 1

var errMalformed = errors.New("its record is malformed")

func (g *classic) encode(now time.Time) []byte {
	b := kbin.AppendInt64([]byte{formatVersion}, now.UnixMilli())
	b = kbin.AppendInt32(b, g.generation)
	b = appendStrings(b, g.protocolType, g.protocol, g.leader)
	b = kbin.AppendCompactArrayLen(b, len(g.members))
	for _, m := range g.members {
		b = appendStrings(b, m.MemberID, m.InstanceID, m.ClientID, m.ClientHost)
		b = kbin.AppendCompactBytes(appendTerms(b, &m.Profile), m.assignment)
	}
	return b
}

// appendTerms writes a member's timeouts and protocols.
func appendTerms(b []byte, m *Profile) []byte {
	b = kbin.AppendInt32(b, int32(m.SessionTimeout.Milliseconds()))
	b = kbin.AppendInt32(b, int32(m.RebalanceTimeout.Milliseconds()))
	b = kbin.AppendCompactArrayLen(b, len(m.Protocols))
	for _, p := range m.Protocols {
		b = kbin.AppendCompactBytes(appendStrings(b, p.Name), p.Metadata)
	}
	return b
}

func appendStrings(b []byte, fields ...string) []byte {
	for _, field := range fields {
		b = kbin.AppendCompactString(b, field)
	}
	return b
}

func restoreClassic(now time.Time, parts []part) (machine, error) {
	if len(parts) != 1 || parts[0].name != "" {
		return nil, errMalformed
	}
	return restore(now, parts[0].value)
}

// restore makes a machine from a record, which it keeps. The members' sessions
// start again at now.
func restore(now time.Time, record []byte) (*classic, error) {
	if len(record) == 0 || record[0] == 0 {
		return nil, errMalformed
	}
	if record[0] > formatVersion {
		return nil, fmt.Errorf("its record has format version %d and this build reads up to %d: upgrade this node",
			record[0], formatVersion)
	}
	r := &kbin.Reader{Src: record[1:]}
	g := newClassic()
	g.emptied = time.UnixMilli(r.Int64()) // an empty group's record is written only as it empties
	g.generation = r.Int32()
	g.protocolType, g.protocol, g.leader = r.CompactString(), r.CompactString(), r.CompactString()
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		m := readMember(r)
		if m.MemberID == "" || g.byID[m.MemberID] != nil || g.instances[m.InstanceID] != nil {
			return nil, errMalformed
		}
		m.heard(now)
		g.add(m)
		g.state = Stable
	}
	if !r.Ok() || len(r.Src) > 0 || !g.allSupport(g.protocol) {
		return nil, errMalformed
	}
	return g, nil
}

func readMember(r *kbin.Reader) *member {
	m := &member{}
	m.MemberID, m.InstanceID = r.CompactString(), r.CompactString()
	m.ClientID, m.ClientHost = r.CompactString(), r.CompactString()
	readTerms(r, &m.Profile)
	m.assignment = r.CompactBytes()
	return m
}

func readTerms(r *kbin.Reader, m *Profile) {
	m.SessionTimeout = time.Duration(r.Int32()) * time.Millisecond
	m.RebalanceTimeout = time.Duration(r.Int32()) * time.Millisecond
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		m.Protocols = append(m.Protocols, Protocol{Name: r.CompactString(), Metadata: r.CompactBytes()})
	}
}
