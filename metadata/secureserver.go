package metadata

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/config"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"sluice/internal/accept"
)

// nowhere is a source address from IPv6's discard prefix. No dial from it can succeed.
const nowhere = "[100::1]"

// startSecure runs etcd with TLS between nodes.
//
// etcd's own TLS wants keys in files, reads its authorities only once, and follows the
// scheme of the URLs in its log, which cannot change without a quorum. So the members'
// URLs stay http://, etcd is given no way to dial, and its requests are carried by our
// transport. That takes the layer below package embed, which drops the source address.
func (e *Embedded) startSecure(c *embed.Config) (err error) {
	cfg, err := serverConfig(c)
	if err != nil {
		return err
	}
	cfg.PeerTLSInfo = transport.TLSInfo{LocalAddr: nowhere}
	if len(c.ListenClientUrls) > 0 {
		if e.clientPort, err = new(net.ListenConfig).Listen(e.ctx, "tcp", c.ListenClientUrls[0].Host); err != nil {
			return err
		}
	}
	if e.server, err = etcdserver.NewServer(cfg); err != nil {
		return err
	}
	carriers, err := carryOverTLS(e.server, e.cfg.Nodes.Client())
	e.server.Start() // even so, as only one that has started can be stopped
	e.stopEtcd = func() {
		e.server.Stop()
		for _, carrier := range carriers {
			carrier.CloseIdleConnections()
		}
	}
	if err != nil || e.clientPort == nil {
		return err
	}
	clients := v3rpc.Server(e.server, nil, nil,
		grpc.Creds(credentials.NewTLS(e.cfg.Nodes.Server())), grpc.ConnectionTimeout(accept.LoginTimeout),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: c.GRPCKeepAliveMinTime}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: c.GRPCKeepAliveInterval, Timeout: c.GRPCKeepAliveTimeout}))
	e.workers.Go(func() {
		e.holdClients(clients)
		if err := clients.Serve(e.clientPort); err != nil && e.ctx.Err() == nil {
			e.log.Error("etcd's client port has failed", "error", err)
		}
	})
	return nil
}

// serverConfig is what embed.StartEtcd makes of c. A test holds the two together.
func serverConfig(c *embed.Config) (cfg config.ServerConfig, err error) {
	if err := c.Validate(); err != nil {
		return cfg, err
	}
	cfg = config.ServerConfig{
		Name: c.Name, ClientURLs: c.AdvertiseClientUrls, PeerURLs: c.AdvertisePeerUrls, DataDir: c.Dir, NewCluster: c.IsNewCluster(),
		SnapshotCount: c.SnapshotCount, SnapshotCatchUpEntries: c.SnapshotCatchUpEntries, MaxSnapFiles: c.MaxSnapFiles, MaxWALFiles: c.MaxWalFiles,
		TickMs: c.TickMs, ElectionTicks: c.ElectionTicks(), InitialElectionTickAdvance: c.InitialElectionTickAdvance, PreVote: c.PreVote,
		StrictReconfigCheck: c.StrictReconfigCheck, MaxLearners: c.MaxLearners, DiscoveryCfg: c.DiscoveryCfg,
		AutoCompactionMode: c.AutoCompactionMode, CompactHashCheckTime: c.CompactHashCheckTime, DowngradeCheckTime: c.DowngradeCheckTime,
		QuotaBackendBytes: c.QuotaBackendBytes, BackendFreelistType: bolt.FreelistMapType,
		MaxTxnOps: c.MaxTxnOps, MaxRequestBytes: c.MaxRequestBytes, MaxConcurrentStreams: c.MaxConcurrentStreams,
		AuthToken: c.AuthToken, BcryptCost: c.BcryptCost, TokenTTL: c.AuthTokenTTL, CORS: c.CORS, HostWhitelist: c.HostWhitelist,
		WarningApplyDuration: c.WarningApplyDuration, WarningUnaryRequestDuration: c.WarningUnaryRequestDuration,
		V2Deprecation: c.V2DeprecationEffective(), ServerFeatureGate: c.ServerFeatureGate, Metrics: c.Metrics, Logger: c.GetLogger(),
	}
	if !wal.Exist(datadir.ToWALDir(c.Dir)) {
		cfg.InitialPeerURLsMap, cfg.InitialClusterToken, err = c.PeerURLsMapAndToken("etcd")
	}
	return cfg, err
}

// carryOverTLS diverts what etcd sends to the other members. etcd has no setting for
// its transports, so they are found by name; one that is missed cannot dial at all.
func carryOverTLS(server *etcdserver.EtcdServer, cfg *tls.Config) (carriers []*http.Transport, err error) {
	for _, path := range [][]string{{"peerRt"}, {"r", "transport", "streamRt"}, {"r", "transport", "pipelineRt"}} {
		v := reflect.ValueOf(server)
		for _, name := range path {
			if v = reflect.Indirect(v); v.Kind() == reflect.Struct {
				v = v.FieldByName(name)
			}
			if v.Kind() == reflect.Interface {
				v = v.Elem()
			}
		}
		if !v.IsValid() || v.Type() != reflect.TypeFor[*http.Transport]() {
			return nil, fmt.Errorf("this build's etcd has no transport %v to put TLS on", path)
		}
		theirs := (*http.Transport)(v.UnsafePointer())
		carrier := &http.Transport{DialContext: dialer(cfg, server.Cfg.PeerDialTimeout()), MaxIdleConnsPerHost: theirs.MaxIdleConnsPerHost}
		theirs.RegisterProtocol("http", carrier) // safe while it is in use
		carriers = append(carriers, carrier)
	}
	return carriers, nil
}

// dialer connects to a member's port, with TLS unless cfg is nil.
func dialer(cfg *tls.Config, timeout time.Duration) func(ctx context.Context, network, addr string) (net.Conn, error) {
	plain := &net.Dialer{Timeout: timeout}
	if cfg == nil {
		return plain.DialContext
	}
	return (&tls.Dialer{NetDialer: plain, Config: cfg}).DialContext
}
