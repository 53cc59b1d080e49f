package kafkaproto

import (
	"bytes"
	"crypto/pbkdf2"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/quota"
	"sluice/metadata"
)

// topicACL allows reading. A name that ends in "-" is a prefix.
func topicACL(principal, name string) kmsg.CreateACLsRequestCreation {
	c := kmsg.CreateACLsRequestCreation{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: principal, Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
	if strings.HasSuffix(name, "-") {
		c.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
	}
	return c
}

func (c *testConn) createACL(a kmsg.CreateACLsRequestCreation) int16 {
	c.t.Helper()
	return call[*kmsg.CreateACLsResponse](c, &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{a}}).Results[0].ErrorCode
}

// aclNames lists the patterns that a filter finds.
func (c *testConn) aclNames(pattern kmsg.ACLResourcePatternType, name *string) (names []string) {
	c.t.Helper()
	resp := call[*kmsg.DescribeACLsResponse](c, &kmsg.DescribeACLsRequest{
		Version: 3, ResourceType: kmsg.ACLResourceTypeAny, ResourceName: name, ResourcePatternType: pattern,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
	expectCode(c.t, "describing ACLs", resp.ErrorCode, nil)
	for _, r := range resp.Resources {
		names = append(names, r.ResourceName)
	}
	return names
}

// changeLog is an audit log.
type changeLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *changeLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *changeLog) enforce(cfg *gateway.Config) {
	gatewaytest.Enforce(cfg)
	cfg.Auth.Audit = slog.New(slog.NewTextHandler(l, nil))
}

func (l *changeLog) expect(t *testing.T, parts ...string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	for line := range strings.Lines(l.text.String()) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			return
		}
	}
	t.Errorf("no line has %q in:\n%s", parts, &l.text)
}

func TestACLsAreTheRulesOfTheConnectionsNamespace(t *testing.T) {
	t.Parallel()
	var log changeLog
	s, alice := startWithAlice(t, testOptions{gateway: log.enforce})
	bob := gatewaytest.AddUser(t, s.gateway, "bob", alice.Home)
	reserved := gatewaytest.Allow(t, s.gateway, "bob", auth.Subscription(alice.Home, "s"), auth.Read)
	owner, admin := s.dial().logIn(byPlain("alice")), s.dial().logIn(byPlain(auth.AdminName))
	expectCode(t, "in another namespace", admin.createACL(topicACL("User:bob", "public")), nil)
	for _, name := range []string{"a-1", "a-", "b-", "*"} {
		expectCode(t, name, owner.createACL(topicACL("User:bob", name)), nil)
	}
	if !s.gateway.Auth().Allows(bob, auth.Read, auth.Topic(metadata.TopicName{Namespace: alice.Home, Name: "acme"})) {
		t.Error("the ACLs give no right")
	}
	expectCode(t, "from a reader", s.dial().logIn(byPlain("bob")).createACL(topicACL("User:bob", "x")), kerr.ClusterAuthorizationFailed)

	for _, c := range []struct {
		pattern kmsg.ACLResourcePatternType
		name    *string
		want    string
	}{
		{kmsg.ACLResourcePatternTypeAny, nil, "[* a- a-1 b-]"},
		{kmsg.ACLResourcePatternTypePrefixed, nil, "[a- b-]"},
		{kmsg.ACLResourcePatternTypeAny, new("a-1"), "[a-1]"},
		{kmsg.ACLResourcePatternTypeLiteral, new("a-"), "[]"},
		{kmsg.ACLResourcePatternTypeMatch, new("a-1"), "[* a- a-1]"},
	} {
		if got := fmt.Sprint(owner.aclNames(c.pattern, c.name)); got != c.want {
			t.Errorf("a filter of type %v finds %s, want %s", c.pattern, got, c.want)
		}
	}

	for what, edit := range map[string]func(*kmsg.CreateACLsRequestCreation){
		"a delegation token": func(c *kmsg.CreateACLsRequestCreation) { c.ResourceType = kmsg.ACLResourceTypeDelegationToken },
		"making tokens":      func(c *kmsg.CreateACLsRequestCreation) { c.Operation = kmsg.ACLOperationCreateTokens },
		"a group of users":   func(c *kmsg.CreateACLsRequestCreation) { c.Principal = "Group:staff" },
		"a host's name":      func(c *kmsg.CreateACLsRequestCreation) { c.Host = "localhost" },
		"a filter's pattern": func(c *kmsg.CreateACLsRequestCreation) { c.ResourcePatternType = kmsg.ACLResourcePatternTypeMatch },
		"any permission":     func(c *kmsg.CreateACLsRequestCreation) { c.PermissionType = kmsg.ACLPermissionTypeAny },
	} {
		a := topicACL("User:bob", "t")
		edit(&a)
		expectCode(t, what, owner.createACL(a), kerr.InvalidRequest)
	}

	all := kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	remove := func(filters int) kmsg.DeleteACLsResponseResult {
		return call[*kmsg.DeleteACLsResponse](owner, &kmsg.DeleteACLsRequest{Version: 3, Filters: slices.Repeat([]kmsg.DeleteACLsRequestFilter{all}, filters)}).Results[0]
	}
	expectCode(t, "too many filters", remove(maxACLFilters+1).ErrorCode, kerr.PolicyViolation)
	if removed, left := remove(2).MatchingACLs, s.gateway.Auth().Rules(alice.Home); len(removed) != 4 || !slices.Equal(left, reserved) {
		t.Errorf("deleting all took %+v and left %+v", removed, left)
	}
	if got := admin.aclNames(kmsg.ACLResourcePatternTypeAny, nil); !slices.Equal(got, []string{"public"}) {
		t.Errorf("the other namespace has %v", got)
	}
	log.expect(t, "principal=alice", "action=CreateACLs", "acme/prod", "a-1")
	log.expect(t, "principal=alice", "action=DeleteACLs", "acme/prod", "a-1")
}

func TestATenantManagesItsOwnSCRAMUsersAndSeesNoOthers(t *testing.T) {
	t.Parallel()
	var log changeLog
	s, _ := startWithAlice(t, testOptions{gateway: log.enforce})
	owner := s.dial().logIn(byPlain("alice"))
	setAs := func(by *testConn, name string, iterations int) int16 {
		salted, _ := pbkdf2.Key(sha256.New, gatewaytest.Password, []byte("salt"), iterations, sha256.Size)
		return call[*kmsg.AlterUserSCRAMCredentialsResponse](by, &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: name, Mechanism: 1, Iterations: int32(iterations), Salt: []byte("salt"), SaltedPassword: salted},
		}}).Results[0].ErrorCode
	}
	set := func(name string, iterations int) int16 { return setAs(owner, name, iterations) }
	remove := func(name string) int16 {
		return call[*kmsg.AlterUserSCRAMCredentialsResponse](owner, &kmsg.AlterUserSCRAMCredentialsRequest{
			Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: name, Mechanism: 1}},
		}).Results[0].ErrorCode
	}
	describe := func(users ...kmsg.DescribeUserSCRAMCredentialsRequestUser) []kmsg.DescribeUserSCRAMCredentialsResponseResult {
		return call[*kmsg.DescribeUserSCRAMCredentialsResponse](owner, &kmsg.DescribeUserSCRAMCredentialsRequest{Users: users}).Results
	}
	expectCode(t, "too few iterations", set("carol", 1), kerr.UnacceptableCredential)
	expectCode(t, "a new user", set("carol", 5000), nil)
	expectCode(t, "a superuser's new user of that name", setAs(s.dial().logIn(byPlain(auth.AdminName)), "carol", 6000), kerr.DuplicateResource)
	expectCode(t, "the superuser's password", set(auth.AdminName, 5000), kerr.ClusterAuthorizationFailed)
	expectCode(t, "deleting the superuser's", remove(auth.AdminName), kerr.ResourceNotFound)
	expectCode(t, "describing the superuser", describe(kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: auth.AdminName})[0].ErrorCode, kerr.ResourceNotFound)
	if got := describe(); len(got) != 1 || got[0].User != "carol" || len(got[0].CredentialInfos) != 1 || got[0].CredentialInfos[0].Iterations != 5000 {
		t.Errorf("the tenant sees %+v", got)
	}

	expectCode(t, "an ACL", owner.createACL(topicACL("User:*", "*")), nil)
	s.dial().logIn(byPlain("carol")).expectHome("acme")
	carol := s.dial().logIn(scram.Auth{User: "carol", Pass: gatewaytest.Password}.AsSha256Mechanism())
	expectCode(t, "deleting", remove("carol"), nil)
	carol.expectClosed()
	expectCode(t, "deleting again", remove("carol"), kerr.ResourceNotFound)
	log.expect(t, "principal=alice", "action=AlterUserSCRAMCredentials", "user=carol", "delete=true")
}

func TestClientQuotasAreThoseOfTheConnectionsNamespace(t *testing.T) {
	t.Parallel()
	var log changeLog
	s, alice := startWithAlice(t, testOptions{gateway: log.enforce})
	owner, admin := s.dial().logIn(byPlain("alice")), s.dial().logIn(byPlain(auth.AdminName))
	type op = kmsg.AlterClientQuotasRequestEntryOp
	alter := func(c *testConn, onlyValidate bool, entityType string, ops ...op) int16 {
		return call[*kmsg.AlterClientQuotasResponse](c, &kmsg.AlterClientQuotasRequest{ValidateOnly: onlyValidate, Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: entityType, Name: new("alice")}}, Ops: ops,
		}}}).Entries[0].ErrorCode
	}
	describe := func(c *testConn) []kmsg.DescribeClientQuotasResponseEntry {
		return call[*kmsg.DescribeClientQuotasResponse](c, &kmsg.DescribeClientQuotasRequest{}).Entries
	}
	entity, in, out := quota.Entity{User: quota.Match{Name: "alice"}}, op{Key: producerRate, Value: 1e6}, op{Key: consumerRate, Value: 2e6}
	if err := s.gateway.Quotas().EditClientQuota(t.Context(), alice.Home, entity, func(q *quota.ClientQuota) error { q.In.Messages = 7000; return nil }); err != nil {
		t.Fatal(err)
	}
	expectCode(t, "setting", alter(owner, false, userEntity, in), nil)
	expectCode(t, "validating", alter(owner, true, userEntity, out), nil)
	expectCode(t, "one that is not enforced", alter(owner, false, userEntity, out, op{Key: "request_percentage", Value: 5}), kerr.InvalidRequest)
	expectCode(t, "a fraction", alter(owner, false, userEntity, op{Key: consumerRate, Value: 1.5}), kerr.InvalidRequest)
	expectCode(t, "an address", alter(owner, false, ipEntity, out), kerr.InvalidRequest)
	expectCode(t, "a user of another namespace", alter(admin, false, userEntity, out), kerr.InvalidRequest)
	want := quota.ClientQuota{Entity: entity, In: metadata.Rate{Bytes: 1e6, Messages: 7000}}
	if got := s.gateway.Quotas().ClientQuotas(alice.Home); len(got) != 1 || got[0] != want {
		t.Errorf("the quotas are %+v, want %+v", got, want)
	}
	if own, other := describe(owner), describe(admin); len(own) != 1 || len(own[0].Values) != 1 || own[0].Values[0].Value != 1e6 || len(other) != 0 {
		t.Errorf("the namespace is shown %+v, and another %+v", own, other)
	}
	expectCode(t, "removing", alter(owner, false, userEntity, op{Key: producerRate, Remove: true}), nil)
	if got := describe(owner); len(got) != 0 {
		t.Errorf("a limit on messages is shown as %+v", got)
	}
	log.expect(t, "principal=alice", "action=AlterClientQuotas", "producer_byte_rate=1000000")
}
