package kafkaproto

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/gatewaytest"
)

// accessCase is one request that is aimed at an estate.
type accessCase struct {
	// request may be called again after it has succeeded.
	request func(*estate) kmsg.Request
	prelude func(*estate, *testConn, kmsg.Request) // on the same connection
	needs   []need                                 // in the order that they are checked

	allowed *kerr.Error // the outcome with every right
	abroad  *kerr.Error // that for the admin of another tenant, in whose namespace there is nothing
	shows   string      // is in the reply, with every right
	audited bool
}

// need is met by any one of its rights. Without it the reply has code, and lacks what the case shows.
type need struct {
	rights []right
	code   *kerr.Error
}

func needs(op auth.Operation, kind auth.Kind) need {
	return need{[]right{{op, kind}}, map[auth.Kind]*kerr.Error{
		auth.TopicKind: kerr.TopicAuthorizationFailed, auth.GroupKind: kerr.GroupAuthorizationFailed,
		auth.TransactionalIDKind: kerr.TransactionalIDAuthorizationFailed,
		auth.NamespaceKind:       kerr.ClusterAuthorizationFailed, auth.ClusterKind: kerr.ClusterAuthorizationFailed,
	}[kind]}
}

func (n need) or(op auth.Operation, kind auth.Kind) need {
	return need{append(slices.Clone(n.rights), right{op, kind}), n.code}
}

// toList is a need without which a reply leaves something out, and says nothing of that.
func (n need) toList() need { return need{rights: n.rights} }

// unmet returns the first need for which a principal has none of the rights.
func (c accessCase) unmet(has func(right) bool) *need {
	for _, n := range c.needs {
		if !slices.ContainsFunc(n.rights, has) {
			return &n
		}
	}
	return nil
}

// trial tries requests on the victim's estate as each kind of client.
type trial struct {
	*estate
	tokens map[string]string
	rules  []auth.Rule // of the latest attempt
}

// attempt is one client's try.
type attempt struct {
	user  string
	rules []auth.Rule // that it is given meanwhile
	unmet *need
}

func TestEveryAPIIsGuarded(t *testing.T) {
	t.Parallel()
	r := newAccessRig(t)
	r.newEstate("rival", "intruder").furnish()
	x := &trial{estate: r.newEstate("victim").furnish(), tokens: map[string]string{}}
	x.tokens["owner"], x.tokens["superuser"] = x.token, r.user("root", x.ns, auth.Superuser)
	for _, name := range []string{"nobody", "reader", "almost", "exact"} {
		x.tokens[name] = r.user(name, x.ns, "")
	}
	x.allow("reader", []auth.Operation{auth.Read}, auth.TopicKind, auth.GroupKind)
	x.allow("almost", []auth.Operation{auth.All}, auth.TopicKind, auth.GroupKind, auth.TransactionalIDKind, auth.NamespaceKind)

	page, err := os.ReadFile("../docs/kafka-access.md")
	r.must(err)
	cases := accessCases()
	for _, a := range r.apis {
		if a == nil {
			continue
		}
		if len(cases[a.key]) == 0 {
			t.Errorf("%s has no case in accessCases", a.key.Name())
		}
		if !regexp.MustCompile(`(?m)^\| [^|]*\b` + a.key.Name() + `\b`).Match(page) {
			t.Errorf("%s has no row in docs/kafka-access.md", a.key.Name())
		}
		for _, c := range cases[a.key] {
			x.run(a.key, c)
		}
	}
}

// attempts is the victim's own users: one with no right, a consumer, the tenant's admin,
// one with all but a right that is needed, and one with only those that are.
func (c accessCase) attempts() []attempt {
	inTenant := func(r right) bool { return r.kind != auth.ClusterKind }
	all := []attempt{
		{user: "nobody", unmet: c.unmet(func(right) bool { return false })},
		{user: "reader", unmet: c.unmet(func(r right) bool {
			return (r.op == auth.Read || r.op == auth.Describe) && (r.kind == auth.TopicKind || r.kind == auth.GroupKind)
		})},
		{user: "owner", unmet: c.unmet(inTenant)},
	}
	if c.unmet(inTenant) != nil {
		return append(all, attempt{user: "almost", unmet: c.unmet(inTenant)}, attempt{user: "superuser"})
	}
	first, last := attempt{user: "exact"}, attempt{user: "exact"}
	for _, n := range c.needs {
		lacking := attempt{user: "almost", unmet: &n}
		for _, r := range n.rights {
			lacking.rules = append(lacking.rules, r.rule("almost", true))
		}
		all = append(all, lacking)
		first.rules = append(first.rules, n.rights[0].rule("exact", false))
		last.rules = append(last.rules, n.rights[len(n.rights)-1].rule("exact", false))
	}
	if !slices.Equal(first.rules, last.rules) {
		all = append(all, last)
	}
	return append(all, first)
}

func (x *trial) run(key kmsg.Key, c accessCase) {
	req := c.request(x.estate)
	if req.Key() != key.Int16() {
		x.t.Fatalf("a case of %s sends %T", key.Name(), req)
	}
	before := x.state()
	x.asStranger(req)
	x.tokens["intruder"] = x.user("intruder", gatewaytest.AddNamespace(x.t, x.gateway, "rival", x.fresh("n")[len("victim-"):]), "")
	x.expectHidden("intruder", req, x.send(attempt{user: "intruder"}, c, req, c.abroad))
	x.takeAudit()
	for _, a := range c.attempts() {
		if a.unmet == nil {
			continue
		}
		reply := x.send(a, c, req, a.unmet.code)
		if c.shows != "" && bytes.Contains(reply, []byte(c.shows)) {
			x.t.Errorf("%s shows %s to %s, who lacks %v", key.Name(), c.shows, a.user, a.unmet.rights)
		}
		if a.user == "nobody" {
			x.expectHidden(a.user, req, bytes.ReplaceAll(reply, []byte(x.ns.String()), nil))
		}
	}
	for api, after := range x.state() {
		if after != before[api] {
			x.t.Errorf("after %s was refused, %s has changed from\n%q to\n%q", key.Name(), api, before[api], after)
		}
	}
	if audited := x.takeAudit(); strings.Contains(audited, "msg=change") {
		x.t.Errorf("a refusal is audited as a change: %s", audited)
	}

	for _, a := range c.attempts() {
		if a.unmet != nil {
			continue
		}
		req = c.request(x.estate)
		x.takeAudit()
		if reply := x.send(a, c, req, c.allowed); !bytes.Contains(reply, []byte(c.shows)) {
			x.t.Errorf("%s does not show %s to %s", key.Name(), c.shows, a.user)
		}
		if audited := x.takeAudit(); strings.Contains(audited, "action="+key.Name()+" ") != c.audited {
			x.t.Errorf("after %s by %s, the audit log has %q", key.Name(), a.user, audited)
		}
	}
}

// asStranger requires that a client that has not logged in is told nothing but how to.
func (x *trial) asStranger(req kmsg.Request) {
	conn := x.dial()
	defer func() { _ = conn.Close() }()
	switch req.(type) {
	case *kmsg.ApiVersionsRequest, *kmsg.SASLHandshakeRequest:
		x.expectHidden("a stranger", req, conn.succeed(req).AppendTo(nil))
	case *kmsg.SASLAuthenticateRequest:
		expectCode(x.t, "a stranger's SaslAuthenticate", firstCode(call[kmsg.Response](conn, req)), kerr.IllegalSaslState)
		conn.expectClosed()
	default:
		conn.send(req)
		conn.expectClosed()
	}
}

func (x *trial) send(a attempt, c accessCase, req kmsg.Request, want *kerr.Error) []byte {
	if len(x.rules)+len(a.rules) > 0 {
		x.must(x.gateway.Auth().ChangeRules(x.t.Context(), x.ns, x.rules, a.rules))
		x.rules = a.rules
	}
	conn := x.dialAs(x.tokens[a.user])
	defer func() { _ = conn.Close() }()
	if c.prelude != nil {
		c.prelude(x.estate, conn, req)
	}
	resp := call[kmsg.Response](conn, req)
	if got := kerr.TypedErrorForCode(firstCode(resp)); got != want {
		x.t.Errorf("%s by %s with %v: got %v, want %v", kmsg.NameForKey(req.Key()), a.user, a.rules, got, want)
	}
	reply := resp.AppendTo(nil)
	if a.user != "intruder" && a.user != "superuser" && bytes.Contains(reply, []byte("rival")) {
		x.t.Errorf("%s tells %s of another tenant: %q", kmsg.NameForKey(req.Key()), a.user, reply)
	}
	return reply
}

// victimsName is any of them, and the value of a record.
var victimsName = regexp.MustCompile(`victim(-[a-z]+)?`)

// expectHidden requires that a reply has none of the victim's names and ids but those in its request.
func (x *trial) expectHidden(from string, req kmsg.Request, reply []byte) {
	for _, secret := range append(victimsName.FindAll(reply, -1), x.topic.ID[:]) {
		// In a reply, a letter may follow a name by chance.
		if bytes.Contains(reply, secret) && !bytes.Contains(req.AppendTo(nil), secret[:min(len(secret), len("victim-txn"))]) {
			x.t.Errorf("%s tells %s of %q", kmsg.NameForKey(req.Key()), from, secret)
		}
	}
}
