package pulsarproto

import (
	"fmt"

	"sluice/metadata"
	"sluice/pulsarproto/login"
)

// serviceURL is where a client finds a gateway. At most one of the two is set.
type serviceURL struct{ plain, secure string }

func newServiceURL(addr string, tls bool) serviceURL {
	if tls {
		return serviceURL{secure: "pulsar+ssl://" + addr}
	}
	return serviceURL{plain: "pulsar://" + addr}
}

// urlOf is a gateway's address on the named listener, or on the one that the
// client came by. Behind a proxy there are none but the proxy's.
func (s *session) urlOf(g metadata.Gateway, listener string) (serviceURL, error) {
	if proxy := s.origin.Proxy; proxy != nil {
		return newServiceURL(login.LogicalAddr(g.Node), proxy.TLS), nil
	}
	if listener == "" || len(g.Listeners) == 0 { // with only one, a client's name for it cannot mislead
		listener = s.origin.Listener
	}
	switch l := g.Listener(listener); {
	case l.Pulsar != "":
		return newServiceURL(l.Pulsar, l.TLS), nil
	case listener == metadata.PlainListener:
		return serviceURL{}, fmt.Errorf("node %d, which has no Pulsar listener; give every gateway a --pulsar-addr", g.Node)
	}
	return serviceURL{}, fmt.Errorf("node %d, which has no Pulsar listener named %.64q", g.Node, listener)
}

// successor is the other gateway that serves a place or is about to, if there is one.
// The client of a proxy is told none, and looks the topic up: only that says to use the proxy.
func (s *session) successor(at place) serviceURL {
	if s.origin.Proxy != nil {
		return serviceURL{}
	}
	slots := s.server.gateway.Slots()
	its := slots.OfPartition(at.Topic().Name, at.Index())
	if heir, moving := slots.Heir(its); moving {
		if url, err := s.urlOf(heir, ""); err == nil {
			return url // it waits for the slot
		}
	}
	if owner := slots.Owner(its); owner.Live && owner.Node != slots.Self().Node {
		for _, g := range slots.Gateways() {
			if url, err := s.urlOf(g, ""); g.Node == owner.Node && err == nil {
				return url
			}
		}
	}
	return serviceURL{}
}

// remote is the client's address, and not a proxy's.
func (s *session) remote() string {
	if s.origin.Remote.IsValid() {
		return s.origin.Remote.String()
	}
	return s.conn.RemoteAddr().String()
}
