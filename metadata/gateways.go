package metadata

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

var (
	// ErrDisplaced means that another process is registered under the node's id.
	ErrDisplaced = errors.New("another process has taken this node id")
	// ErrLeaseEnded means that a registration is gone for good.
	ErrLeaseEnded = errors.New("the gateway's lease has ended")
)

// Registration is a gateway's presence in the cluster, for as long as it is renewed.
type Registration struct {
	Gateway Gateway // with its Session
	store   *Store
	lease   clientv3.LeaseID
}

// gatewayRecord names its lease, which is also the token of the write that made it.
type gatewayRecord struct {
	Gateway
	Lease clientv3.LeaseID `json:"lease"`
}

func decodeGateway(p Pair) (Gateway, error) {
	record, err := decode[gatewayRecord](p)
	record.Session = Session(p.Modified)
	return record.Gateway, err
}

// Gateways reads the registered gateways, in order of node.
func (s *Store) Gateways(ctx context.Context) ([]Gateway, error) {
	return readAll(ctx, s, gatewayPrefix, decodeGateway)
}

// RegisterGateway registers g under a new lease. If its node id is registered
// already, displace says whether to end that registration or to fail with
// ErrDisplaced. The one replaces the other in a single write, so a node that
// restarts is never seen to be absent.
func (s *Store) RegisterGateway(ctx context.Context, g Gateway, ttl time.Duration, displace bool) (*Registration, error) {
	for {
		r := &Registration{Gateway: g, store: s}
		err := r.grant(ctx, ttl)
		if err == nil {
			err = r.write(ctx, displace)
		}
		switch {
		case err == nil:
			return r, nil
		case !errors.Is(err, rpctypes.ErrLeaseNotFound): // or else it ran out first
			return nil, fmt.Errorf("register gateway %d: %w", g.Node, err)
		}
	}
}

// grant takes a lease. One whose reply is lost holds nothing, and runs out.
func (r *Registration) grant(ctx context.Context, ttl time.Duration) error {
	c := r.store.conn
	return r.store.retry(ctx, func() error {
		reply, err := attempt(ctx, c, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
			return c.client.Grant(ctx, int64(math.Ceil(ttl.Seconds())))
		})
		if err == nil {
			r.lease = reply.ID
		}
		return err
	})
}

func (r *Registration) write(ctx context.Context, displace bool) error {
	s, key := r.store, gatewayKey(r.Gateway.Node)
	put := Op{Kind: OpPut, Key: key, Value: encode(gatewayRecord{r.Gateway, r.lease}), Lease: int64(r.lease)}
	var earlier gatewayRecord
	for r.Gateway.Session = 0; r.Gateway.Session == 0; {
		result, _, err := s.commit(ctx, Txn{
			If:   []Cond{s.sameCluster, {Key: key, Revision: Revision(earlier.Session)}},
			Then: []Op{put, markOp(ownerPrefix)},
			Else: []Op{{Key: clusterKey}, {Key: key}},
		})
		switch {
		case err != nil:
			return err
		case result.Succeeded:
			r.Gateway.Session = Session(result.Revision)
			continue
		case s.replaced(result.Pairs[0]):
			return ErrReplaced
		case len(result.Pairs[1]) == 0:
			earlier = gatewayRecord{}
			continue
		}
		holder, err := decode[gatewayRecord](result.Pairs[1][0])
		holder.Session = Session(result.Pairs[1][0].Modified)
		switch {
		case err != nil:
			return err
		case holder.Lease == r.lease:
			r.Gateway.Session = holder.Session
		case displace:
			earlier = holder
		default:
			return fmt.Errorf("%w (Kafka address %q, HTTP address %q, peer address %q)", ErrDisplaced, holder.KafkaAddr, holder.HTTPAddr, holder.PeerAddr)
		}
	}
	if earlier.Lease != 0 {
		_ = s.revoke(ctx, earlier.Lease) // it holds nothing now, and would run out
	}
	return nil
}

// Renew extends the lease, trying once. Any error but ErrLeaseEnded proves nothing.
//
// The client's own keep-alive is not used: it declares a lease dead by the local
// clock, although a new etcd leader gives every lease its full time again.
func (r *Registration) Renew(ctx context.Context) error {
	c := r.store.conn
	_, err := attempt(ctx, c, func(ctx context.Context) (*clientv3.LeaseKeepAliveResponse, error) {
		return c.client.KeepAliveOnce(ctx, r.lease)
	})
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return ErrLeaseEnded
	}
	return err
}

// End removes the registration, if it is still there. It tries for no longer
// than one attempt may take, because the lease runs out anyway.
func (r *Registration) End(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	if err := r.store.retry(ctx, func() error { return r.store.revoke(ctx, r.lease) }); err != nil {
		return fmt.Errorf("end the lease of gateway %d: %w", r.Gateway.Node, err)
	}
	return nil
}

// stands holds for as long as the registration does.
func (r *Registration) stands() Cond { return sessionStands(r.Gateway) }

func sessionStands(g Gateway) Cond {
	return Cond{Key: gatewayKey(g.Node), Revision: Revision(g.Session)}
}

// EndSession removes another gateway's registration, trying once, and reports
// whether it did. It never touches a later one of the same node.
func (s *Store) EndSession(ctx context.Context, g Gateway) (bool, error) {
	result, err := s.kv.Txn(ctx, Txn{
		If:   []Cond{sessionStands(g)},
		Then: []Op{{Kind: OpDelete, Key: gatewayKey(g.Node)}, markOp(ownerPrefix)},
	})
	return result.Succeeded, err
}

// Overdue reports whether another gateway has let half of its lease go by without
// renewing it, trying once.
func (s *Store) Overdue(ctx context.Context, g Gateway) (bool, error) {
	result, err := s.kv.Txn(ctx, Txn{If: []Cond{sessionStands(g)}, Then: []Op{{Key: gatewayKey(g.Node)}}})
	if err != nil || !result.Succeeded {
		return false, err
	}
	record, err := decode[gatewayRecord](result.Pairs[0][0])
	if err != nil {
		return false, err
	}
	lease, err := attempt(ctx, s.conn, func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) {
		return s.conn.client.TimeToLive(ctx, record.Lease)
	})
	// What is left is rounded down to seconds, which says nothing of a lease of one or two.
	return err == nil && lease.GrantedTTL > 2 && 2*lease.TTL < lease.GrantedTTL, err
}

func (s *Store) revoke(ctx context.Context, lease clientv3.LeaseID) error {
	_, err := attempt(ctx, s.conn, func(ctx context.Context) (*clientv3.LeaseRevokeResponse, error) {
		return s.conn.client.Revoke(ctx, lease)
	})
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return nil
	}
	return err
}
