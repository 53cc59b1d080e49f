package auth_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/internal/accept"
	"sluice/metadata"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	loopback = netip.MustParseAddr("127.0.0.1")
	prod     = metadata.Namespace{Tenant: "acme", Name: "prod"}
	dev      = metadata.Namespace{Tenant: "acme", Name: "dev"}
	rival    = metadata.Namespace{Tenant: "rival", Name: "prod"}
)

// rig is a gateway that enforces, with tenants acme, whose admin is boss, and rival, whose admin is chief.
type rig struct {
	*auth.Authority
	t       *testing.T
	cluster *gatewaytest.Cluster
	g       *gateway.Gateway
	admin   *auth.Principal
	log     *lockedBuffer
}

type lockedBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (l *lockedBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

func (l *lockedBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.String()
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, cluster: gatewaytest.New(t), log: new(lockedBuffer)}
	r.g = r.cluster.Start(t, func(cfg *gateway.Config) {
		gatewaytest.Enforce(cfg)
		cfg.Auth.Audit = slog.New(slog.NewJSONHandler(r.log, nil))
	})
	r.Authority, r.admin = r.g.Auth(), gatewaytest.Login(t, r.g, auth.AdminName)
	gatewaytest.AddNamespace(t, r.g, "acme", "prod", "boss")
	gatewaytest.AddNamespace(t, r.g, "acme", "dev")
	gatewaytest.AddNamespace(t, r.g, "rival", "prod", "chief")
	return r
}

func (r *rig) user(name string, home metadata.Namespace) *auth.Principal {
	return gatewaytest.AddUser(r.t, r.g, name, home)
}

func (r *rig) succeed(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) refused(what string, err, kind error) {
	r.t.Helper()
	if !errors.Is(err, kind) {
		r.t.Errorf("%s: got %v, want %v", what, err, kind)
	}
}

func (r *rig) expect(p *auth.Principal, op auth.Operation, resource auth.Resource, want bool) {
	r.t.Helper()
	if got := r.Authorize(p, op, resource) == nil; got != want {
		r.t.Errorf("may %s %s %s: got %t", p.Name, op, resource, got)
	}
}

func topic(ns metadata.Namespace, name string) auth.Resource {
	return auth.Topic(metadata.TopicName{Namespace: ns, Name: name})
}

// rule reads "allow|deny principal operation name[...] [host]", about topics.
func rule(text string) auth.Rule {
	f := append(strings.Fields(text), auth.Anyone)
	name, prefixed := strings.CutSuffix(f[3], "...")
	return auth.Rule{Deny: f[0] == "deny", Principal: f[1], Operation: auth.Operation(f[2]), Kind: auth.TopicKind, Name: name, Prefixed: prefixed, Host: f[4]}
}

func rules(texts string) (list []auth.Rule) {
	for text := range strings.SplitSeq(texts, ";") {
		if text != "" {
			list = append(list, rule(text))
		}
	}
	return list
}

func TestRulesDecide(t *testing.T) {
	r := newRig(t)
	alice := r.user("alice", prod)
	for _, c := range []struct {
		rules     string
		op        auth.Operation
		may, some bool // to topic orders; to any topic
	}{
		{"", auth.Describe, false, false},
		{"allow alice read orders", auth.Read, true, true},
		{"allow alice read orders", auth.Describe, true, true},
		{"allow alice read orders", auth.Write, false, false},
		{"allow alice alter-configs orders", auth.DescribeConfigs, true, true},
		{"allow alice alter-configs orders", auth.Describe, false, false},
		{"allow bob read orders", auth.Read, false, false},
		{"allow * read orders", auth.Read, true, true},
		{"allow alice all *", auth.Delete, true, true},
		{"allow alice read ord...", auth.Read, true, true},
		{"allow alice read orders...", auth.Read, true, true},
		{"allow alice read orders2...", auth.Read, false, true},
		{"allow alice read *...", auth.Read, false, true},
		{"allow alice read orders 127.0.0.1", auth.Read, true, true},
		{"allow alice read orders 127.0.0.0/8", auth.Read, true, true},
		{"allow alice read orders 10.0.0.1", auth.Read, false, false},
		{"allow alice read orders;deny alice read o...", auth.Read, false, false},
		{"allow alice read o...;deny alice read orders", auth.Read, false, true},
		{"allow alice read o...;deny alice read o", auth.Read, true, true},
		{"allow alice read *;deny * all *", auth.Read, false, false},
		{"allow alice read orders;deny alice read orders", auth.Describe, true, true},
		{"allow alice read orders;deny alice read orders 10.0.0.1", auth.Read, true, true},
	} {
		r.succeed(r.ChangeRules(t.Context(), prod, r.Rules(prod), rules(c.rules)))
		may, some := r.Allows(alice, c.op, topic(prod, "orders")), r.AllowsSome(alice, c.op, auth.TopicKind, prod)
		if may != c.may || some != c.some {
			t.Errorf("under %q, %s is allowed: %t, and for some topic: %t", c.rules, c.op, may, some)
		}
		r.expect(alice, c.op, topic(dev, "orders"), false)
		r.expect(alice, c.op, auth.Group(prod, "orders"), false)
	}
}

func TestAnyoneIsAllowedOnlyAtHomeAndDeniedEverywhere(t *testing.T) {
	r := newRig(t)
	guest := r.user("guest", rival)
	r.succeed(r.ChangeRules(t.Context(), prod, nil, rules("allow * read *;allow guest write *;deny * write secret")))
	r.expect(guest, auth.Read, topic(prod, "orders"), false)
	r.expect(guest, auth.Write, topic(prod, "orders"), true)
	r.expect(guest, auth.Write, topic(prod, "secret"), false)
}

func TestRolesReachAsFarAsTheyShould(t *testing.T) {
	r := newRig(t)
	boss, watcher := r.user("boss", prod), r.user("watcher", prod)
	r.succeed(r.EditUser(t.Context(), r.admin, "watcher", func(u *auth.User, _ bool) error { u.Role = auth.Monitor; return nil }))
	r.succeed(r.ChangeRules(t.Context(), dev, nil, rules("deny * all *")))
	for resource, want := range map[auth.Resource]bool{
		topic(dev, "t"): true, auth.Namespace(prod): true, auth.Tenant("acme"): true,
		auth.Namespace(metadata.Namespace{Tenant: "acme", Name: "unmade"}): true,
		topic(rival, "t"): false, auth.Tenant("rival"): false, auth.Tenant("unmade"): false, auth.Cluster(): false,
	} {
		r.expect(r.admin, auth.Alter, resource, true)
		r.expect(boss, auth.Alter, resource, want)
		r.expect(watcher, auth.Alter, resource, false)
		r.expect(watcher, auth.Describe, resource, resource == auth.Cluster())
	}

	changed := r.Changed()
	r.succeed(r.g.Catalog().UpdateTenant(t.Context(), metadata.Tenant{Name: "acme"}))
	select {
	case <-changed:
	case <-time.After(time.Minute):
		t.Error("nobody is told that a tenant has lost its admin")
	}
	r.expect(boss, auth.Describe, topic(prod, "t"), false)
}

func TestRuleReservesASubscription(t *testing.T) {
	r := newRig(t)
	alice, bob := r.user("alice", prod), r.user("bob", prod)
	gatewaytest.Allow(t, r.g, "alice", auth.Subscription(prod, "billing"), auth.Read)
	r.expect(alice, auth.Read, auth.Subscription(prod, "billing"), true)
	r.expect(bob, auth.Read, auth.Subscription(prod, "billing"), false)
	r.expect(bob, auth.Read, auth.Subscription(prod, "other"), true)
}

func TestRulesAreSharedAndGoWithTheirNamespace(t *testing.T) {
	r := newRig(t)
	alice := r.user("alice", prod)
	var many []auth.Rule // more than one write to etcd takes
	for i := range 300 {
		many = append(many, rule(fmt.Sprint("allow alice read t", i)))
	}
	r.succeed(r.ChangeRules(t.Context(), dev, nil, append(many, many[0])))
	other := r.cluster.Start(t, func(cfg *gateway.Config) { cfg.Self.Node, cfg.Auth.Enforce = 2, true }).Auth()
	if !other.Allows(alice, auth.Read, topic(dev, "t299")) || len(other.Rules(dev)) != 300 {
		t.Errorf("another gateway has %d rules", len(other.Rules(dev)))
	}

	r.succeed(r.g.Catalog().DeleteNamespace(t.Context(), dev))
	r.refused("a rule for no namespace", r.ChangeRules(t.Context(), dev, nil, many), catalog.ErrNoNamespace)
	gatewaytest.AddNamespace(t, r.g, "acme", "dev")
	r.expect(alice, auth.Read, topic(dev, "t0"), false)
	stored, err := metadata.OpenShelf[auth.Rule](t.Context(), r.cluster.Store, metadata.RuleShelf, nil)
	r.succeed(err)
	defer stored.Close()
	if stored.Len() != 0 {
		t.Errorf("%d rules are left in etcd", stored.Len())
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	r := newRig(t)
	for _, bad := range []auth.Rule{
		rule("allow alice fly t"), rule("allow alice read t example.com"), rule("allow alice read ..."), rule("allow a\x00 read t"),
		rule("allow alice read " + strings.Repeat("t", 2000)),
		{Principal: "alice", Host: "*", Operation: auth.Alter, Kind: auth.ClusterKind, Name: "*"},
		{Principal: "alice", Host: "*", Operation: auth.Alter, Kind: auth.NamespaceKind, Name: "other"},
	} {
		r.refused(fmt.Sprintf("%.80v", bad), r.ChangeRules(t.Context(), prod, nil, []auth.Rule{rule("allow alice read t"), bad}), auth.ErrInvalid)
	}
	if left := r.Rules(prod); len(left) > 0 {
		t.Errorf("stored %v", left)
	}
}

func TestRefusalsAreAuditedWithinBounds(t *testing.T) {
	r := newRig(t)
	noisy, quiet := r.user("noisy", prod), r.user("quiet", prod)
	for range 1000 {
		r.expect(noisy, auth.Read, topic(prod, "t"), false)
	}
	r.expect(quiet, auth.Write, topic(prod, "payroll"), false)
	r.Audit(r.admin, "CreateTopics", nil, "topic", "made")
	log := r.log.String()
	if n := strings.Count(log, `"noisy"`); n == 0 || n > 100 {
		t.Errorf("1000 refusals took %d lines", n)
	}
	for _, want := range []string{`"principal":"quiet"`, `"operation":"write","resource":"topic acme/prod/payroll"`, `"omitted":`, `"action":"CreateTopics","topic":"made"`} {
		if !strings.Contains(log, want) {
			t.Errorf("the log lacks %s:\n%s", want, log)
		}
	}
}

func TestEnforcingNeedsASuperuser(t *testing.T) {
	t.Parallel()
	cluster := gatewaytest.New(t)
	g := cluster.Start(t, nil)
	anyone, err := g.Auth().Admit(accept.Origin{})
	if err != nil || !g.Auth().Allows(anyone, auth.Alter, auth.Cluster()) {
		t.Fatalf("without enforcement: %v", err)
	}
	open := func(password string) (*auth.Authority, error) {
		a, err := auth.Open(t.Context(), auth.Config{Settings: auth.Settings{Enforce: true, AdminPassword: password}, Store: cluster.Store, Catalog: g.Catalog()})
		if err == nil {
			t.Cleanup(a.Close)
		}
		return a, err
	}
	if _, err := open(""); !errors.Is(err, auth.ErrNoSuperuser) {
		t.Fatalf("with no password: %v", err)
	}
	for _, password := range []string{"first", "second", ""} {
		a, err := open(password)
		if err == nil {
			_, err = a.Password(context.Background(), auth.AdminName, "first", loopback)
		}
		if err != nil {
			t.Errorf("after a start with %q: %v", password, err)
		}
	}
}

func TestGatewayThatDoesNotEnforceIsPointedOut(t *testing.T) {
	t.Parallel()
	cluster, log := gatewaytest.New(t), new(lockedBuffer)
	cluster.Start(t, func(cfg *gateway.Config) {
		gatewaytest.Enforce(cfg)
		cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
	})
	cluster.Start(t, func(cfg *gateway.Config) { cfg.Self.Node = 2 })
	for deadline := time.Now().Add(time.Minute); !strings.Contains(log.String(), `to the cluster" nodes=[2]`); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the log is:\n%s", log)
		}
	}
}

func TestOneTenantCannotTakeAllTheRules(t *testing.T) {
	r := newRig(t)
	auth.LimitRules(r.Authority, 8)
	three := rules("allow a read t;allow b read t;allow c read t")
	r.succeed(r.ChangeRules(t.Context(), prod, nil, three))
	r.succeed(r.ChangeRules(t.Context(), dev, nil, three))
	r.refused("a seventh of eight", r.ChangeRules(t.Context(), dev, nil, rules("allow d read t")), auth.ErrLimit)
	r.succeed(r.ChangeRules(t.Context(), rival, nil, rules("deny d read t")))
}
