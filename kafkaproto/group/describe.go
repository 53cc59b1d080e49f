package group

import "github.com/twmb/franz-go/pkg/kbin"

// consumerProtocolType is the only type whose metadata the coordinator reads.
const consumerProtocolType = "consumer"

// Summary is a group in a list.
type Summary struct {
	Name         string
	Type         Type
	State        State
	ProtocolType string
}

// Description is a group in detail. The protocol, and the members' metadata and
// assignments, are given only while it is Stable.
type Description struct {
	State        State
	ProtocolType string
	Protocol     string
	Members      []Member
}

// Member is a member in a Description.
type Member struct {
	Candidate
	ClientID   string
	ClientHost string
	Assignment []byte
}

func (g *classic) describe() Description {
	d := Description{State: g.state, ProtocolType: g.protocolType, Members: make([]Member, len(g.members))}
	for i, m := range g.members {
		d.Members[i] = Member{Candidate: Candidate{Identity: m.Identity}, ClientID: m.ClientID, ClientHost: m.ClientHost}
		if g.state == Stable {
			d.Protocol = g.protocol
			d.Members[i].Metadata, _ = m.metadata(g.protocol)
			d.Members[i].Assignment = m.assignment
		}
	}
	return d
}

// subscribed returns a test of whether the group consumes a topic, whose commits
// then may not be deleted. When it cannot tell, it says yes.
func (g *classic) subscribed() (func(topic string) bool, error) {
	if g.state != Empty && g.protocolType != consumerProtocolType {
		return nil, ErrNotEmpty
	}
	topics, unsure := map[string]bool{}, false
	for _, m := range g.members {
		metadata, _ := m.metadata(g.protocol)
		names, ok := subscription(metadata)
		unsure = unsure || !ok
		for _, name := range names {
			topics[name] = true
		}
	}
	return func(topic string) bool { return unsure || topics[topic] }, nil
}

// subscription reads the topics in a consumer's metadata. Every version of it
// begins with the version and then them.
func subscription(metadata []byte) (topics []string, ok bool) {
	r := kbin.Reader{Src: metadata}
	r.Int16()
	for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
		topics = append(topics, r.String())
	}
	if !r.Ok() {
		return nil, false
	}
	return topics, true
}
