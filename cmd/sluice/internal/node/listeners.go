package node

import (
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sluice/internal/config"
	"sluice/metadata"
)

// The protocols that clients speak.
const (
	Kafka  = "kafka"
	Pulsar = "pulsar"
	HTTP   = "http"
)

// Listener is a port for clients.
type Listener struct {
	Name, Protocol string
	TLS            bool
	// Addr is where it listens, and Advertised what clients are told. Until it is bound they
	// are as the operator gave them, and Advertised may lack its port or be empty.
	Addr, Advertised string

	setting string
}

// checkListeners gathers the clients' ports from their flags.
func (s *Settings) checkListeners() error {
	all := []Listener{
		{Protocol: Kafka, Addr: s.kafkaAddr, setting: "kafka-addr"},
		{Protocol: Pulsar, Addr: s.pulsarAddr, setting: "pulsar-addr"},
		{Protocol: HTTP, Addr: s.httpAddr, setting: "http-addr"},
		{Name: metadata.TLSListener, TLS: true, Protocol: Kafka, Addr: s.kafkaTLSAddr, setting: "kafka-tls-addr"},
		{Name: metadata.TLSListener, TLS: true, Protocol: Pulsar, Addr: s.pulsarTLSAddr, setting: "pulsar-tls-addr"},
		{Name: metadata.TLSListener, TLS: true, Protocol: HTTP, Addr: s.httpTLSAddr, setting: "http-tls-addr"},
	}
	const most = 48
	if len(s.named) > most {
		return config.Errorf("listener", "%d are more than the limit of %d", len(s.named), most)
	}
	for _, text := range s.named {
		l, err := parseListener(text)
		if err != nil {
			return err
		}
		for _, other := range all {
			switch {
			case other.Name != l.Name:
			case other.Protocol == l.Protocol:
				return config.Errorf("listener", "%q has two addresses for %s", l.Name, l.Protocol)
			case other.TLS != l.TLS:
				return config.Errorf("listener", "%q has TLS for one protocol and not for another; give them two names", l.Name)
			}
		}
		all = append(all, l)
	}
	all = slices.DeleteFunc(all, func(l Listener) bool { return l.Addr == "" })
	if err := s.access.checkTLS(all); err != nil { // before the role counts, so that one file can serve every node
		return err
	}
	s.listeners = slices.DeleteFunc(all, func(l Listener) bool { return l.Protocol != HTTP && !s.has(roleGateway) })
	return nil
}

// parseListener reads NAME=PROTOCOL[+tls]://HOST:PORT[/ADVERTISED-HOST[:PORT]].
func parseListener(text string) (Listener, error) {
	l := Listener{setting: "listener"}
	name, rest, _ := strings.Cut(text, "=")
	scheme, rest, hasScheme := strings.Cut(strings.TrimSpace(rest), "://")
	l.Name = strings.TrimSpace(name)
	l.Protocol, l.TLS = strings.CutSuffix(scheme, "+tls")
	l.Addr, l.Advertised, _ = strings.Cut(rest, "/")
	_, _, isAddr := splitAddr(l.Addr)
	host, port := splitAdvertised(l.Advertised)
	switch {
	case !hasScheme || !isAddr:
		return l, config.Errorf("listener", "%q is not NAME=PROTOCOL://HOST:PORT[/ADVERTISED-HOST[:PORT]]", text)
	case !regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$`).MatchString(l.Name):
		return l, config.Errorf("listener", "%q is not a name of up to 32 letters, digits, dashes and underscores", l.Name)
	case l.Name == metadata.TLSListener:
		return l, config.Errorf("listener", "the name %q belongs to --kafka-tls-addr and its like", l.Name)
	case !slices.Contains([]string{Kafka, Pulsar, HTTP}, l.Protocol):
		return l, config.Errorf("listener", "%q is not kafka, pulsar or http, with or without +tls", scheme)
	case l.Advertised != "" && (!isHost(host) || isWildcard(host) || port == "0"):
		return l, config.Errorf("listener", "%q is not a HOST or HOST:PORT that clients can dial", l.Advertised)
	}
	return l, nil
}

// splitAdvertised reads HOST or HOST:PORT.
func splitAdvertised(addr string) (host, port string) {
	if host, number, ok := splitAddr(addr); ok {
		return host, strconv.FormatUint(number, 10)
	}
	return strings.Trim(addr, "[]"), ""
}

// clientPort is a Listener that is bound.
type clientPort struct {
	Listener
	socket net.Listener
}

// sockets are those that serve a protocol.
func (n *Node) sockets(protocol string) []net.Listener {
	var sockets []net.Listener
	for _, p := range n.clients {
		if p.Protocol == protocol {
			sockets = append(sockets, p.socket)
		}
	}
	return sockets
}

// registration is how the other gateways, and through them the clients, know this one.
func (n *Node) registration() metadata.Gateway {
	listeners := []metadata.Listener{{Name: metadata.PlainListener}}
	for _, p := range n.clients {
		i := slices.IndexFunc(listeners, func(l metadata.Listener) bool { return l.Name == p.Name })
		if i < 0 {
			i, listeners = len(listeners), append(listeners, metadata.Listener{Name: p.Name, TLS: p.TLS})
		}
		switch p.Protocol {
		case Kafka:
			listeners[i].Kafka = p.Advertised
		case Pulsar:
			listeners[i].Pulsar = p.Advertised
		case HTTP:
			listeners[i].HTTP = p.Advertised
		}
	}
	plain := listeners[0]
	return metadata.Gateway{
		Node: n.settings.node, Label: n.settings.balance.label, PeerAddr: n.peer.advertised,
		KafkaAddr: plain.Kafka, PulsarAddr: plain.Pulsar, HTTPAddr: plain.HTTP, Listeners: listeners[1:],
	}
}
