package admin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"sluice/gateway/catalog"
	"sluice/gateway/txn"
	"sluice/metadata"
)

// listenerOf is how the caller reaches a gateway.
func (r *request) listenerOf(g metadata.Gateway) metadata.Listener { return r.way.Listener(g) }

// urls are a listener's, and those of its twin if it is the plain or the TLS one. Each is empty if it is off.
type urls struct{ http, https, pulsar, pulsarTLS string }

func (r *request) urlsOf(g metadata.Gateway) (u urls) {
	for _, l := range r.way.Listeners(g) {
		if l.TLS {
			u.https, u.pulsarTLS = urlOf("https", l.HTTP), urlOf("pulsar+ssl", l.Pulsar)
		} else {
			u.http, u.pulsar = urlOf("http", l.HTTP), urlOf("pulsar", l.Pulsar)
		}
	}
	return u
}

// urlOf is empty for a listener that is off.
func urlOf(scheme, addr string) string {
	if addr == "" {
		return ""
	}
	return scheme + "://" + addr
}

func (r *request) getCluster(context.Context) (any, error) {
	u := r.urlsOf(r.gateway.Slots().Self())
	return struct {
		HTTP      string `json:"serviceUrl,omitempty"`
		HTTPS     string `json:"serviceUrlTls,omitempty"`
		Broker    string `json:"brokerServiceUrl,omitempty"`
		BrokerTLS string `json:"brokerServiceUrlTls,omitempty"`
	}{u.http, u.https, u.pulsar, u.pulsarTLS}, r.checkClusterInPath()
}

// brokerID is, as in Pulsar, where a gateway serves HTTP. A proxy's address would not tell one from another.
func (r *request) brokerID(g metadata.Gateway) string {
	listeners := append([]metadata.Listener{g.Listener(metadata.PlainListener)}, g.Listeners...)
	if !r.way.Proxied() {
		listeners = slices.Insert(listeners, 0, r.listenerOf(g))
	}
	var id string
	for _, l := range listeners {
		id = cmp.Or(id, l.HTTP, l.Pulsar, l.Kafka)
	}
	return id
}

func (r *request) listBrokers(context.Context) (any, error) {
	brokers := []string{}
	for _, g := range r.gateway.Slots().Gateways() {
		brokers = append(brokers, r.brokerID(g))
	}
	return brokers, r.checkClusterInPath()
}

// getLeader names the gateway that balances the slots, which is the oldest.
func (r *request) getLeader(context.Context) (any, error) {
	gateways := r.gateway.Slots().Gateways()
	if len(gateways) == 0 {
		return nil, refuse(http.StatusServiceUnavailable, "no gateway is registered")
	}
	oldest := slices.MinFunc(gateways, func(a, b metadata.Gateway) int { return cmp.Compare(a.Session, b.Session) })
	u := r.urlsOf(oldest)
	if r.listenerOf(oldest).TLS {
		u.http = ""
	}
	return map[string]string{"brokerId": r.brokerID(oldest), "serviceUrl": cmp.Or(u.http, u.https)}, nil
}

// lookup names a partition's owner. It creates nothing, but answers for a topic
// that its first producer or consumer would create.
func (r *request) lookup(ctx context.Context) (any, error) {
	address, err := r.address()
	if err != nil {
		return nil, err
	}
	t, partition, err := r.catalog.Resolve(ctx, address)
	switch _, coordinator := txn.Partitions(address); {
	case coordinator:
	case err == nil:
		address = catalog.Address{Name: t.Name, Partition: partition}
	case !errors.Is(err, catalog.ErrNotFound), errors.Is(err, catalog.ErrNoNamespace),
		address.Partition >= 0, !r.catalog.Inherited(address.Name.Namespace).AutoCreate.Allowed:
		return nil, err
	}
	owner, err := r.gateway.AwaitOwner(ctx, address.Name, max(address.Partition, 0))
	if err != nil {
		return nil, err
	}
	u := r.urlsOf(owner)
	switch name := r.listenerOf(owner).Name; {
	case u.pulsar != "" || u.pulsarTLS != "":
	case r.way.Proxied():
		return nil, refuse(http.StatusServiceUnavailable, "the proxy has no Pulsar listener of the kind that this request came by")
	case name == metadata.PlainListener || name == metadata.TLSListener:
		return nil, refuse(http.StatusServiceUnavailable, "node %d owns %s, and its --pulsar-addr is off", owner.Node, address)
	default:
		return nil, refuse(http.StatusServiceUnavailable, "node %d owns %s, and has no --listener named %.64q for Pulsar", owner.Node, address, name)
	}
	return map[string]string{"brokerUrl": u.pulsar, "nativeUrl": u.pulsar, "brokerUrlTls": u.pulsarTLS, "httpUrl": u.http, "httpUrlTls": u.https}, nil
}
