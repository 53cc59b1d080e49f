package txn

import (
	"encoding/base64"
	"encoding/binary"

	"sluice/gateway/offsets"
	"sluice/gateway/table"
	"sluice/internal/id"
	"sluice/metadata"
)

// kind is what a participant is. The values never change.
type kind byte

const (
	logKind          kind = 'l'
	groupKind        kind = 'g'
	subscriptionKind kind = 's'
)

// Participant is something that must be told how a transaction ended.
type Participant struct {
	kind      kind
	log       id.Log
	namespace metadata.Namespace // of a group
	name      string             // of a group or a subscription
}

// Log is a partition that the transaction writes to.
func Log(log id.Log) Participant { return Participant{kind: logKind, log: log} }

// Group is a group whose offsets the transaction commits.
func Group(g offsets.Group) Participant {
	return Participant{kind: groupKind, namespace: g.Namespace, name: g.Name}
}

// Subscription is one on which the transaction acknowledges.
func Subscription(log id.Log, name string) Participant {
	return Participant{kind: subscriptionKind, log: log, name: name}
}

func (p Participant) encode() string {
	k := table.Key(rune(p.kind))
	if p.kind == groupKind {
		return string(k.With(p.namespace.Tenant, p.namespace.Name, p.name))
	}
	return string(k.With(string(p.log.Topic[:]), string(binary.BigEndian.AppendUint32(nil, uint32(p.log.Partition))), p.name))
}

func parseParticipant(text string) (Participant, error) {
	parts := table.Key(text).Parts()
	if len(parts) != 3 {
		return Participant{}, errMalformed
	}
	switch p := (Participant{kind: kind(text[0]), name: parts[2]}); {
	case p.kind == groupKind:
		p.namespace = metadata.Namespace{Tenant: parts[0], Name: parts[1]}
		return p, nil
	case (p.kind == logKind || p.kind == subscriptionKind) && len(parts[0]) == len(id.Topic{}) && len(parts[1]) == 4:
		p.log = id.Log{Topic: id.Topic([]byte(parts[0])), Partition: int32(binary.BigEndian.Uint32([]byte(parts[1])))}
		return p, nil
	}
	return Participant{}, errMalformed
}

// MarshalText keeps a name's bytes, which JSON would take for UTF-8.
func (p Participant) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(p.encode())), nil
}

// UnmarshalText reads what MarshalText wrote.
func (p *Participant) UnmarshalText(text []byte) error {
	b, err := base64.StdEncoding.AppendDecode(nil, text)
	if err == nil {
		*p, err = parseParticipant(string(b))
	}
	return err
}
