package group

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"sluice/internal/id"
)

// A consumer group is stored in parts, so that a step writes only what it
// changed. Strings, bytes and lists follow a uvarint of their length plus one.
//
//	(no name)      | version u8 | epoch i32 | target epoch i32 | when a member last left, in Unix ms i64 |
//	m + member id  | version u8 | instance id | client id | host | rack | assignor | session ms i32 | rebalance ms i32 |
//	               | protocol ... | topic name ... | regex |
//	s + member id  | version u8 | epoch i32 | previous epoch i32 | target: run ... | held: run ... | holding ... |
//	run            | topic id 16 | partition uvarint ... |
//	holding        | since varint | revoking u8 |, one for each that is held, with no length
const (
	headPart     = ""
	profilePart  = "m"
	progressPart = "s"

	consumerVersion = 1
)

func (g *consumer) drain() effects {
	out := effects{replies: g.replies}
	for name := range g.changed {
		out.parts = append(out.parts, part{name, g.encodePart(name)})
	}
	if g.replies = nil; len(g.changed) > 0 {
		g.changed = map[string]bool{}
	}
	return out
}

func (g *consumer) encodePart(name string) []byte {
	b := []byte{consumerVersion}
	if name == headPart {
		return kbin.AppendInt64(kbin.AppendInt32(kbin.AppendInt32(b, g.epoch), g.targetEpoch), g.emptied.UnixMilli())
	}
	m := g.members[name[1:]]
	if m == nil {
		return nil
	}
	if name[:1] == profilePart {
		b = appendStrings(b, m.InstanceID, m.ClientID, m.ClientHost, m.rack, m.assignor)
		return append(appendTerms(b, &m.Profile), m.interest.stored...)
	}
	held := slices.SortedFunc(maps.Keys(m.held), compareLogs)
	b = kbin.AppendInt32(kbin.AppendInt32(b, m.epoch), m.previous)
	b = appendRuns(appendRuns(b, m.target), held)
	for _, log := range held {
		b = kbin.AppendBool(kbin.AppendVarint(b, m.held[log].since), m.held[log].revoking)
	}
	return b
}

// runs cuts partitions that are in order into those of each topic.
func runs(logs []id.Log) (all [][]id.Log) {
	start := 0
	for i := range logs {
		if i+1 == len(logs) || logs[i+1].Topic != logs[i].Topic {
			all, start = append(all, logs[start:i+1]), i+1
		}
	}
	return all
}

func appendRuns(b []byte, logs []id.Log) []byte {
	all := runs(logs)
	b = kbin.AppendCompactArrayLen(b, len(all))
	for _, run := range all {
		b = kbin.AppendCompactArrayLen(kbin.AppendUuid(b, run[0].Topic), len(run))
		for _, log := range run {
			b = kbin.AppendUvarint(b, uint32(log.Partition))
		}
	}
	return b
}

// readRuns reports whether the partitions are in order, each once.
func readRuns(r *kbin.Reader) (logs []id.Log, ok bool) {
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		topic := id.Topic(r.Uuid())
		for count := r.CompactArrayLen(); count > 0 && r.Ok(); count-- {
			log := id.Log{Topic: topic, Partition: int32(r.Uvarint())}
			if len(logs) > 0 && compareLogs(logs[len(logs)-1], log) >= 0 {
				return nil, false
			}
			logs = append(logs, log)
		}
	}
	return logs, true
}

// restoreConsumer leaves the sessions for resume to start.
func restoreConsumer(_ time.Time, parts []part) (machine, error) {
	g := newConsumer()
	if len(parts) == 0 || parts[0].name != headPart {
		return nil, errMalformed
	}
	// A member's two parts need not be neighbours, nor in this order.
	parts = slices.SortedFunc(slices.Values(parts), func(a, b part) int { return strings.Compare(a.name, b.name) })
	for _, p := range parts {
		if len(p.value) == 0 || p.value[0] == 0 {
			return nil, errMalformed
		}
		if p.value[0] > consumerVersion {
			return nil, fmt.Errorf("its record has format version %d and this build reads up to %d: upgrade this node",
				p.value[0], consumerVersion)
		}
		r := &kbin.Reader{Src: p.value[1:]}
		if !g.readPart(p.name, r) || !r.Ok() || len(r.Src) > 0 {
			return nil, errMalformed
		}
	}
	var offered []Protocol
	for _, m := range g.members {
		if m.held == nil {
			return nil, errMalformed
		}
		if m.isClassic() {
			offered = m.Protocols
		}
	}
	if g.classics > 0 && !g.shares(offered) {
		return nil, errMalformed
	}
	clear(g.changed)
	return g, nil
}

func (g *consumer) readPart(name string, r *kbin.Reader) bool {
	if name == headPart {
		g.epoch, g.targetEpoch, g.emptied = r.Int32(), r.Int32(), time.UnixMilli(r.Int64())
		return g.targetEpoch <= g.epoch
	}
	switch m := g.members[name[1:]]; {
	case name[:1] == profilePart && m == nil:
		return g.readProfile(name[1:], r)
	case name[:1] == progressPart && m != nil:
		return g.readProgress(m, r)
	default:
		return false
	}
}

func (g *consumer) readProfile(memberID string, r *kbin.Reader) bool {
	m := &consumerMember{}
	m.MemberID, m.InstanceID = memberID, r.CompactString()
	m.ClientID, m.ClientHost = r.CompactString(), r.CompactString()
	m.rack, m.assignor = r.CompactString(), r.CompactString()
	readTerms(r, &m.Profile)
	if m.interest = g.interests[string(r.Src)]; m.interest != nil {
		r.Src = nil
	} else {
		var names []string
		for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
			names = append(names, r.CompactString())
		}
		p, err := compilePattern(r.CompactString())
		if err != nil {
			return false
		}
		m.interest = newInterest(names, p)
	}
	if g.instances[m.InstanceID] != nil {
		return false
	}
	g.list(m)
	return true
}

func (g *consumer) readProgress(m *consumerMember, r *kbin.Reader) bool {
	m.epoch, m.previous = r.Int32(), r.Int32()
	target, targetOK := readRuns(r)
	held, heldOK := readRuns(r)
	m.target, m.held = target, make(map[id.Log]holding, len(held))
	for _, log := range held {
		if g.holders[log] != nil {
			return false
		}
		h := holding{since: r.Varint(), revoking: r.Bool()}
		g.holders[log], m.held[log] = m, h
		if h.revoking {
			m.revoking++
		}
	}
	return targetOK && heldOK
}

// resume starts the timeouts of a restored group's members.
func (g *consumer) resume(now time.Time, settings Settings) {
	for _, m := range g.members {
		g.heard(now, m, settings.ConsumerSessionTimeout)
		if m.revoking > 0 {
			g.await(now, m)
		}
	}
}
