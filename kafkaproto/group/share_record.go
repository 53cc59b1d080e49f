package group

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"sluice/internal/id"
)

// A share group has a part for its epochs, and one for each member and each topic.
//
//	key    h, tenant, namespace, group, and then nothing, "m" and a member id, or "t" and a topic id
//	value  | version u8 | JSON |
const (
	shareFormatVersion = 1
	shareMemberPart    = "m"
	shareTopicPart     = "t"
)

func (g *share) store(name string, value any) {
	body, _ := json.Marshal(value) // these types cannot fail
	g.joined, g.changed = true, append(g.changed, part{name, append([]byte{shareFormatVersion}, body...)})
}

func (g *share) storeEpochs() { g.store("", g.shareEpochs) }

func (g *share) storeMember(memberID string) {
	m := g.members[memberID]
	g.charge(m)
	g.store(shareMemberPart+memberID, m)
}

func (g *share) charge(m *shareMember) {
	size := m.size()
	g.bytes, m.bytes = g.bytes+size-m.bytes, size
}

func (g *share) storeTopic(topic id.Topic) { g.store(shareTopicPart+string(topic[:]), g.topics[topic]) }

func (g *share) dropTopic(topic id.Topic) {
	delete(g.topics, topic)
	g.changed = append(g.changed, part{name: shareTopicPart + string(topic[:])})
}

func restoreShare(now time.Time, parts []part) (machine, error) {
	g := newShare()
	g.joined = true
	for _, p := range parts {
		switch {
		case len(p.value) == 0 || p.value[0] == 0:
			return nil, errMalformed
		case p.value[0] > shareFormatVersion:
			return nil, fmt.Errorf("its record has format version %d and this build reads up to %d: upgrade this node", p.value[0], shareFormatVersion)
		}
		var into any
		if p.name == "" {
			into = &g.shareEpochs
		} else if memberID, ok := strings.CutPrefix(p.name, shareMemberPart); ok {
			g.members[memberID] = new(shareMember)
			into = g.members[memberID]
		} else if topic, ok := strings.CutPrefix(p.name, shareTopicPart); ok && len(topic) == len(id.Topic{}) {
			state := new(shareTopic)
			g.topics[id.Topic([]byte(topic))], into = state, state
		}
		if into == nil || json.Unmarshal(p.value[1:], into) != nil {
			return nil, errMalformed
		}
	}
	for _, m := range g.members {
		m.target, m.expires = m.Assignment, now.Add(m.Session)
		g.charge(m)
		g.checkBy(m.expires)
	}
	return g, nil
}
