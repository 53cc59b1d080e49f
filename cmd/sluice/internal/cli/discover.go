package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/httpapi"
	"sluice/metadata"
)

const maxStatusBytes = 16 << 20

// errOlderNode is the answer of a node from before a route.
var errOlderNode = errors.New("the node does not have the route")

// ask reads one of the routes that a node of any role has. genuine tells its reply from another server's.
func (c *client) ask(ctx context.Context, path, query string, into any, genuine func() bool) error {
	u, err := c.nodeURL()
	if err != nil {
		return err
	}
	cred, err := c.credentials()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	target := u.JoinPath(path)
	target.RawQuery = query
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return err
	}
	req.Close = true
	cred.sign(req)
	c.warnIfInTheClear(cred, u)
	resp, err := cred.httpClient().Do(req)
	if err != nil {
		return unanswered(u, cred, errors.Unwrap(err))
	}
	defer func() { _ = resp.Body.Close() }() // only read

	body, err := io.ReadAll(io.LimitReader(resp.Body, maxStatusBytes))
	var problem httpapi.Problem
	_ = json.Unmarshal(body, &problem) // another server's reply has none
	switch code := resp.StatusCode; {
	case err == nil && code == http.StatusOK && json.Unmarshal(body, into) == nil && genuine():
		return nil
	case problem.Error == "":
	case code == http.StatusServiceUnavailable:
		return fmt.Errorf("the node at %s is not ready (%s); try again, or give another node's --admin-url", u.Redacted(), problem.Error)
	case code == http.StatusUnauthorized && !cred.hasSecret() && cred.hasCertificate():
		return fmt.Errorf("%s; --client-cert needs an https:// --admin-url, and a node with --tls-client-ca", problem.Error)
	case code == http.StatusUnauthorized && !cred.hasSecret():
		return fmt.Errorf("%s; log in with --user, SLUICE_TOKEN, --token-file or, over https://, --client-cert", problem.Error)
	case code == http.StatusNotImplemented:
		return errOlderNode
	default:
		return &adminError{code, problem.Error}
	}
	return fmt.Errorf("%s is not a Sluice node (it answered %s, with no cluster status); check --admin-url", u.Redacted(), resp.Status)
}

// unanswered says what to do about a request that got no reply.
func unanswered(u *url.URL, cred credentials, err error) error {
	_, misnamed := errors.AsType[x509.HostnameError](err)
	_, unsigned := errors.AsType[x509.UnknownAuthorityError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	op, _ := errors.AsType[*net.OpError](err)
	reached := (op == nil || op.Op != "dial") && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled)
	switch {
	case misnamed:
		return fmt.Errorf("%s: %w; put a host that the certificate names in --admin-url", u.Redacted(), err)
	case unsigned:
		return fmt.Errorf("%s: %w; give its authority's certificate as --ca-file", u.Redacted(), err)
	case untrusted:
		return fmt.Errorf("%s: %w; check the node's --tls-cert", u.Redacted(), err)
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%s has no TLS; give it with http://, or give the node's --http-tls-addr as --admin-url", u.Redacted())
	case reached && u.Scheme == "https" && cred.hasCertificate():
		return fmt.Errorf("%s closed the connection (%w); --client-cert must be from the node's --tls-client-ca, for a client, and not expired", u.Redacted(), err)
	}
	return fmt.Errorf("no node answers at %s (%w); start one with sluice standalone, or give a node's HTTP address as --admin-url, with https:// if it has TLS",
		u.Redacted(), err)
}

func (c *client) warnIfInTheClear(cred credentials, u *url.URL) {
	if cred.inTheClear(u) && !c.warned {
		c.warned = true
		fmt.Fprintf(c.stderr, "sluice: warning: the credentials go to %s unencrypted; use an https:// --admin-url\n", u.Host)
	}
}

func isLoopback(host string) bool {
	addr, _ := netip.ParseAddr(host) // the zero one is not
	return addr.IsLoopback() || host == "localhost"
}

// status needs the right to describe the cluster.
func (c *client) status(ctx context.Context) (status httpapi.Status, err error) {
	err = c.ask(ctx, httpapi.StatusPath, "", &status, func() bool { return status.ClusterID != "" })
	return status, err
}

// identity says who the user is and where the gateways are, and needs no right.
func (c *client) identity(ctx context.Context) (who httpapi.Identity, err error) {
	var query string
	if name := cmp.Or(c.listener, c.env("listener-name")); name != "" {
		query = "listenerName=" + url.QueryEscape(name)
	}
	err = c.ask(ctx, httpapi.IdentityPath, query, &who, func() bool { return who.Home != "" })
	if !errors.Is(err, errOlderNode) {
		return who, err
	}
	status, err := c.status(ctx)
	who = httpapi.Identity{Cluster: status.Cluster, Home: defaultNamespace, Gateway: slices.Contains(status.Roles, "gateway")}
	for _, g := range status.Gateways {
		who.Listeners = append(who.Listeners, metadata.Listener{Kafka: g.KafkaAddr, HTTP: g.HTTPAddr})
	}
	return who, err
}

// reach returns the addresses that the gateways have for a protocol. Whoever came by TLS
// is never sent on without it, unless that is the listener that they named.
func (c *client) reach(who httpapi.Identity, protocol string, addr func(metadata.Listener) string) (addrs []string, secure bool, err error) {
	u, err := c.nodeURL()
	if err != nil {
		return nil, false, err
	}
	kinds := []bool{false, true}
	if u.Scheme == "https" {
		kinds = []bool{true}
		if cmp.Or(c.listener, c.env("listener-name")) != "" || !who.Enforced {
			kinds = []bool{true, false}
		}
	}
	for _, secure := range kinds {
		for _, l := range who.Listeners {
			if l.TLS == secure && addr(l) != "" {
				addrs = append(addrs, addr(l))
			}
		}
		if len(addrs) > 0 {
			return addrs, secure, nil
		}
	}
	flag := strings.ToLower(protocol)
	if len(kinds) == 1 {
		flag += "-tls"
	}
	return nil, false, fmt.Errorf("cluster %s has no live gateway with a listener for %s; start a node with the gateway role and --%s-addr, or choose another with --listener-name",
		who.Cluster, protocol, flag)
}

// kafkaRoute is how to reach a cluster by Kafka's protocol.
type kafkaRoute struct {
	addrs []string
	login []kgo.Opt
	home  string
}

// findKafka asks the node at --admin-url.
func (c *client) findKafka(ctx context.Context) (r kafkaRoute, err error) {
	who, err := c.identity(ctx)
	if err != nil {
		return r, err
	}
	var secure bool
	if r.addrs, secure, err = c.reach(who, "Kafka", func(l metadata.Listener) string { return l.Kafka }); err != nil {
		return r, err
	}
	r.home = who.Home
	r.login, err = c.kafkaLogin(ctx, r.addrs, secure, who.Enforced)
	return r, err
}

func (c *client) kafkaLogin(ctx context.Context, addrs []string, secure, sasl bool) ([]kgo.Opt, error) {
	cred, err := c.credentials()
	if err != nil {
		return nil, err
	}
	options := []kgo.Opt{kgo.SeedBrokers(addrs...), kgo.DisableClientMetrics()}
	if secure {
		options = append(options, kgo.DialTLSConfig(cred.tls))
	}
	if !sasl {
		return options, nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return cred.sasl(ctx, options)
}

// atHome writes into a command's arguments the home that a bare topic, or a namespace or
// tenant left out, stands for. So a name means one thing, whichever protocol a command speaks.
func atHome(home, use string, args []string) []string {
	args = slices.Clone(args)
	if home == defaultNamespace {
		return args
	}
	for i, word := range strings.Fields(use)[1:] {
		switch {
		case i < len(args) && strings.Trim(word, "[]") == "TOPIC":
			args[i] = topicAt(home, args[i])
		case i == len(args) && word == "[NAMESPACE]":
			args = append(args, home)
		case i == len(args) && word == "[TENANT]":
			tenant, _, _ := strings.Cut(home, "/")
			args = append(args, tenant)
		}
	}
	return args
}

func topicAt(home, topic string) string {
	if strings.Contains(topic, "/") {
		return topic
	}
	return home + "/" + topic
}
