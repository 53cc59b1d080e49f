package differential

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// decisive matches the fields that show a decision: error codes, authorized operations and the items of listings.
var decisive = regexp.MustCompile(`(^connection|ErrorCode|AuthorizedOperations|(Topics|Groups|Partitions|TransactionStates|Dirs|Members)\[[^]]*\])$`)

// try is ask for the decisions alone. It never waits for Kafka to settle, which takes rights of its own.
func (p *player) try(name string, req kmsg.Request) {
	req.SetVersion(p.version(kmsg.Key(req.Key())))
	resp, closed := p.exchange(req)
	p.record(name, resp, closed)
	maps.DeleteFunc(p.steps[len(p.steps)-1].Fields, func(path, _ string) bool { return !decisive.MatchString(path) })
}

// playDecisions has a user try every API, under rules that are drawn for the round.
// Topics, groups and transactional ids go by the same few names, and a9 does not exist.
func playDecisions(p *player) {
	p.useTransactions(p.round%2 == 0)
	p.narrowed[kmsg.OffsetFetch.Int16()] = p.versions[kmsg.OffsetFetch.Int16()]
	p.narrow(kmsg.OffsetFetch, 2, 99) // which can ask for all
	missing := topic{name: p.name("a9"), id: p.missing().id}
	topics := []topic{p.create("a1", 1), p.create("a2", 1), p.create("b1", 1), missing}
	groups := []string{p.name("a1"), p.name("b1"), missing.name}
	for _, t := range topics[:3] {
		p.prepare(commit(groups[0], "", -1, t, 0, 0))
		p.prepare(commit(groups[1], "", -1, t, 0, 0))
	}
	consumers := &consumer{player: p, group: p.promptGroup("a2", "consumer"), id: p.name("member")}
	p.prepare(consumers.request(topics[0].name))
	sharers := p.sharer(p.promptGroup("a1-share", "share"), "sharer", topics[0])
	sharers.join()
	p.useOpenTransaction(groups[0], topics[0], topics[2])

	user := p.name("user")
	p.prepare(setCredentials(credential(user, 1, 4096)))
	p.prepare(createACLs(p.randomACLs(user, 8+2*p.round)...))
	p.settle()
	p.as(scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), func() {
		tryListings(p)
		tryCluster(p, topics[0], user)
		for _, t := range topics {
			tryTopic(p, t, t == missing)
		}
		for _, g := range groups {
			tryGroup(p, g, topics)
		}
		tryNewerGroups(p, consumers.group, sharers.group, topics)
		for _, id := range groups {
			tryTransaction(p, id, oneOf(p, groups...), topics)
		}
		p.try("all", deleteGroups(groups...))
		p.try("by name", deleteTopics(topics[0].name, topics[2].name, missing.name))
		if p.version(kmsg.DeleteTopics) >= 6 {
			p.try("by id", &kmsg.DeleteTopicsRequest{TimeoutMillis: timeout, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: topics[1].id}}})
			p.try("by unknown id", &kmsg.DeleteTopicsRequest{TimeoutMillis: timeout, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: missing.id}}})
		}
		p.try("auto-creation", metadata(true, p.name("a1-auto")))
	})
	p.prepare(deleteACLs(everyACL))
	p.settle()
}

// useOpenTransaction leaves a transaction open on each of the topics.
func (p *player) useOpenTransaction(id string, topics ...topic) {
	got := p.prepare(initProducer(&id, 600_000, newProducer)).(*kmsg.InitProducerIDResponse)
	x := &transactor{player: p, name: id, producer: producer{got.ProducerID, got.ProducerEpoch}}
	for _, t := range topics {
		p.prepare(x.add(t, 0))
	}
}

func tryListings(p *player) {
	p.try("all", &kmsg.MetadataRequest{IncludeClusterAuthorizedOperations: true, IncludeTopicAuthorizedOperations: true})
	p.try("all", &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 2000})
	p.try("all", &kmsg.ListGroupsRequest{})
	p.try("all", &kmsg.ListTransactionsRequest{DurationFilterMillis: -1})
	p.try("all", &kmsg.DescribeLogDirsRequest{})
	p.try("all", &kmsg.ListConfigResourcesRequest{})
}

func validated(req *kmsg.IncrementalAlterConfigsRequest) kmsg.Request {
	req.ValidateOnly = true
	return req
}

func tryCluster(p *player, t topic, user string) {
	p.try("cluster", &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true})
	p.try("broker", describeConfigs(brokerResource, "1", "broker.id"))
	p.try("broker", validated(alterIncrementally(brokerResource, "", "log.retention.ms=1000")))
	p.try("cluster", &kmsg.UpdateFeaturesRequest{TimeoutMillis: timeout, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{
		{Feature: "transaction.version", MaxVersionLevel: 2, UpgradeType: 1},
	}})
	p.try("cluster", &kmsg.ElectLeadersRequest{TimeoutMillis: timeout, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: t.name, Partitions: []int32{0}}}})
	p.try("cluster", &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: timeout, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
		{Topic: t.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{}}},
	}})
	p.try("cluster", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeout})
	p.try("cluster", &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{
		{ProducerID: 1 << 50, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: p.name("a9"), Partitions: []int32{0}}}},
	}})
	p.try("idempotent", initProducer(nil, 0, newProducer))

	other := p.randomACL(user)
	other.Principal = "User:" + p.name("other")
	p.try("cluster", describeACLs(everyACL))
	p.try("cluster", createACLs(other))
	p.try("cluster", deleteACLs(*edited(new(everyACL), func(f *aclFilter) { f.Principal = &other.Principal })))
	p.try("cluster", describeUsers(p.name("nobody")))
	p.try("cluster", setCredentials(credential(p.name("other"), 1, 4096)))
	p.try("cluster", describeQuotas(false, ""))
	p.try("cluster", edited(alterQuota("client-id=x", "producer_byte_rate=1e12"), func(r *kmsg.AlterClientQuotasRequest) { r.ValidateOnly = true }))
}

func tryTopic(p *player, t topic, missing bool) {
	name := "topic"
	if missing {
		name = "missing topic"
	}
	if p.version(kmsg.Metadata) >= 4 { // before which it would be made
		p.try(name, edited(metadata(false, t.name), func(r *kmsg.MetadataRequest) { r.IncludeTopicAuthorizedOperations = true }))
	}
	if p.version(kmsg.Metadata) >= 12 {
		p.try(name+" by id", &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: t.id}}})
	}
	p.try(name, &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 10, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: t.name}}})
	p.try(name, produce(t, 0, p.batch(1).bytes()))
	p.try(name, fetch(t, 0, 0))
	p.try(name, listOffsets(t, 0, -1))
	p.try(name, &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: t.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1, LeaderEpoch: p.firstEpoch}}},
	}})
	p.try(name, deleteRecords(t, 0, 0))
	p.try(name, describeProducers(t, 0))
	p.try(name, describeConfigs(topicResource, t.name, "retention.ms"))
	p.try(name, validated(alterIncrementally(topicResource, t.name, "retention.ms=1000")))
	p.try(name, edited(replaceConfigs(topicResource, t.name), func(r *kmsg.AlterConfigsRequest) { r.ValidateOnly = true }))
	p.try(name, edited(createPartitions(t.name, 2), func(r *kmsg.CreatePartitionsRequest) { r.ValidateOnly = true }))
	p.try(name, edited(createTopics(newTopic(t.name, 1)), func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = true }))
}

func tryGroup(p *player, g string, topics []topic) {
	stranger := p.name("stranger")
	p.try("group", &kmsg.FindCoordinatorRequest{CoordinatorKey: g, CoordinatorKeys: []string{g}})
	p.try("group", describeGroups(g))
	p.try("group", join(g, stranger, "range"))
	p.try("group", syncGroup(g, stranger, 1))
	p.try("group", heartbeat(g, stranger, 1))
	p.try("group", leave(g, stranger))
	p.try("group", describeConfigs(groupResource, g, "consumer.session.timeout.ms"))
	p.try("group", validated(alterIncrementally(groupResource, g, "consumer.session.timeout.ms=50000")))
	p.try("all offsets", fetchOffsets(g, topic{}))
	for _, t := range topics {
		p.try("offset", fetchOffsets(g, t, 0))
		p.try("offset", deleteOffsets(g, t, 0))
		p.try("offset", commit(g, "", -1, t, 0, 0))
	}
}

func tryNewerGroups(p *player, consumers, sharers string, topics []topic) {
	p.try("with a member", describeConsumers(consumers))
	p.try("with a member", &kmsg.ShareGroupDescribeRequest{GroupIDs: []string{sharers}, IncludeAuthorizedOperations: true})
	p.try("all offsets", describeShareOffsets(sharers))
	reader := p.sharer(sharers, "reader", topics[0]) // the one that the group has been assigned
	p.try("share", reader.fetch(0, 0))
	p.try("share", reader.acknowledge(-1, acks(99, 99, accept)))
	for _, t := range topics {
		// A member that the group does not have gets past the authorizer, and changes nothing.
		p.try("stranger", (&consumer{player: p, group: consumers, id: p.name("stranger"), epoch: 9}).request(t.name))
		s := p.sharer(sharers, "stranger", t)
		p.try("stranger", edited(s.heartbeat(0), func(r *kmsg.ShareGroupHeartbeatRequest) { r.MemberEpoch = 9 }))
		p.try("offset", describeShareOffsets(sharers, t))
		p.try("offset", alterShareOffsets(sharers, t, 0, 0))
		p.try("offset", deleteShareOffsets(sharers, t))
	}
}

// tryTransaction is a producer whose id is nobody's, which gets past the authorizer and changes nothing.
func tryTransaction(p *player, id, group string, topics []topic) {
	x := &transactor{player: p, name: id, producer: producer{1 << 50, 0}}
	if p.version(kmsg.FindCoordinator) >= 1 {
		p.try("transaction", &kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKey: id, CoordinatorKeys: []string{id}})
	}
	p.try("transaction", x.describe())
	p.try("transaction", x.addGroup(group))
	for _, t := range topics {
		p.try("transaction", x.add(t, 0))
		p.try("transaction", x.commit(group, t, 0))
		p.try("transaction", edited(produce(t, 0, p.batch(1).from(x.producer, 0).flag(transactional).bytes()), func(r *kmsg.ProduceRequest) { r.TransactionID = &id }))
	}
	p.try("two topics", edited(x.add(topics[0], 0).(*kmsg.AddPartitionsToTxnRequest), func(r *kmsg.AddPartitionsToTxnRequest) {
		r.Topics = append(r.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topics[2].name, Partitions: []int32{0}})
	}))
	p.try("transaction", &kmsg.EndTxnRequest{TransactionalID: id, ProducerID: x.id})
	p.try("transaction", initProducer(new(id+"-new"), 60_000, newProducer))
}

// expectBothDecisions requires that the rules that were drawn had Kafka both allow and refuse each API.
func expectBothDecisions(t *testing.T, versions versionTable, kafka transcripts) {
	// These leave out what the client may not see, and refuse nothing.
	filtering := []kmsg.Key{kmsg.ListGroups, kmsg.ListTransactions, kmsg.DescribeCluster}
	undecided := []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}
	allowed, refused := map[kmsg.Key]int{}, map[kmsg.Key]int{}
	for round, steps := range kafka {
		for _, s := range steps {
			if !strings.HasPrefix(round, "decisions") {
				break
			}
			if slices.ContainsFunc(slices.Collect(maps.Values(s.Fields)), func(v string) bool { return strings.HasSuffix(v, "AUTHORIZATION_FAILED") }) {
				refused[kmsg.Key(s.Key)]++
			} else {
				allowed[kmsg.Key(s.Key)]++
			}
		}
	}
	for number := range versions {
		if key := kmsg.Key(number); !slices.Contains(undecided, key) && (allowed[key] == 0 || refused[key] == 0 && !slices.Contains(filtering, key)) {
			t.Errorf("%s was allowed %d times and refused %d times", key.Name(), allowed[key], refused[key])
		}
	}
}
