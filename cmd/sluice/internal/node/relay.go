package node

import (
	"context"
	"errors"
	"net"

	"sluice/internal/accept"
	"sluice/internal/hop"
)

// startRelay lets proxies bring their clients to a gateway, through its peer port.
func (n *Node) startRelay(context.Context) error {
	if !n.settings.behindProxy() {
		return nil
	}
	desk := hop.NewDesk(n.admitRelayed)
	for protocol, s := range map[hop.Protocol]server{hop.Kafka: n.kafka, hop.Pulsar: n.pulsar, hop.HTTP: n.http} {
		go func() { // until s closes, which waits for it
			if err := s.Serve(desk.Listener(protocol)); err != nil && !errors.Is(err, net.ErrClosed) {
				n.logger.Error("cannot serve the clients of proxies", "protocol", protocol, "error", err)
			}
		}()
	}
	n.peers.Hijack(hop.Service(), desk.Take)
	return nil
}

// admitRelayed holds a proxy to this node's setting of --auth. With it, a proxy must vouch
// for every client. Without it the two would not agree on a client's namespace.
func (n *Node) admitRelayed(ctx context.Context, origin accept.Origin) error {
	authority, vouched := n.gateway.Auth(), len(origin.Proxy.Principal) > 0
	switch {
	case authority.Enforced() && !vouched:
		return errors.New("the gateways have --auth, so the proxy needs it too")
	case !authority.Enforced() && vouched:
		return errors.New("the proxy has --auth, so the gateways need it too")
	}
	if _, err := authority.Admit(origin); err != nil {
		// The proxy may have heard of a new user first. If not, the frontend refuses it in its protocol's terms.
		ctx, cancel := context.WithTimeout(ctx, hop.Timeout/2)
		defer cancel()
		_ = authority.Sync(ctx)
	}
	return nil
}
