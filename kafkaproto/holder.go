package kafkaproto

import "sluice/metadata"

// holder is whose a fetch session or a share session is. No other may use it.
type holder struct {
	principal    string
	home, within metadata.Namespace
	// tenant is whose share it counts against. It is empty if clients are not told apart.
	tenant string
}

func (s *session) holder() holder {
	if !s.authority().Enforced() {
		return holder{home: s.namespace}
	}
	p := s.principal.Load()
	return holder{principal: p.Name, home: p.Home, within: p.Within, tenant: p.Home.Tenant}
}
