package kafkaproto

import (
	"bytes"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/gatewaytest"
	"sluice/internal/id"
)

// guest is a user of an estate, connected.
type guest struct {
	*testConn
	name string
}

func (e *estate) guest(name string) guest {
	return guest{e.dialAs(e.user(name, e.ns, "")), name}
}

// grant returns the way to revoke the rights.
func (e *estate) grant(g guest, op auth.Operation, kinds ...auth.Kind) (revoke func()) {
	rules := e.allow(g.name, []auth.Operation{op}, kinds...)
	return func() { e.must(e.gateway.Auth().ChangeRules(e.t.Context(), e.ns, rules, nil)) }
}

func TestRightsOnLiveConnections(t *testing.T) {
	t.Parallel()
	r := newAccessRig(t)
	for name, run := range map[string]func(*testing.T, *estate){
		"parked-fetch":       parkedFetchLosesItsRight,
		"parked-share-fetch": parkedShareFetchLosesItsRight,
		"fetch-session":      fetchSessionFollowsRightsAndIsPrivate,
		"share-session":      shareSessionIsPrivate,
		"producer-id":        producerIDMustBelongToTransactionalID,
		"pattern":            patternFollowsRights,
		"operations":         authorizedOperationsAreComputed,
		"audit":              auditLogHasRefusalsAndNoSecret,
		"names":              longNamesAreRefused,
	} {
		t.Run(name, func(t *testing.T) {
			defer func(outer *testing.T) { r.t = outer }(r.t)
			r.t = t
			run(t, r.newEstate(name))
		})
	}
}

func parkedFetchLosesItsRight(t *testing.T, e *estate) {
	g := e.guest("fetcher")
	for _, epoch := range []int32{closingEpoch, openingEpoch} {
		revoke := e.grant(g, auth.Read, auth.TopicKind)
		req := fetchRequest(e.topic, e.write("before")+1)
		req.SessionEpoch, req.MinBytes, req.MaxWaitMillis = epoch, 1, int32(patient.Milliseconds())
		g.send(req)
		e.awaitParked("awaitNews")
		revoke()
		e.write("after")
		p := receive[*kmsg.FetchResponse](g.testConn, req).Topics[0].Partitions[0]
		if expectCode(t, "the fetch", p.ErrorCode, kerr.TopicAuthorizationFailed); len(p.RecordBatches) > 0 || p.HighWatermark != -1 {
			t.Errorf("with epoch %d, it got %+v", epoch, p)
		}
	}
}

// awaitParked returns once a request of this server waits in a function. Nothing else shows that it has been authorized.
func (e *estate) awaitParked(function string) {
	eventually(e.t, "the request is parked", func() bool {
		var stacks strings.Builder
		e.must(pprof.Lookup("goroutine").WriteTo(&stacks, 1))
		for stack := range strings.SplitSeq(stacks.String(), "\n\n") {
			if strings.Contains(stack, e.label) && strings.Contains(stack, function) {
				return true
			}
		}
		return false
	})
}

func parkedShareFetchLosesItsRight(t *testing.T, e *estate) {
	g := e.guest("sharer")
	e.admin.succeed(e.joinSharers().shareFetch("first", openingEpoch))
	for i, kinds := range [][2]auth.Kind{{auth.TopicKind, auth.GroupKind}, {auth.GroupKind, auth.TopicKind}} {
		revoke := e.grant(g, auth.Read, kinds[0])
		e.grant(g, auth.Read, kinds[1])
		req := e.shareFetch("second", openingEpoch)
		req.MaxWaitMillis = int32(patient.Milliseconds())
		g.send(req)
		e.awaitParked("shareGathering).poll")
		revoke()
		e.write("after")
		if resp := receive[*kmsg.ShareFetchResponse](g.testConn, req); bytes.Contains(resp.AppendTo(nil), []byte("after")) {
			t.Errorf("without its right to the %s, it got %+v", kinds[0], resp)
		}
		got := e.admin.succeed(e.shareFetch("first", int32(i+1))).(*kmsg.ShareFetchResponse).Topics[0].Partitions[0].AcquiredRecords
		if len(got) != 1 || got[0].DeliveryCount != 1 {
			t.Errorf("another member then got %+v", got)
		}
	}
}

func fetchSessionFollowsRightsAndIsPrivate(t *testing.T, e *estate) {
	g := e.guest("follower")
	revoke := e.grant(g, auth.Read, auth.TopicKind)
	req := fetchRequest(e.topic, 1)
	req.SessionEpoch = openingEpoch
	req.SessionID, req.Topics = g.succeed(req).(*kmsg.FetchResponse).SessionID, nil
	ask := func(c *testConn, epoch int32) int16 {
		req.SessionEpoch = epoch
		return firstCode(call[kmsg.Response](c, req))
	}
	expectCode(t, "another's use", ask(e.admin, 1), kerr.FetchSessionIDNotFound)
	expectCode(t, "another's closing", ask(e.admin, closingEpoch), nil)
	expectCode(t, "its own use", ask(g.testConn, 1), nil)
	revoke()
	expectCode(t, "a quiet partition, revoked", ask(g.testConn, 2), kerr.TopicAuthorizationFailed)
	e.grant(g, auth.Read, auth.TopicKind)
	expectCode(t, "granted again", ask(g.testConn, 3), nil)
}

func shareSessionIsPrivate(t *testing.T, e *estate) {
	g := e.guest("guesser")
	e.grant(g, auth.Read, auth.TopicKind, auth.GroupKind)
	e.admin.succeed(e.joinSharers().shareFetch("first", openingEpoch))
	for epoch, want := range map[int32]*kerr.Error{1: kerr.ShareSessionNotFound, closingEpoch: kerr.ShareSessionNotFound, openingEpoch: kerr.GroupAuthorizationFailed} {
		expectCode(t, "another's session", firstCode(call[kmsg.Response](g.testConn, e.shareFetch("first", epoch))), want)
	}
	e.admin.succeed(e.shareFetch("first", 1))
}

func producerIDMustBelongToTransactionalID(t *testing.T, e *estate) {
	g, p := e.guest("forger"), e.begin()
	e.grant(g, auth.Write, auth.TopicKind)
	gatewaytest.Allow(t, e.gateway, g.name, auth.TransactionalID(e.ns, "own"), auth.Write)
	g.succeed(initRequest(new("own")))
	forged := e.txnProduce(p, 1)
	forged.TransactionID = new("own")
	expectCode(t, "a batch in another's transaction", g.tryProduce(forged).ErrorCode, kerr.InvalidProducerIDMapping)
	if got := e.dialAs(e.token).tryProduce(e.txnProduce(p, 1)); got.ErrorCode != 0 || got.BaseOffset != 2 {
		t.Errorf("its own producer, connected again, got %+v", got)
	}
}

func patternFollowsRights(t *testing.T, e *estate) {
	g, other := e.guest("matcher"), e.topicNamed("wages")
	e.grant(g, auth.Read, auth.GroupKind)
	rules := gatewaytest.Allow(t, e.gateway, g.name, auth.Topic(e.topic.Name), auth.Describe)
	req := e.consumerBeat("m")
	req.SubscribedTopicNames, req.SubscribedTopicRegex = nil, new(".*")
	has := func(topic id.Topic) bool {
		resp := g.succeed(req).(*kmsg.ConsumerGroupHeartbeatResponse)
		req.MemberEpoch = resp.MemberEpoch
		return len(resp.Assignment.Topics) == 1 && resp.Assignment.Topics[0].TopicID == topic
	}
	if !has(e.topic.ID) {
		t.Fatal("it is not assigned just the topic that it may describe")
	}
	moved := rules[0]
	moved.Name = other.Name.Name
	e.must(e.gateway.Auth().ChangeRules(t.Context(), e.ns, rules, []auth.Rule{moved}))
	eventually(t, "its assignment has followed", func() bool { return has(other.ID) })
}

func authorizedOperationsAreComputed(t *testing.T, e *estate) {
	g := e.guest("asker")
	e.commit().grant(g, auth.Read, auth.TopicKind, auth.GroupKind)
	e.grant(g, auth.Create, auth.NamespaceKind)
	const reads = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDescribe
	req := metadataRequest(false, e.name())
	req.Version, req.IncludeClusterAuthorizedOperations, req.IncludeTopicAuthorizedOperations = 10, true, true
	if resp := g.succeed(req).(*kmsg.MetadataResponse); resp.AuthorizedOperations != 0 || resp.Topics[0].AuthorizedOperations != reads {
		t.Errorf("it may do %b to the cluster and %b to the topic", resp.AuthorizedOperations, resp.Topics[0].AuthorizedOperations)
	}
	absent := metadataRequest(false, "absent")
	absent.IncludeTopicAuthorizedOperations = true
	if got := call[*kmsg.MetadataResponse](g.testConn, absent).Topics[0].AuthorizedOperations; got != reads {
		t.Errorf("it may do %b to a topic that does not exist", got)
	}
	moved := call[*kmsg.AlterPartitionAssignmentsResponse](g.testConn, &kmsg.AlterPartitionAssignmentsRequest{
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: e.name(), Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{}}}},
	})
	expectCode(t, "a reassignment's partition", moved.Topics[0].Partitions[0].ErrorCode, kerr.ClusterAuthorizationFailed)
	groups := g.succeed(&kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{e.idle}, IncludeAuthorizedOperations: true})
	if got := groups.(*kmsg.DescribeGroupsResponse).Groups[0].AuthorizedOperations; got != reads {
		t.Errorf("it may do %b to the group", got)
	}
	e.grant(g, auth.Describe, auth.NamespaceKind)
	if got := g.succeed(req).(*kmsg.MetadataResponse).AuthorizedOperations; got != 1<<kmsg.ACLOperationCreate|1<<kmsg.ACLOperationDescribe {
		t.Errorf("it may do %b to the cluster", got)
	}

	made := call[*kmsg.CreateTopicsResponse](g.testConn, &kmsg.CreateTopicsRequest{
		Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "made", NumPartitions: 1, ReplicationFactor: 1}},
	}).Topics[0]
	if made.ErrorCode != 0 || made.ConfigErrorCode != kerr.TopicAuthorizationFailed.Code || len(made.Configs) > 0 {
		t.Errorf("without DescribeConfigs, making a topic gave %+v", made)
	}
	if dir := e.admin.succeed(&kmsg.DescribeLogDirsRequest{Version: 4}).(*kmsg.DescribeLogDirsResponse).Dirs[0]; dir.UsableBytes != -1 {
		t.Errorf("a tenant is told that the cluster has room for %d bytes", dir.UsableBytes)
	}
}

func auditLogHasRefusalsAndNoSecret(t *testing.T, e *estate) {
	g := e.guest("snoop")
	e.takeAudit()
	g.listOffset(e.name(), latestOffset)
	g.metadata(false) // which only leaves topics out
	call[kmsg.Response](e.admin, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeBroker, Configs: []configChange{{Name: "ssl.key.password", Value: new("hunter2")}},
	}}})
	e.commit().commit().commit()
	log := e.takeAudit()
	for text, want := range map[string]int{"msg=refused principal=snoop": 1, "SET ssl.key.password": 1, "hunter2": 0, "action=OffsetCommit": 1} {
		if strings.Count(log, text) != want {
			t.Errorf("%q should be in the audit log %d times:\n%s", text, want, log)
		}
	}
}

func longNamesAreRefused(t *testing.T, e *estate) {
	long := strings.Repeat("n", 1<<15)
	e.classic, e.consumers, e.sharers, e.idle = long, long, long, long
	join, pattern := e.joinRequest(), consumerJoin(1, "g", "m")
	join.Version, pattern.SubscribedTopicRegex = 9, &long
	for req, want := range map[kmsg.Request]*kerr.Error{
		join: kerr.InvalidGroupID, e.consumerBeat("m"): kerr.InvalidGroupID, e.commitRequest(): kerr.InvalidGroupID,
		e.shareBeat("m"): kerr.InvalidGroupID, e.shareFetch("m", openingEpoch): kerr.InvalidGroupID,
		initRequest(&long): kerr.InvalidRequest, pattern: kerr.InvalidRegularExpression,
		&kmsg.ListTransactionsRequest{Version: 2, TransactionalIDPattern: &long}: kerr.InvalidRegularExpression,
	} {
		expectCode(t, kmsg.NameForKey(req.Key()), firstCode(call[kmsg.Response](e.admin, req)), want)
	}
}
