package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const timeout = 15_000

func newTopic(name string, partitions int32, configs ...string) kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for _, config := range configs {
		c := parseChange(config)
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: c.Name, Value: c.Value})
	}
	return t
}

func createTopics(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: timeout}
}

func deleteTopics(names ...string) *kmsg.DeleteTopicsRequest {
	req := &kmsg.DeleteTopicsRequest{TopicNames: names, TimeoutMillis: timeout}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	return req
}

func createPartitions(name string, count int32, assignment ...[]int32) *kmsg.CreatePartitionsRequest {
	t := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: count}
	for _, replicas := range assignment {
		t.Assignment = append(t.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{t}, TimeoutMillis: timeout}
}

func metadata(create bool, names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{AllowAutoTopicCreation: create}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

// edited returns v after edit.
func edited[T any](v T, edit func(T)) T {
	edit(v)
	return v
}

func playTopics(p *player) {
	playCreation(p)
	t, none := p.learn("t"), p.missing()
	playMetadata(p, t, none)

	p.ask("grow", createPartitions(t.name, 4))
	p.ask("grow with an assignment", createPartitions(t.name, 5, []int32{1}))
	p.ask("only validate", edited(createPartitions(t.name, 9), func(r *kmsg.CreatePartitionsRequest) { r.ValidateOnly = true }))
	p.ask("same size", createPartitions(t.name, 5))
	p.ask("shrink", createPartitions(t.name, 1))
	p.ask("short assignment", createPartitions(t.name, 7, []int32{1}))
	p.ask("missing", createPartitions(none.name, 2))
	p.ask("twice", edited(createPartitions(t.name, 6), func(r *kmsg.CreatePartitionsRequest) { r.Topics = append(r.Topics, r.Topics[0]) }))
	p.ask("grown", metadata(false, t.name))

	byID := func(topics ...kmsg.DeleteTopicsRequestTopic) kmsg.Request {
		return &kmsg.DeleteTopicsRequest{Topics: topics, TimeoutMillis: timeout}
	}
	p.ask("missing", deleteTopics(none.name, p.name("bad name")))
	p.ask("twice", deleteTopics(t.name, t.name))
	p.ask("nothing", deleteTopics())
	p.askFrom(6, "unknown id", byID(kmsg.DeleteTopicsRequestTopic{TopicID: none.id}))
	p.askFrom(6, "name and id", byID(kmsg.DeleteTopicsRequestTopic{Topic: &t.name, TopicID: t.id}))
	p.askFrom(6, "neither name nor id", byID(kmsg.DeleteTopicsRequestTopic{}))
	p.askFrom(6, "by id", byID(kmsg.DeleteTopicsRequestTopic{TopicID: p.learn("assigned").id}))
	p.ask("by name", deleteTopics(t.name))
	p.ask("again", deleteTopics(t.name))
	p.askFrom(4, "deleted", metadata(false, t.name))
}

func playCreation(p *player) {
	assigned := func(short string, broker int32, partitions ...int32) kmsg.CreateTopicsRequestTopic {
		t := kmsg.CreateTopicsRequestTopic{Topic: p.name(short), NumPartitions: -1, ReplicationFactor: -1}
		for _, i := range partitions {
			t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: i, Replicas: []int32{broker}})
		}
		return t
	}
	copies := func(short string, n int16) kmsg.CreateTopicsRequestTopic {
		return kmsg.CreateTopicsRequestTopic{Topic: p.name(short), NumPartitions: 1, ReplicationFactor: n}
	}
	validate := func(topics ...kmsg.CreateTopicsRequestTopic) kmsg.Request {
		return edited(createTopics(topics...), func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = true })
	}
	both := assigned("both", 1, 0)
	both.NumPartitions = 1
	p.ask("new", createTopics(newTopic(p.name("t"), 3, "retention.ms=86400000"), assigned("assigned", 1, 1, 0)))
	p.ask("exists", createTopics(newTopic(p.name("t"), 1)))
	p.ask("only validate", validate(newTopic(p.name("missing"), 2), newTopic(p.name("t"), 1)))
	p.askFrom(4, "defaults", validate(assigned("defaults", 1)))
	p.ask("invalid", createTopics(
		newTopic(p.name("bad name"), 1), newTopic("", 1), newTopic("..", 1), newTopic(p.name(strings.Repeat("n", 250)), 1),
		newTopic(p.name("none"), 0), newTopic(p.name("negative"), -2), copies("no-copies", 0), both, assigned("gap", 1, 0, 2),
		newTopic(p.name("unknown-config"), 1, "a=b"), newTopic(p.name("bad-config"), 1, "retention.ms=x"), newTopic(p.name("null-config"), 1, "retention.ms"),
	))
	p.ask("twice", createTopics(newTopic(p.name("twice"), 1), newTopic(p.name("twice"), 2)))
	p.ask("more replicas than brokers", validate(copies("copies", 3)))
	p.ask("unknown broker", validate(assigned("elsewhere", 9, 0)))
	p.create("dot.ted", 1)
	p.ask("dot and underscore", validate(newTopic(p.name("dot_ted"), 1)))
}

func playMetadata(p *player, t, none topic) {
	byID := func(id [16]byte) kmsg.Request {
		return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: id}}}
	}
	p.ask("named", metadata(false, t.name, t.name))
	p.ask("all", metadata(false))
	p.ask("empty list", &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	p.askFrom(4, "missing", metadata(false, none.name))
	p.ask("bad name", metadata(true, p.name("bad name")))
	p.askFrom(4, "bad name, without creation", metadata(false, p.name("bad name")))
	p.askFrom(8, "operations", edited(metadata(false, t.name), func(r *kmsg.MetadataRequest) {
		r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = true, true
	}))
	p.askFrom(12, "by id", byID(t.id))
	p.askFrom(12, "unknown id", byID(none.id))

	describe := func(limit int32, cursor *kmsg.DescribeTopicPartitionsRequestCursor, names ...string) kmsg.Request {
		req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: cursor}
		for _, name := range names {
			req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
		}
		return req
	}
	other := p.learn("assigned")
	p.ask("whole", describe(100, nil, t.name, none.name, p.name("bad name")))
	p.ask("page ends in a topic", describe(3, nil, t.name, other.name))
	p.ask("page ends with a topic", describe(2, nil, t.name, other.name))
	p.ask("next page", describe(3, &kmsg.DescribeTopicPartitionsRequestCursor{Topic: t.name, Partition: 1}, t.name, other.name))
	p.ask("cursor elsewhere", describe(3, &kmsg.DescribeTopicPartitionsRequestCursor{Topic: none.name}, t.name))
	p.ask("auto-creation", metadata(true, p.name("auto")))
}

func playCluster(p *player) {
	t, none := p.create("t", 2), p.missing()
	p.prepare(produce(t, 1, p.batch(0).bytes()))
	p.ask("versions", &kmsg.ApiVersionsRequest{ClientSoftwareName: "differential", ClientSoftwareVersion: "1.0"})
	p.askFrom(3, "bad software name", &kmsg.ApiVersionsRequest{ClientSoftwareName: "a b", ClientSoftwareVersion: "1.0"})
	p.ask("brokers", &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true, IncludeFencedBrokers: true})
	p.askFrom(1, "controllers", &kmsg.DescribeClusterRequest{EndpointType: 2})
	p.askFrom(1, "unknown endpoint", &kmsg.DescribeClusterRequest{EndpointType: 9})

	find := func(kind int8, keys ...string) kmsg.Request {
		return &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKey: keys[0], CoordinatorKeys: keys}
	}
	p.ask("group", find(0, "g", "h"))
	p.ask("unnamed group", find(0, ""))
	p.askFrom(1, "transaction", find(1, "t"))
	p.askFrom(1, "share partition", find(2, "g:AAAAAAAAAAAAAAAAAAAAAQ:0"))
	p.askFrom(6, "bad share key", find(2, "g"))
	p.askFrom(1, "unknown kind", find(9, "g"))

	p.ask("all", &kmsg.DescribeLogDirsRequest{})
	p.ask("named", &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{
		{Topic: t.name, Partitions: []int32{1, 9}}, {Topic: none.name, Partitions: []int32{0}},
	}})
	update := func(feature string, level int16) kmsg.Request {
		return &kmsg.UpdateFeaturesRequest{TimeoutMillis: timeout, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{
			{Feature: feature, MaxVersionLevel: level, UpgradeType: 1},
		}}
	}
	p.ask("same level", update("transaction.version", 2))
	p.ask("too high", update("transaction.version", 9))
	p.ask("lower, as an upgrade", update("transaction.version", 1))
	p.ask("unknown", update("no.such", 1))
	p.askFrom(1, "downgrade", edited(update("transaction.version", 1).(*kmsg.UpdateFeaturesRequest), func(r *kmsg.UpdateFeaturesRequest) {
		r.ValidateOnly, r.FeatureUpdates[0].UpgradeType = true, 2
	}))
	playPlacement(p, t, none)
}

func playPlacement(p *player, t, none topic) {
	elect := func(kind int8) kmsg.Request {
		return &kmsg.ElectLeadersRequest{ElectionType: kind, TimeoutMillis: timeout, Topics: []kmsg.ElectLeadersRequestTopic{
			{Topic: t.name, Partitions: []int32{0, 9}}, {Topic: none.name, Partitions: []int32{0}},
		}}
	}
	p.ask("preferred", elect(0))
	p.askFrom(1, "unclean", elect(1))
	p.askFrom(1, "unknown kind", elect(9))
	reassign := func(t topic, partition int32, replicas []int32) kmsg.Request {
		return &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: timeout, AllowReplicationFactorChange: true, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: t.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}}},
		}}
	}
	p.ask("to where it is", reassign(t, 0, []int32{1}))
	p.ask("cancel", reassign(t, 0, nil))
	p.ask("to nowhere", reassign(t, 0, []int32{}))
	p.ask("unknown broker", reassign(t, 0, []int32{9}))
	p.ask("broker twice", reassign(t, 0, []int32{1, 1}))
	p.ask("missing partition", reassign(t, 9, []int32{1}))
	p.ask("missing topic", reassign(none, 0, []int32{1}))
	p.ask("all", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeout})
	p.ask("named", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeout, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{
		{Topic: t.name, Partitions: []int32{0}}, {Topic: none.name, Partitions: []int32{0}},
	}})
}
