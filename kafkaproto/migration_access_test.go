package kafkaproto

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/quota"
	"sluice/geo/migrate"
	"sluice/geo/migrate/source"
)

// newGuardedMove has a source that enforces its rules, and a request that logs in there as mover.
func newGuardedMove(t *testing.T) (*move, migrate.Request) {
	t.Parallel()
	m := &move{t: t}
	m.from.testServer = startServer(t, testOptions{gateway: gatewaytest.Enforce})
	m.from.admin = kadm.NewClient(m.from.client(kgo.SASL(plain.Auth{User: auth.AdminName, Pass: gatewaytest.Password}.AsMechanism())))
	m.startTarget(gatewaytest.New(t))
	gatewaytest.AddUser(t, m.from.gateway, "mover", catalog.Default())
	for _, r := range []auth.Resource{{Kind: auth.TopicKind, Namespace: catalog.Default(), Name: "*"}, auth.Group(catalog.Default(), "*"), auth.Namespace(catalog.Default())} {
		gatewaytest.Allow(t, m.from.gateway, "mover", r, auth.All)
	}
	login := &source.SASL{Mechanism: "PLAIN", User: "mover", Password: gatewaytest.Password}
	return m, migrate.Request{Source: source.Settings{Seeds: []string{m.from.addr}, SASL: login}, By: &auth.Principal{Name: "root", Home: catalog.Default()}}
}

// changeRules takes each as +name or -name, for alice's right to read a topic. A * ends a prefix, and a ! makes it a denial.
func (s side) changeRules(changes ...string) {
	s.t.Helper()
	rules := map[byte][]auth.Rule{}
	for _, c := range changes {
		rules[c[0]] = append(rules[c[0]], auth.Rule{
			Principal: "alice", Host: auth.Anyone, Operation: auth.Read, Kind: auth.TopicKind,
			Name: strings.Trim(c[1:], "*!"), Prefixed: strings.Contains(c, "*"), Deny: strings.Contains(c, "!"),
		})
	}
	if err := s.gateway.Auth().ChangeRules(s.t.Context(), catalog.Default(), rules['-'], rules['+']); err != nil {
		s.t.Fatal(err)
	}
}

func (s side) rules() string {
	var names []string
	for _, r := range s.gateway.Auth().Rules(catalog.Default()) {
		if r.Principal == "alice" {
			names = append(names, r.Name+map[bool]string{true: "*"}[r.Prefixed]+map[bool]string{true: "!"}[r.Deny])
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func (s side) setRates(user string, in, out int64) {
	s.t.Helper()
	err := s.gateway.Quotas().EditClientQuota(s.t.Context(), catalog.Default(), quota.Entity{User: quota.Match{Name: user}}, func(q *quota.ClientQuota) error {
		q.In.Bytes, q.Out.Bytes = in, out
		return nil
	})
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s side) rates() (all []string) {
	for _, q := range s.gateway.Quotas().ClientQuotas(catalog.Default()) {
		all = append(all, fmt.Sprintf("%s:%d/%d", q.Entity.User.Name, q.In.Bytes, q.Out.Bytes))
	}
	slices.Sort(all)
	return all
}

func (m *move) awaitWarning(words string) {
	m.t.Helper()
	eventually(m.t, "the status says "+words, func() bool {
		status, err := m.Status(m.t.Context(), catalog.Default(), "")
		return err == nil && strings.Contains(fmt.Sprint(status.Warnings), words)
	})
}

func TestRulesFollowUntilTheirTopicsArePromoted(t *testing.T) {
	m, r := newGuardedMove(t)
	m.from.createTopic("orders", 1)
	m.from.createTopic("pay", 1)
	m.from.changeRules("+orders", "+pay", "+ord*", "+stays", "+st*", "+st*!")
	m.to.changeRules("+pay", "+own")
	r.Topics = "orders|pay"
	m.ok(m.Start(t.Context(), catalog.Default(), r))
	eventually(t, "the rules are copied", func() bool { return m.to.rules() == "ord* orders own pay st*!" })
	m.awaitWarning("NONE IS ENFORCED")

	// What was copied is remembered through a restart.
	start := m.stopTarget()
	m.from.changeRules("-pay", "-ord*", "+p*")
	start()
	eventually(t, "the changes follow", func() bool { return m.to.rules() == "orders own p* pay st*!" })

	listing := []auth.Rule{{Principal: "mover", Host: auth.Anyone, Operation: auth.Describe, Deny: true, Kind: auth.NamespaceKind, Name: auth.NamespaceName}}
	m.ok(m.from.gateway.Auth().ChangeRules(t.Context(), catalog.Default(), nil, listing))
	m.awaitWarning("listing the source's ACLs")
	m.mentions(m.alike().Notes, "not compared: listing the source's ACLs")
	m.same(m.to.rules(), "orders own p* pay st*!")
	m.ok(m.from.gateway.Auth().ChangeRules(t.Context(), catalog.Default(), listing, nil))

	m.same(m.promote("orders"), "")
	m.from.changeRules("-orders", "+orders!", "-p*")
	m.same(m.alike().ACLs, "4")
	m.same(m.to.rules(), "orders own pay st*!")

	m.same(m.promote("pay"), "")
	m.from.changeRules("-st*!")
	m.mentions(m.alike().Notes, "this cluster's own")
	m.ok(m.Finish(t.Context(), catalog.Default()))
	// Another migration takes the first one's rules for this cluster's own.
	m.from.createTopic("late", 1)
	r.Topics = "late"
	m.ok(m.Start(t.Context(), catalog.Default(), r))
	m.alike()
	m.same(m.to.rules(), "orders own pay st*!")
}

func TestQuotasFollowAndThoseSetHereAreKept(t *testing.T) {
	m := newMove(t)
	m.from.createTopic("orders", 1)
	m.from.setRates("alice", 100, 200)
	m.from.setRates("bob", 300, 400)
	m.to.setRates("bob", 7, 0)
	m.to.setRates("own", 8, 9)
	m.start("")
	m.mentions(m.verify().Differences, "quota of user bob: producer_byte_rate is 300 at the source, and was set to 7 here")
	m.same(m.to.rates(), "[alice:100/200 bob:7/400 own:8/9]")
	m.from.setRates("alice", 150, 0)
	m.from.setRates("bob", 0, 0)
	eventually(t, "the changes follow", func() bool { return fmt.Sprint(m.to.rates()) == "[alice:150/0 bob:7/0 own:8/9]" })
	m.same(m.alike().Quotas, "1")
}

func TestUsersComeFromAFileAndNoneIsOverwrittenSilently(t *testing.T) {
	m, r := newGuardedMove(t)
	m.from.createTopic("orders", 1)
	here := m.to.gateway.Auth()
	m.ok(here.EditUser(t.Context(), r.By, "admin", func(u *auth.User, _ bool) error { u.Role = auth.Superuser; return u.SetPassword("ours") }))
	start := func(file string, replace bool) (err error) {
		r.Users, err = migrate.ParseUsers("users", []byte(file))
		m.ok(err)
		r.ReplaceUsers = replace
		return m.Start(t.Context(), catalog.Default(), r)
	}
	logsIn := func(name, password string) bool {
		p, err := here.Password(t.Context(), name, password, netip.MustParseAddr("127.0.0.1"))
		return err == nil && p.Home == catalog.Default()
	}
	m.mentions(start("admin:theirs\nalice:one", true), `"admin": a superuser here has that name`)
	if _, err := m.Status(t.Context(), catalog.Default(), ""); !errors.Is(err, migrate.ErrNoMigration) || logsIn("alice", "one") || !logsIn("admin", "ours") {
		t.Fatalf("a refused start changed something: %v", err)
	}
	m.ok(start("alice:one", false))
	m.ok(start("alice:one", false))
	m.mentions(start("alice:two", false), "--replace-users")
	alice, _ := here.Lookup("alice")
	m.same([]any{logsIn("alice", "one"), alice.Within}, "[true public/default]")
	m.ok(start("SCRAM-SHA-512=[name=alice,password=two]", true))
	m.same([]bool{logsIn("alice", "one"), logsIn("alice", "two")}, "[false true]")
}

func TestPlanListsWhatWouldAndWouldNotCarryOver(t *testing.T) {
	m, r := newGuardedMove(t)
	for _, name := range []string{"orders", "taken", "stays"} {
		m.from.createTopic(name, 2)
	}
	m.to.createTopic("taken", 1)
	_, err := send(t, m.from.client(kgo.SASL(plain.Auth{User: "mover", Pass: gatewaytest.Password}.AsMechanism())), "orders", "a", "b")
	m.ok(err)
	m.from.commit("billing", "orders", 1, "")
	m.from.commit("others", "stays", 0, "")
	m.from.changeRules("+orders", "+stays")
	m.from.setRates("alice", 100, 0)
	r.Topics = "orders|taken"
	plan, err := m.Plan(t.Context(), catalog.Default(), r)
	m.ok(err)
	m.same([]any{len(plan.Topics), plan.Topics[0].Partitions, plan.Bytes > 0, plan.Topics[0].Estimated, plan.Groups, len(plan.ACLs), len(plan.Quotas)}, "[2 2 true false [{billing false 1}] 4 1]")
	m.mentions(plan.Problems, "topic taken: a topic of that name is here")

	var denials []auth.Rule
	for _, denied := range []auth.Rule{
		{Operation: auth.All, Kind: auth.NamespaceKind, Name: auth.NamespaceName}, {Operation: auth.Write, Kind: auth.TopicKind, Name: "orders"}, {Operation: auth.Read, Kind: auth.GroupKind, Name: "billing"},
	} {
		denied.Principal, denied.Host, denied.Deny = "mover", auth.Anyone, true
		denials = append(denials, denied)
	}
	m.ok(m.from.gateway.Auth().ChangeRules(t.Context(), catalog.Default(), nil, denials))
	plan, err = m.Plan(t.Context(), catalog.Default(), r)
	m.ok(err)
	m.same([]any{plan.Bytes > 0, plan.Topics[0].Estimated}, "[true true]")
	for _, want := range []string{"topic orders: the source's login may not WRITE", "group billing: the source's login may not Read", "ACLs: listing", "DescribeConfigs on the cluster"} {
		m.mentions(plan.Problems, want)
	}
	_, err = m.Status(t.Context(), catalog.Default(), "")
	m.same([]any{errors.Is(err, migrate.ErrNoMigration), len(m.to.gateway.Catalog().List(catalog.Default())), m.to.rules(), m.to.rates()}, "[true 1  []]")
}

func TestADenialIsHereBeforeItsTopicAndOneThatIsFrozenIsReported(t *testing.T) {
	m, r := newGuardedMove(t)
	m.from.createTopic("orders", 1)
	m.from.createTopic("other", 1)
	m.from.changeRules("+own!")
	r.Topics = "orders|other"
	m.ok(m.Start(t.Context(), catalog.Default(), r))
	m.same(m.promote("orders"), "")
	m.from.changeRules("+orders!", "+o*")
	m.awaitWarning("orders from *: THIS DENY IS NOT ENFORCED HERE: its topics are promoted")
	m.same(m.to.rules(), "o* own!")
	m.to.changeRules("+orders!")
	if notes := fmt.Sprint(m.alike().Notes); strings.Contains(notes, "THIS DENY") {
		t.Fatalf("a denial that is here is still reported: %s", notes)
	}
}
