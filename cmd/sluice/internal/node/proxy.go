package node

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"

	"sluice/gateway/auth"
	"sluice/gateway/roster"
	"sluice/httpapi"
	"sluice/internal/config"
	"sluice/internal/hop"
	"sluice/internal/rpc"
	kafkaproxy "sluice/kafkaproto/proxy"
	pulsarproxy "sluice/pulsarproto/proxy"
)

// roleProxy is no choice of --roles: a proxy is a process of its own.
const roleProxy = "proxy"

// Proxy adds to flags the settings of a proxy, which are some of a node's.
func Proxy(flags *pflag.FlagSet) *Settings {
	all, shared := pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
	s := Serve(all)
	for _, name := range []string{
		"cluster", "etcd", "kafka-addr", "pulsar-addr", "http-addr", "kafka-tls-addr", "pulsar-tls-addr", "http-tls-addr",
		"listener", "advertise-host", "insecure", "request-memory", "max-connections",
	} {
		flags.AddFlag(all.Lookup(name))
	}
	shared.SortFlags = false
	new(accessSettings).bind(shared)
	new(trustSettings).bind(shared)
	shared.VisitAll(func(f *pflag.Flag) { flags.AddFlag(all.Lookup(f.Name)) })
	flags.Lookup("etcd").Usage = "URLs of the cluster's etcd"
	flags.Lookup("request-memory").Usage = "memory for Kafka's requests and replies in flight"
	flags.Lookup("auth").Usage = "make clients prove who they are; it must be as the gateways have it"
	s.proxy = true
	return s
}

// checkProxy is check for a proxy, whose ports are held to the rules of a gateway's.
func (s *Settings) checkProxy() error {
	if len(s.etcdURLs) == 0 {
		return config.Errorf("etcd", "a proxy needs the URLs of its cluster's etcd")
	}
	s.roles = []string{roleGateway}
	defer func() { s.roles = []string{roleProxy} }()
	for _, step := range []func() error{s.checkIdentity, s.checkEtcd, s.checkAddrs, s.checkListeners, s.access.check, s.checkTrust} {
		if err := step(); err != nil {
			return err
		}
	}
	if len(s.listeners) == 0 {
		return config.Errorf("kafka-addr", "every listener is off, so the proxy would serve nobody")
	}
	s.access.adminPassword = "" // the first superuser is a gateway's to make
	return nil
}

// proxy is a Node that has no role, and brings its clients to the gateways.
type proxy struct {
	*Node
	roster atomic.Pointer[roster.Roster] // nil until it is open
}

func (n *Node) startProxy(ctx context.Context) error {
	s, p := n.settings, &proxy{Node: n}
	if err := n.openCertificates(); err != nil {
		return err
	}
	if err := n.openTrust(); err != nil {
		return err
	}
	if err := n.listenForClients(ctx); err != nil {
		return err
	}
	if err := n.openAudit(); err != nil {
		return err
	}
	n.phase.Store(new("starting: waiting for etcd"))
	entrances := n.entrances()
	if sockets := n.sockets(HTTP); len(sockets) > 0 {
		n.serve("HTTP", httpapi.New(httpapi.Config{
			Node: p, Proxy: &httpapi.Proxy{Roster: p.roster.Load, Entrances: entrances},
			Auth: n.authority.Load, Enforce: s.access.enforce, Metrics: n.metrics, Logger: n.logger,
		}), sockets...)
	}
	slow := time.AfterFunc(slowStep, func() { n.logger.Info("still starting: waiting for etcd") })
	err := p.follow(ctx)
	if slow.Stop(); err != nil {
		return err
	}
	if sockets := n.sockets(Kafka); len(sockets) > 0 {
		n.serve("Kafka", kafkaproxy.New(kafkaproxy.Config{
			Roster: p.roster.Load(), Auth: n.authority.Load(), Entrances: entrances,
			RequestMemory: s.requestMemory, MaxConnections: s.maxConnections, Logger: n.logger, Metrics: n.metrics,
		}), sockets...)
	}
	if sockets := n.sockets(Pulsar); len(sockets) > 0 {
		n.serve("Pulsar", pulsarproxy.New(pulsarproxy.Config{
			Roster: p.roster.Load(), Auth: n.authority.Load(), Entrances: entrances,
			MaxConnections: s.maxConnections, Logger: n.logger, Metrics: n.metrics,
		}), sockets...)
	}
	return nil
}

// follow loads the users and the gateways from etcd.
func (p *proxy) follow(ctx context.Context) error {
	if err := p.startMetadata(ctx); err != nil {
		return err
	}
	authority, err := auth.Open(ctx, auth.Config{Settings: p.authSettings(), Store: p.store, Metrics: p.metrics})
	if err != nil {
		return err
	}
	p.authority.Store(authority)
	p.onClose("authority", func() error {
		authority.Close()
		return nil
	})
	gateways, err := roster.Open(ctx, roster.Config{
		Store: p.store, Logger: p.logger, Metrics: p.metrics,
		Open: func(ctx context.Context, addr string) (net.Conn, error) {
			return rpc.Open(ctx, addr, p.store.Cluster().ID, hop.Service(), p.store.PeerTLS())
		},
	})
	if err != nil {
		return err
	}
	p.roster.Store(gateways)
	p.onClose("roster", func() error {
		gateways.Close()
		return nil
	})
	return nil
}

// entrances is the advertised addresses, by the name of their listener.
func (n *Node) entrances() map[string]hop.Entrance {
	protocols := map[string]hop.Protocol{Kafka: hop.Kafka, Pulsar: hop.Pulsar, HTTP: hop.HTTP}
	entrances := map[string]hop.Entrance{}
	for _, p := range n.clients {
		if _, ok := entrances[p.Name]; !ok {
			entrances[p.Name] = hop.Entrance{Addrs: map[hop.Protocol]string{}, TLS: p.TLS}
		}
		entrances[p.Name].Addrs[protocols[p.Protocol]] = p.Advertised
	}
	return entrances
}

// Ready says why the proxy does not serve now.
func (p *proxy) Ready(context.Context) error {
	if err := p.serving(); err != nil {
		return err
	}
	return p.roster.Load().Ready()
}
