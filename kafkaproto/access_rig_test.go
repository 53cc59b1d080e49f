package kafkaproto

import (
	"bytes"
	"fmt"
	"log/slog"
	"reflect"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/record/recordtest"
	"sluice/metadata"
)

// accessRig is a server that enforces authentication, and keeps its audit log.
type accessRig struct {
	*testServer
	root  *auth.Principal
	label string // of its goroutines

	mu      sync.Mutex
	audited bytes.Buffer
}

func newAccessRig(t *testing.T) *accessRig {
	r := &accessRig{label: t.Name()}
	pprof.SetGoroutineLabels(pprof.WithLabels(t.Context(), pprof.Labels("test", r.label)))
	r.testServer = startServer(t, testOptions{gateway: func(cfg *gateway.Config) {
		gatewaytest.Enforce(cfg)
		cfg.Auth.Audit = slog.New(slog.NewTextHandler(r, nil))
	}})
	r.root = gatewaytest.Login(t, r.gateway, auth.AdminName)
	return r
}

func (r *accessRig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.audited.Write(p)
}

// takeAudit returns what was audited since the last call.
func (r *accessRig) takeAudit() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.audited.Reset()
	return r.audited.String()
}

func (r *accessRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// user makes one, or moves it, and returns a token for it.
func (r *accessRig) user(name string, home metadata.Namespace, role auth.Role) string {
	r.t.Helper()
	r.must(r.gateway.Auth().EditUser(r.t.Context(), r.root, name, func(u *auth.User, _ bool) error {
		u.Home, u.Role = home, role
		return nil
	}))
	token, err := r.gateway.Auth().CreateToken(r.t.Context(), r.root, name, 0)
	r.must(err)
	return token
}

func (r *accessRig) dialAs(token string) *testConn {
	r.t.Helper()
	c := r.dial()
	c.succeed(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "OAUTHBEARER"})
	c.succeed(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("n,,\x01auth=Bearer " + token + "\x01\x01")})
	return c
}

// firstCode is the first error in a reply, at any depth.
func firstCode(resp kmsg.Response) (code int16) {
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		for i := 0; i < v.NumField() && code == 0; i++ {
			switch field := v.Field(i); {
			case strings.HasSuffix(v.Type().Field(i).Name, "ErrorCode"):
				code = int16(field.Int())
			case field.Kind() == reflect.Slice && field.Type().Elem().Kind() == reflect.Struct:
				for j := range field.Len() {
					walk(field.Index(j))
				}
			}
		}
	}
	walk(reflect.ValueOf(resp).Elem())
	return code
}

func (c *testConn) succeed(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	resp := call[kmsg.Response](c, req)
	if code := firstCode(resp); code != 0 {
		c.t.Fatalf("%s: %v", kmsg.NameForKey(req.Key()), kerr.ErrorForCode(code))
	}
	return resp
}

// estate is a tenant with one of everything. Its methods make what they return, or make it again.
type estate struct {
	*accessRig
	ns    metadata.Namespace
	token string    // of the tenant's admin
	admin *testConn // likewise
	topic *catalog.Topic

	// The names of groups, and a transactional id.
	classic, consumers, sharers, idle, idleSharers, txn string

	member     string // of classic
	generation int32
	serial     int
}

func (r *accessRig) newEstate(tenant string, admins ...string) *estate {
	e := &estate{
		accessRig: r, ns: gatewaytest.AddNamespace(r.t, r.gateway, tenant, "main", append(admins, tenant+"-boss")...),
		classic: tenant + "-classic", consumers: tenant + "-consumers", sharers: tenant + "-sharers",
		idle: tenant + "-resting", idleSharers: tenant + "-idle-sharers", txn: tenant + "-txn",
	}
	e.token = r.user(tenant+"-boss", e.ns, "")
	e.admin = r.dialAs(e.token)
	e.topic = e.topicNamed("orders")
	e.write("record")
	return e
}

// furnish starts every kind of group, and a transaction.
func (e *estate) furnish() *estate {
	e.joinClassic()
	e.admin.succeed(e.consumerBeat("first"))
	e.joinSharers()
	e.commit()
	e.moveShare()
	e.begin()
	return e
}

func (e *estate) fresh(what string) string {
	e.serial++
	return fmt.Sprintf("%s-%s-%d.", e.ns.Tenant, what, e.serial)
}

func (e *estate) topicNamed(suffix string) *catalog.Topic {
	name := metadata.TopicName{Namespace: e.ns, Name: e.ns.Tenant + "-" + suffix}
	if t := e.gateway.Catalog().Get(name); t != nil {
		return t
	}
	t, err := e.gateway.Catalog().Create(e.t.Context(), name, 1, metadata.Policies{})
	e.must(err)
	return t
}

func (e *estate) name() string { return e.topic.Name.Name }

func (e *estate) write(value string) int64 {
	return e.admin.produce(e.name(), 0, recordtest.New([]byte(e.ns.Tenant+"-"+value), 1e13))
}

func (e *estate) joinRequest() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: 3, Group: e.classic, MemberID: e.member, SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 600_000,
		ProtocolType: "custom", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p", Metadata: []byte(e.ns.Tenant + "-metadata")}},
	}
}

func (e *estate) syncRequest() *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{Version: 3, Group: e.classic, MemberID: e.member, Generation: e.generation}
}

func (e *estate) joinClassic() *estate {
	joined := call[*kmsg.JoinGroupResponse](e.admin, e.joinRequest())
	if joined.ErrorCode == kerr.UnknownMemberID.Code {
		e.member = ""
		joined = call[*kmsg.JoinGroupResponse](e.admin, e.joinRequest())
	}
	e.member, e.generation = joined.MemberID, joined.Generation
	e.admin.succeed(e.syncRequest())
	return e
}

func (e *estate) consumerBeat(member string) *kmsg.ConsumerGroupHeartbeatRequest {
	req := consumerJoin(1, e.consumers, member)
	req.SubscribedTopicNames = []string{e.name()}
	return req
}

func (e *estate) shareBeat(member string) *kmsg.ShareGroupHeartbeatRequest {
	return &kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: e.sharers, MemberID: member, SubscribedTopicNames: []string{e.name()}}
}

func (e *estate) joinSharers() *estate {
	eventually(e.t, "the share group has its topic", func() bool {
		a := e.admin.succeed(e.shareBeat("first")).(*kmsg.ShareGroupHeartbeatResponse).Assignment
		return a != nil && len(a.TopicPartitions) > 0
	})
	return e
}

func (e *estate) shareFetch(member string, epoch int32) *kmsg.ShareFetchRequest {
	return &kmsg.ShareFetchRequest{
		Version: 2, GroupID: &e.sharers, MemberID: &member, ShareSessionEpoch: epoch, MaxBytes: 1 << 20, MaxRecords: 100,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: e.topic.ID, Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}},
	}
}

func (e *estate) commitRequest() *kmsg.OffsetCommitRequest {
	e.serial++
	return &kmsg.OffsetCommitRequest{Version: 9, Group: e.idle, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: e.name(), Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: int64(e.serial)}},
	}}}
}

func (e *estate) commit() *estate {
	e.admin.succeed(e.commitRequest())
	return e
}

func (e *estate) moveShareRequest(to int64) *kmsg.AlterShareGroupOffsetsRequest {
	return &kmsg.AlterShareGroupOffsetsRequest{GroupID: e.idleSharers, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{
		Topic: e.name(), Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{StartOffset: to}},
	}}}
}

func (e *estate) moveShare() *estate {
	e.admin.succeed(e.moveShareRequest(0))
	return e
}

func initRequest(name *string) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{Version: 5, TransactionalID: name, TransactionTimeoutMillis: 600_000, ProducerID: -1, ProducerEpoch: -1}
}

func (e *estate) txnProduce(p *kmsg.InitProducerIDResponse, sequence int32) *kmsg.ProduceRequest {
	b := batchOf(1).From(p.ProducerID, p.ProducerEpoch, sequence)
	b.Attributes = 0x10
	req := produceRequest(e.name(), 0, b.Bytes())
	req.Version, req.TransactionID, req.Topics[0].TopicID = 13, &e.txn, e.topic.ID
	return req
}

// begin opens a transaction with one batch.
func (e *estate) begin() *kmsg.InitProducerIDResponse {
	p := e.admin.succeed(initRequest(&e.txn)).(*kmsg.InitProducerIDResponse)
	e.admin.succeed(e.txnProduce(p, 0))
	return p
}

func (e *estate) allow(principal string, ops []auth.Operation, kinds ...auth.Kind) (rules []auth.Rule) {
	for _, kind := range kinds {
		for _, op := range ops {
			rules = append(rules, right{op, kind}.rule(principal, false))
		}
	}
	e.must(e.gateway.Auth().ChangeRules(e.t.Context(), e.ns, nil, rules))
	return rules
}

// right is an operation on every resource of a kind.
type right struct {
	op   auth.Operation
	kind auth.Kind
}

func (r right) rule(principal string, deny bool) auth.Rule {
	rule := auth.Rule{Principal: principal, Host: auth.Anyone, Operation: r.op, Deny: deny, Kind: r.kind, Name: auth.Anyone}
	if r.kind == auth.NamespaceKind {
		rule.Name = auth.NamespaceName
	}
	return rule
}

// state is all that the tenant's admin can see of it, by API.
func (e *estate) state() map[string]string {
	describeTxn := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{e.txn}}
	eventually(e.t, "the markers are written", func() bool {
		return !strings.HasPrefix(call[*kmsg.DescribeTransactionsResponse](e.admin, describeTxn).TransactionStates[0].State, "Prepare")
	})
	state := map[string]string{}
	for _, req := range []kmsg.Request{
		describeTxn, metadataRequest(false), listOffsetsRequest(e.name(), earliestOffset), listOffsetsRequest(e.name(), latestOffset),
		&kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: e.name()},
			{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: e.idle},
			{ResourceType: kmsg.ConfigResourceTypeBroker},
		}},
		&kmsg.DescribeGroupsRequest{Version: 6, Groups: []string{e.classic, e.idle}},
		&kmsg.ConsumerGroupDescribeRequest{Groups: []string{e.consumers}},
		&kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: []string{e.sharers}},
		&kmsg.OffsetFetchRequest{Version: 7, Group: e.idle, RequireStable: true},
		&kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: e.idleSharers}}},
		e.describeGuestACLs(), &kmsg.DescribeUserSCRAMCredentialsRequest{}, &kmsg.DescribeClientQuotasRequest{},
	} {
		state[kmsg.NameForKey(req.Key())] += string(call[kmsg.Response](e.admin, req).AppendTo(nil))
	}
	return state
}

func (e *estate) describeGuestACLs() *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		Version: 3, Principal: new("User:guest"), ResourceType: kmsg.ACLResourceTypeAny,
		ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}
