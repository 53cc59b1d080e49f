package auth_test

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/internal/accept"
	"sluice/metadata"
)

func withPassword(password string) func(*auth.User, bool) error {
	return func(u *auth.User, _ bool) error { return u.SetPassword(password) }
}

func (r *rig) certified(name string) *auth.Principal {
	r.t.Helper()
	p, err := r.Admit(accept.Origin{Certificate: &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour)}})
	r.succeed(err)
	return p
}

// everything is all that etcd holds.
func (r *rig) everything() (all string) {
	result, err := r.cluster.Store.KV().Txn(r.t.Context(), metadata.Txn{Then: []metadata.Op{{Key: "a", End: "z"}}})
	r.succeed(err)
	for _, p := range result.Pairs[0] {
		all += p.Key + string(p.Value)
	}
	return all
}

func TestPasswordsAreCheckedAndNeverKept(t *testing.T) {
	r := newRig(t)
	alice := r.user("alice", prod)
	for name, password := range map[string]string{"alice": "wrong", "nobody": "", gatewaytest.Password: "alice"} {
		_, err := r.Password(t.Context(), name, password, loopback)
		r.refused(name, err, auth.ErrUnauthenticated)
	}
	_, err := r.Admit(accept.Origin{})
	r.refused("no credentials", err, auth.ErrUnauthenticated)
	shown := r.Users(r.admin)
	if len(shown) != 2 || shown[1].Verifiers[auth.SCRAMSHA512].Iterations != auth.MinIterations || shown[1].Verifiers[auth.SCRAMSHA512].StoredKey != nil {
		t.Errorf("the users are shown as %+v", shown)
	}
	if all := r.everything() + r.log.String(); strings.Contains(all, gatewaytest.Password) || !strings.Contains(all, "storedKey") || !strings.Contains(all, "login failed") {
		t.Errorf("etcd and the log hold %s", all)
	}

	// A new password spares those who are logged in, so that it can be rotated.
	r.succeed(r.EditUser(t.Context(), r.admin, "alice", withPassword("new")))
	r.succeed(r.Valid(alice))
	_, err = r.Password(t.Context(), "alice", gatewaytest.Password, loopback)
	r.refused("the old password, which was remembered", err, auth.ErrUnauthenticated)

	r.succeed(r.DeleteUser(t.Context(), r.admin, "alice"))
	again := r.user("alice", prod)
	r.refused("a session of the deleted user", r.Valid(alice), auth.ErrUnauthenticated)
	r.succeed(r.EditUser(t.Context(), r.admin, "alice", func(u *auth.User, _ bool) error { u.Home = dev; return nil }))
	r.refused("a session from before a move", r.Valid(again), auth.ErrUnauthenticated)
	r.refused("deleting the last superuser", r.DeleteUser(t.Context(), r.admin, auth.AdminName), auth.ErrInvalid)
}

func TestTenantMakesOnlyUsersThatAreConfinedToIt(t *testing.T) {
	r := newRig(t)
	boss, chief, lead := r.user("boss", prod), r.user("chief", rival), r.user("lead", dev)
	gatewaytest.Allow(t, r.g, "lead", auth.Namespace(dev), auth.Alter)
	gatewaytest.Allow(t, r.g, "carol", topic(rival, "t"), auth.Read)
	gatewaytest.Allow(t, r.g, "carol", topic(dev, "t"), auth.Read)
	gatewaytest.Allow(t, r.g, "dave", topic(prod, "t"), auth.Read)

	// carol is also the name on a certificate of the rival's.
	r.succeed(r.EditUser(t.Context(), boss, "carol", withPassword(gatewaytest.Password)))
	made, real := gatewaytest.Login(t, r.g, "carol"), r.certified("carol")
	r.expect(made, auth.Read, topic(dev, "t"), true)
	r.expect(made, auth.Read, topic(rival, "t"), false)
	r.expect(real, auth.Read, topic(rival, "t"), true)
	if made.Home != prod || real.Home != catalog.Default() {
		t.Errorf("the homes are %s and %s", made.Home, real.Home)
	}
	r.succeed(r.EditUser(t.Context(), lead, "dave", withPassword(gatewaytest.Password)))
	r.expect(gatewaytest.Login(t, r.g, "dave"), auth.Read, topic(prod, "t"), false)

	for what, err := range map[string]error{
		"the superuser's password":    r.EditUser(t.Context(), boss, auth.AdminName, withPassword("mine")),
		"an unconfined user's":        r.EditUser(t.Context(), boss, "lead", withPassword("mine")),
		"another tenant's user's":     r.EditUser(t.Context(), chief, "carol", withPassword("mine")),
		"a wider user's":              r.EditUser(t.Context(), lead, "carol", withPassword("mine")),
		"a user by one with no right": r.EditUser(t.Context(), made, "eve", withPassword("mine")),
		"a home elsewhere":            r.EditUser(t.Context(), boss, "eve", func(u *auth.User, _ bool) error { u.Home = rival; return nil }),
		"wider bounds":                r.EditUser(t.Context(), lead, "dave", func(u *auth.User, _ bool) error { u.Within.Name = ""; return nil }),
	} {
		r.refused(what, err, auth.ErrDenied)
	}
	r.refused("a role", r.EditUser(t.Context(), boss, "eve", func(u *auth.User, _ bool) error { u.Role = auth.Superuser; return nil }), auth.ErrInvalid)
	_, err := r.CreateToken(t.Context(), boss, auth.AdminName, 0)
	r.refused("a token for the superuser", err, auth.ErrNotFound)
	r.refused("deleting another tenant's user", r.DeleteUser(t.Context(), chief, "carol"), auth.ErrNotFound)
	if theirs, own := r.Users(chief), r.Users(boss); len(theirs) != 0 || len(own) != 2 {
		t.Errorf("the tenants see %v and %v", theirs, own)
	}

	r.succeed(r.g.Catalog().DeleteNamespace(t.Context(), dev))
	gatewaytest.AddNamespace(t, r.g, "acme", "dev")
	_, err = r.Password(t.Context(), "dave", gatewaytest.Password, loopback)
	r.refused("a user of the namespace that had the name before", err, auth.ErrUnauthenticated)
}

func TestProxyPassesAPrincipalOnThatIsStillChecked(t *testing.T) {
	r := newRig(t)
	alice := r.user("alice", prod)
	vouched := accept.Origin{Proxy: &accept.Proxy{Principal: alice.Encode()}}
	if p, err := r.Admit(vouched); err != nil || *p != *alice {
		t.Fatalf("got %+v, %v", p, err)
	}
	r.succeed(r.DeleteUser(t.Context(), r.admin, "alice"))
	_, err := r.Admit(vouched)
	r.refused("a deleted user", err, auth.ErrUnauthenticated)
}

// scram is a client of SCRAM-SHA-256. nonce makes the final message's from its own and the server's.
func scram(t testing.TB, a *auth.Authority, name, password string, nonce func(own, combined string) string) (salt string, p *auth.Principal, err error) {
	mac := func(key []byte, text string) []byte {
		h := hmac.New(sha256.New, key)
		h.Write([]byte(text))
		return h.Sum(nil)
	}
	exchange, first := a.SCRAM(auth.SCRAMSHA256, loopback), "n="+name+",r=abc"
	challenge, _, err := exchange.Step(t.Context(), []byte("n,,"+first))
	if err != nil {
		return "", nil, err
	}
	fields := strings.Split(string(challenge), ",")
	salt = fields[1][2:]
	decoded, _ := base64.StdEncoding.DecodeString(salt)
	salted, _ := pbkdf2.Key(sha256.New, password, decoded, auth.MinIterations, sha256.Size)
	final := "c=biws,r=" + nonce("abc", fields[0][2:])
	transcript, proof := fmt.Sprintf("%s,%s,%s", first, challenge, final), mac(salted, "Client Key")
	stored := sha256.Sum256(proof)
	subtle.XORBytes(proof, proof, mac(stored[:], transcript))
	signature, p, err := exchange.Step(t.Context(), []byte(final+",p="+base64.StdEncoding.EncodeToString(proof)))
	if want := "v=" + base64.StdEncoding.EncodeToString(mac(mac(salted, "Server Key"), transcript)); err == nil && string(signature) != want {
		t.Errorf("the server signed %s, want %s", signature, want)
	}
	return salt, p, err
}

func TestSCRAM(t *testing.T) {
	r := newRig(t)
	r.user("a,b=c", prod)
	proper := func(_, combined string) string { return combined }
	for kind, nonce := range map[string]func(own, combined string) string{
		"proper": proper, "old librdkafka's": func(own, combined string) string { return own + combined },
	} {
		if _, p, err := scram(t, r.Authority, "a=2Cb=3Dc", gatewaytest.Password, nonce); err != nil || p.Name != "a,b=c" || p.Home != prod {
			t.Errorf("with a %s nonce: %+v, %v", kind, p, err)
		}
	}
	_, _, err := scram(t, r.Authority, "a=2Cb=3Dc", gatewaytest.Password, func(own, _ string) string { return own })
	r.refused("a nonce of the client's choosing", err, auth.ErrUnauthenticated)
	_, _, wrong := scram(t, r.Authority, "a=2Cb=3Dc", "wrong", proper)
	r.refused("a wrong password", wrong, auth.ErrUnauthenticated)

	other := r.cluster.Start(t, func(cfg *gateway.Config) { cfg.Self.Node, cfg.Auth.Enforce = 2, true }).Auth()
	here, _, unknown := scram(t, r.Authority, "nobody", "wrong", proper)
	if there, _, _ := scram(t, other, "nobody", "wrong", proper); here != there || fmt.Sprint(unknown) != fmt.Sprint(wrong) {
		t.Errorf("a stranger can be told from a user: salts %s and %s, errors %v and %v", here, there, unknown, wrong)
	}
}

func FuzzSCRAM(f *testing.F) {
	a := gatewaytest.New(f).Start(f, gatewaytest.Enforce).Auth()
	f.Add("n,,n=admin,r=abc", "c=biws,r=%s,p="+base64.StdEncoding.EncodeToString(make([]byte, 32)))
	f.Add("y,a=admin,n=admin,r=abc,tokenauth=true", ",p=")
	f.Add("n,,n=,r=x", "c=biws,r=%s,p="+base64.StdEncoding.EncodeToString(make([]byte, 32)))
	f.Fuzz(func(t *testing.T, first, final string) {
		exchange := a.SCRAM(auth.SCRAMSHA256, loopback)
		challenge, p, err := exchange.Step(t.Context(), []byte(first))
		if err == nil && p == nil {
			nonce, _, _ := strings.Cut(string(challenge[2:]), ",")
			_, p, err = exchange.Step(t.Context(), []byte(strings.Replace(final, "%s", nonce, 1)))
		}
		if err == nil || p != nil {
			t.Fatalf("logged in as %+v", p)
		}
	})
}

func TestTenantKeepsNoHoldOnAUserThatLeavesIt(t *testing.T) {
	r := newRig(t)
	boss := r.user("boss", prod)
	r.succeed(r.EditUser(t.Context(), boss, "ops", withPassword("the tenant's")))
	token, err := r.CreateToken(t.Context(), boss, "ops", 0)
	r.succeed(err)
	promote := func(u *auth.User, _ bool) error { u.Within, u.Role = metadata.Namespace{}, auth.Superuser; return nil }
	r.refused("keeping the password", r.EditUser(t.Context(), r.admin, "ops", promote), auth.ErrInvalid)
	r.succeed(r.EditUser(t.Context(), r.admin, "ops", func(u *auth.User, exists bool) error {
		return errors.Join(promote(u, exists), u.SetPassword(gatewaytest.Password))
	}))
	r.expect(gatewaytest.Login(t, r.g, "ops"), auth.Alter, auth.Cluster(), true)
	_, err = r.Token(t.Context(), token, loopback)
	r.refused("the token that the tenant made", err, auth.ErrUnauthenticated)
}
