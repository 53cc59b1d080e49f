package rpc

import (
	"crypto/tls"
	"errors"
	"time"

	"sluice/internal/id"
)

// Presence is what a connection to a node's peer port shows of its process.
type Presence int

// What can be learned of a peer. Only Refused is evidence: a host that is up says
// that nothing listens there. The rest may be the network's doing.
const (
	Reached Presence = iota // it has greeted us
	Lost                    // a connection broke, or none could be made
	Refused
)

// presenceService has no methods. Every server offers it.
func presenceService() Service {
	unavailable := errors.New("the node is out of reach")
	return Service{Name: "presence", Oldest: 1, Newest: 1, Unavailable: unavailable, Busy: unavailable}
}

// Watch keeps an idle connection to a node, so that the end of its process is
// known at once, until the client is closed. observe is told the outcome of every
// dial and of every connection, one call at a time. Dialling waits for it.
// A node that is silent for timeout is Lost.
func Watch(addr string, cluster id.Cluster, secure *tls.Config, timeout time.Duration, observe func(Presence)) *Client {
	return Dial(ClientConfig{Addr: addr, Cluster: cluster, TLS: secure, Service: presenceService(), Timeout: timeout, observe: observe})
}
