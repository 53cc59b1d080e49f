package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	"sluice/internal/accept"
	"sluice/internal/config"
)

// A port is a bound listener. The zero value is one that is off.
type port struct {
	net.Listener
	bound      string // with the real port number
	advertised string
}

const clientGuard, nodeGuard = "--auth", "--cluster-secret-file"

// A request is a port to bind.
type request struct {
	setting, addr string
	// advertised is the HOST or HOST:PORT that others dial, if the operator gave one for this port.
	advertised string
	// guard is the flag that authenticates this kind of port, and guarded whether the port is.
	guard   string
	guarded bool
	tls     bool // of a port for clients
}

// resolve finds the address to bind, and refuses one that would expose an
// unauthenticated port without --insecure.
func (s *Settings) resolve(ctx context.Context, r request) (netip.AddrPort, error) {
	setting, addr := r.setting, r.addr
	host, number, ok := splitAddr(addr)
	if !ok {
		return netip.AddrPort{}, config.Errorf(setting, "%q is not HOST:PORT", addr)
	}
	ip := netip.IPv4Unspecified()
	if host != "" {
		ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if err != nil {
			return netip.AddrPort{}, config.Errorf(setting, "%w", err)
		}
		// As net.Listen does, prefer IPv4.
		ip = ips[max(0, slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() }))].Unmap()
	}
	switch {
	case !ip.IsLoopback() && !r.guarded && !s.insecure:
		return netip.AddrPort{}, config.Errorf(setting, "%s is beyond loopback and has no authentication; give %s, or add --insecure if the network is trusted", addr, r.guard)
	case ip.IsUnspecified() && s.advertiseHost == "" && r.advertised == "":
		return netip.AddrPort{}, config.Errorf(setting, "%s is every interface, so --advertise-host must say which host to dial", addr)
	}
	return netip.AddrPortFrom(ip, uint16(number)), nil
}

// gap says how a port that is allowed still undoes --auth, if it does.
func (s *Settings) gap(r request, ip netip.Addr) string {
	switch {
	case !s.access.enforce:
		return ""
	case !r.guarded:
		return "whoever reaches this port has all the data, whatever --auth allows; give " + r.guard
	case r.guard == clientGuard && !r.tls && !ip.IsLoopback():
		return "passwords and tokens cross the network in the clear, as this port has no TLS"
	default:
		return ""
	}
}

// bind opens a port until the node closes.
func (n *Node) bind(ctx context.Context, r request) (port, error) {
	addr, err := n.settings.resolve(ctx, r)
	if err != nil {
		return port{}, err
	}
	listener, err := net.Listen("tcp", addr.String())
	if err != nil {
		return port{}, config.Errorf(r.setting, "cannot listen on %s: %w", r.addr, errors.Unwrap(err))
	}
	n.onClose(r.setting, func() error { return ignoreClosed(listener.Close()) })
	if gap := n.settings.gap(r, addr.Addr()); gap != "" {
		n.logger.Warn(gap, "setting", r.setting, "addr", r.addr)
	}

	number := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	host, _, _ := splitAddr(r.addr)
	if addr.Addr().IsUnspecified() {
		host = n.settings.advertiseHost
	}
	toldHost, toldNumber := splitAdvertised(r.advertised)
	return port{
		Listener: listener, bound: net.JoinHostPort(addr.Addr().String(), number),
		advertised: net.JoinHostPort(cmp.Or(toldHost, host), cmp.Or(toldNumber, number)),
	}, nil
}

// listen binds every port, so that one in use is reported before anything slow begins.
func (n *Node) listen(ctx context.Context) error {
	if err := n.listenForClients(ctx); err != nil {
		return err
	}
	return n.listenForNodes(ctx)
}

func (s *Settings) clientRequest(l Listener) request {
	if l.setting != "listener" { // a named listener is for a network of its own
		l.Advertised = s.advertiseHost
	}
	return request{setting: l.setting, addr: l.Addr, advertised: l.Advertised, guard: clientGuard, guarded: s.access.enforce, tls: l.TLS}
}

func (s *Settings) nodeRequests() (requests []request) {
	member := request{setting: "etcd-members", addr: s.members[s.node]}
	if s.memberAddr != "" {
		member = request{setting: "etcd-member-addr", addr: s.memberAddr}
	}
	for _, r := range []request{{setting: "peer-addr", addr: s.peerAddr, advertised: s.advertisePeerAddr}, {setting: "etcd-addr", addr: s.etcdAddr}, member} {
		if r.guard, r.guarded = nodeGuard, s.trust.enforced(); r.addr != "" {
			requests = append(requests, r)
		}
	}
	return requests
}

func (n *Node) listenForClients(ctx context.Context) error {
	s := n.settings
	for _, l := range s.listeners {
		p, err := n.bind(ctx, s.clientRequest(l))
		if err != nil {
			return err
		}
		socket := accept.Listener{Listener: p.Listener, Name: l.Name}
		if l.TLS {
			socket.Listener, socket.HandshakeFailed = tls.NewListener(p.Listener, n.certificates.Config()), n.handshakeFailures(l.Protocol, l.Name)
			host, _, _ := splitAddr(p.advertised)
			if err := n.certificates.CheckHost(host); err != nil {
				n.logger.Warn("--tls-cert does not name the host that clients are told, so those that check will refuse it", "addr", p.advertised, "error", err)
			}
		}
		l.Addr, l.Advertised = p.bound, p.advertised
		n.clients = append(n.clients, clientPort{l, socket})
	}
	return nil
}

func (n *Node) listenForNodes(ctx context.Context) error {
	for _, r := range n.settings.nodeRequests() {
		p, err := n.bind(ctx, r)
		if err != nil {
			return err
		}
		if r.setting == "peer-addr" {
			n.peer = p
		} else if err := p.Close(); err != nil { // etcd binds its own ports
			return err
		}
	}
	return nil
}

func ignoreClosed(err error) error {
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

type server interface {
	Serve(net.Listener) error
	Close() error
}

// serve runs a server until the node closes. One that stops sooner fails the node.
func (n *Node) serve(name string, s server, sockets ...net.Listener) {
	var serving sync.WaitGroup
	for _, socket := range sockets {
		serving.Go(func() {
			err := cmp.Or(s.Serve(socket), net.ErrClosed)
			select {
			case n.failed <- fmt.Errorf("the %s listener stopped: %w", name, err):
			default:
			}
		})
	}
	n.onClose(name, func() error {
		err := s.Close()
		for _, socket := range sockets {
			_ = socket.Close() // in case Serve has not yet taken it
		}
		serving.Wait()
		return ignoreClosed(err)
	})
}
