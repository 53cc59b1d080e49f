package metadata

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/credentials"

	"sluice/internal/certs"
)

// A route is a way to dial etcd's endpoints.
type route int

const (
	asWritten route = iota // by the scheme of their URLs
	asNode                 // with the nodes' TLS, whatever the scheme
	asClient               // with the TLS of an external etcd
)

// tls is for one connection, and nil if the URLs decide.
func (cfg Config) tls(r route) *tls.Config {
	switch r {
	case asNode:
		return cfg.Nodes.Client()
	case asClient:
		return cfg.External.Config()
	default:
		return nil
	}
}

// freshTLS lets each of gRPC's connections have the certificates of its moment.
type freshTLS struct {
	credentials.TransportCredentials
	config func() *tls.Config
}

func (c freshTLS) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(c.config()).ClientHandshake(ctx, authority, conn)
}

func (c freshTLS) Clone() credentials.TransportCredentials { return c }

// findRoute waits for an endpoint that this node can use. It fails if some can never
// be used and none can now, of which gRPC would only say that there is no answer.
func (s *Store) findRoute(ctx context.Context, cfg Config) (route, error) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		found, errs := cfg.probeAll(ctx)
		if slices.Contains(errs, nil) {
			return found, nil
		}
		for i, err := range errs {
			if _, ok := errors.AsType[certs.MismatchError](err); ok {
				return 0, fmt.Errorf("cannot use etcd at %s: %w", cfg.Endpoints[i], err)
			}
		}
		if pause == longestPause {
			s.logWait(errs[0])
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return 0, fmt.Errorf("waiting for etcd: %w: %w", errs[0], context.Cause(ctx))
		}
	}
}

// probeAll probes the endpoints at once, until one will do.
func (cfg Config) probeAll(ctx context.Context) (found route, errs []error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	errs = make([]error, len(cfg.Endpoints))
	var probes sync.WaitGroup
	var first sync.Once
	for i, endpoint := range cfg.Endpoints {
		probes.Go(func() {
			var r route
			if r, errs[i] = cfg.probe(ctx, endpoint); errs[i] == nil {
				first.Do(func() { found = r; cancel() })
			}
		})
	}
	probes.Wait()
	return found, errs
}

func (cfg Config) probe(ctx context.Context, endpoint string) (route, error) {
	addr, https := strings.CutPrefix(endpoint, "https://")
	addr = strings.TrimSuffix(strings.TrimPrefix(addr, "http://"), "/")
	r := asWritten
	if cfg.External != nil {
		r = asClient
	} else if cfg.Nodes != nil {
		r = asNode
	}
	plainWillDo := r == asWritten && !https
	if plainWillDo && speaksPlainHTTP(ctx, addr) {
		return r, nil
	}
	err := shakeHands(ctx, addr, cmp.Or(cfg.tls(r), &tls.Config{MinVersion: tls.VersionTLS12}))
	unverified, isUnverified := errors.AsType[*tls.CertificateVerificationError](err)
	explained := certs.Explain(err)
	_, mismatched := errors.AsType[certs.MismatchError](explained)
	switch {
	case err == nil && !plainWillDo:
		return r, nil
	case isUnverified && r == asWritten && certs.IsNode(unverified.UnverifiedCertificates[0]):
		return r, certs.ErrNeedsTLS
	case plainWillDo && (err == nil || isUnverified):
		return r, certs.ErrNeedsTLS + "; or, if it is an external etcd, an https:// URL and --etcd-ca"
	case isUnverified:
		return r, certs.MismatchError("its certificate fails against --etcd-ca, or without that the system's authorities: " + unverified.Err.Error())
	case plainWillDo:
		return r, err
	case mismatched && !errors.Is(explained, certs.ErrHasNoTLS):
		if r == asNode {
			return r, fmt.Errorf("%w (an external etcd needs --etcd-ca)", explained)
		}
		return r, fmt.Errorf("%w; check --etcd-cert and --etcd-key", explained)
	case !speaksPlainHTTP(ctx, addr):
		return r, err
	case r != asNode || https:
		return r, certs.MismatchError("it has no TLS")
	case !cfg.PlainEtcd && !allLoopback(cfg.Endpoints):
		return r, certs.ErrHasNoTLS + "; an external etcd without TLS needs --insecure"
	default:
		return asWritten, nil
	}
}

func allLoopback(endpoints []string) bool {
	return !slices.ContainsFunc(endpoints, func(endpoint string) bool {
		return !isLoopback(strings.TrimSuffix(strings.TrimPrefix(endpoint, "http://"), "/"))
	})
}

// shakeHands waits for HTTP/2's greeting too, because only then has the server judged our certificate.
func shakeHands(ctx context.Context, addr string, cfg *tls.Config) error {
	cfg.NextProtos = []string{"h2"}
	conn, err := dialer(cfg, 0)(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // only read
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	// Some servers wait for the client's. If the write fails, the read says why.
	_, _ = conn.Write([]byte("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"))
	_, err = conn.Read(make([]byte, 1))
	return err
}

// speaksPlainHTTP is true of an etcd that serves without TLS.
func speaksPlainHTTP(ctx context.Context, addr string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/version", nil)
	if err != nil {
		return false
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return false
	}
	_ = resp.Body.Close()                           // unread
	return resp.StatusCode != http.StatusBadRequest // which is how a port with TLS answers
}

// watchRoute ends a start that is waiting for an etcd which this node can never use.
// It is for a node with no TLS settings, which has no route to choose, and so dials at once.
func (s *Store) watchRoute(ctx context.Context, cfg Config) (_ context.Context, stop func()) {
	ctx, end := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		select {
		case <-time.After(longestPause):
			if _, err := s.findRoute(ctx, cfg); err != nil {
				end(err)
			}
		case <-ctx.Done():
		}
	})
	return ctx, func() { end(nil); watching.Wait() }
}

// checkExternal refuses members without TLS to a node that has it, as their peer ports would be no use to it.
func (s *Store) checkExternal(ctx context.Context, cfg Config) error {
	var members []EtcdMember
	err := s.retry(ctx, func() (err error) {
		members, err = s.listMembers(ctx)
		return err
	})
	if err == nil && anyEmbedded(members) {
		return fmt.Errorf("cannot use etcd at %s: %w", strings.Join(cfg.Endpoints, ", "), certs.ErrHasNoTLS)
	}
	return err
}
