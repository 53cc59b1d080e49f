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

func (r *request) listClusters(context.Context) (any, error) {
	return []string{r.gateway.Cluster().Name}, nil
}

func (r *request) checkClusterInPath() error {
	if name, ok := r.path["cluster"]; ok && name != r.gateway.Cluster().Name {
		return refuse(http.StatusNotFound, "no such cluster: %s; this one is %s", name, r.gateway.Cluster().Name)
	}
	return nil
}

// checkClusters refuses a list that names any cluster but this one.
func (r *request) checkClusters(names []string) error {
	for _, name := range names {
		if this := r.gateway.Cluster().Name; name != this {
			return invalid("no such cluster: %s; this one is %s, and Sluice does not replicate to others", name, this)
		}
	}
	return nil
}

func (r *request) getCluster(context.Context) (any, error) {
	self := r.gateway.Slots().Self()
	return struct {
		HTTP   string `json:"serviceUrl,omitempty"`
		Broker string `json:"brokerServiceUrl,omitempty"`
	}{urlOf("http", self.HTTPAddr), urlOf("pulsar", self.PulsarAddr)}, r.checkClusterInPath()
}

// urlOf is empty for a listener that is off.
func urlOf(scheme, addr string) string {
	if addr == "" {
		return ""
	}
	return scheme + "://" + addr
}

// brokerID is, as in Pulsar, where a gateway serves HTTP.
func brokerID(g metadata.Gateway) string { return cmp.Or(g.HTTPAddr, g.PulsarAddr, g.KafkaAddr) }

func (r *request) listBrokers(context.Context) (any, error) {
	brokers := []string{}
	for _, g := range r.gateway.Slots().Gateways() {
		brokers = append(brokers, brokerID(g))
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
	return map[string]string{"brokerId": brokerID(oldest), "serviceUrl": urlOf("http", oldest.HTTPAddr)}, nil
}

func (r *request) health(context.Context) (any, error) {
	if err := r.gateway.Writable(); err != nil {
		return nil, refuse(http.StatusServiceUnavailable, "%v", err)
	}
	return text("ok"), nil
}

func (r *request) getVersion(ctx context.Context) (any, error) {
	version, err := r.version(ctx)
	return text(version), err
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
	if owner.PulsarAddr == "" {
		return nil, refuse(http.StatusServiceUnavailable, "node %d owns %s, and its --pulsar-addr is off", owner.Node, address)
	}
	broker := urlOf("pulsar", owner.PulsarAddr)
	return map[string]string{"brokerUrl": broker, "nativeUrl": broker, "brokerUrlTls": "", "httpUrl": urlOf("http", owner.HTTPAddr)}, nil
}
