package gatewaytest

import (
	"net/netip"
	"testing"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/metadata"
)

// Password is that of the superuser, and of each user that AddUser makes.
const Password = "correct horse"

// Enforce is an edit for Start that turns authentication on.
func Enforce(cfg *gateway.Config) { cfg.Auth.Enforce, cfg.Auth.AdminPassword = true, Password }

// Login returns a user's principal, as from loopback.
func Login(t testing.TB, g *gateway.Gateway, name string) *auth.Principal {
	t.Helper()
	p, err := g.Auth().Password(t.Context(), name, Password, netip.MustParseAddr("127.0.0.1"))
	if err != nil {
		t.Fatalf("logging in as %s: %v", name, err)
	}
	return p
}

// AddNamespace makes a namespace and, with those admins, its tenant if that is new.
func AddNamespace(t testing.TB, g *gateway.Gateway, tenant, name string, admins ...string) metadata.Namespace {
	t.Helper()
	ns := metadata.Namespace{Tenant: tenant, Name: name}
	if _, ok := g.Catalog().Tenant(tenant); !ok {
		if err := g.Catalog().CreateTenant(t.Context(), metadata.Tenant{Name: tenant, AdminRoles: admins}); err != nil {
			t.Fatalf("making tenant %s: %v", tenant, err)
		}
	}
	if err := g.Catalog().CreateNamespace(t.Context(), metadata.NamespaceRecord{Name: ns}); err != nil {
		t.Fatalf("making namespace %s: %v", ns, err)
	}
	return ns
}

// AddUser makes a user that has no rights, and returns its principal.
func AddUser(t testing.TB, g *gateway.Gateway, name string, home metadata.Namespace) *auth.Principal {
	t.Helper()
	err := g.Auth().EditUser(t.Context(), Login(t, g, auth.AdminName), name, func(u *auth.User, _ bool) error {
		u.Home = home
		return u.SetPassword(Password)
	})
	if err != nil {
		t.Fatalf("making user %s: %v", name, err)
	}
	return Login(t, g, name)
}

// Allow lets a principal do ops to a resource from any host, and returns the rules that say so.
func Allow(t testing.TB, g *gateway.Gateway, principal string, r auth.Resource, ops ...auth.Operation) []auth.Rule {
	t.Helper()
	var rules []auth.Rule
	for _, op := range ops {
		rules = append(rules, auth.Rule{Principal: principal, Host: auth.Anyone, Operation: op, Kind: r.Kind, Name: r.Name})
	}
	if err := g.Auth().ChangeRules(t.Context(), r.Namespace, nil, rules); err != nil {
		t.Fatalf("allowing %s to %v %s: %v", principal, ops, r, err)
	}
	return rules
}
