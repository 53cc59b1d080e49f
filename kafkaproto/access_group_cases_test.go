package kafkaproto

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
)

func groupCases() map[kmsg.Key][]accessCase {
	member, describe := []need{onGroup(auth.Read)}, onGroup(auth.Describe)
	find := func(version int16, kind int8, key string) func(*estate) kmsg.Request {
		return always(&kmsg.FindCoordinatorRequest{Version: version, CoordinatorType: kind, CoordinatorKey: key, CoordinatorKeys: []string{key}})
	}
	fetchOffsets := func(version int16, named bool) func(*estate) kmsg.Request {
		return func(e *estate) kmsg.Request {
			req := &kmsg.OffsetFetchRequest{Version: version, Group: e.commit().idle, Groups: []kmsg.OffsetFetchRequestGroup{{Group: e.idle, MemberEpoch: -1}}}
			if named {
				req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: e.name(), Partitions: []int32{0}}}
				req.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: e.name(), Partitions: []int32{0}}}
			}
			return req
		}
	}
	return map[kmsg.Key][]accessCase{
		kmsg.FindCoordinator: {
			{needs: []need{describe}, request: find(3, groupKey, "victim-classic")},
			{needs: []need{onTxn(auth.Describe)}, request: find(6, transactionKey, "victim-txn")},
			{needs: []need{onCluster(auth.ClusterAction)}, request: find(6, shareKey, "g:AAAAAAAAAAAAAAAAAAAAAA:0")},
		},
		kmsg.JoinGroup: {{needs: member, abroad: kerr.UnknownMemberID, request: func(e *estate) kmsg.Request { return e.joinClassic().joinRequest() }}},
		kmsg.SyncGroup: {{needs: member, abroad: kerr.UnknownMemberID, request: func(e *estate) kmsg.Request { return e.joinClassic().syncRequest() }}},
		kmsg.Heartbeat: {{needs: member, abroad: kerr.UnknownMemberID, request: func(e *estate) kmsg.Request {
			e.joinClassic()
			return &kmsg.HeartbeatRequest{Version: 4, Group: e.classic, MemberID: e.member, Generation: e.generation}
		}}},
		kmsg.LeaveGroup: {{needs: member, abroad: kerr.UnknownMemberID, request: func(e *estate) kmsg.Request {
			e.joinClassic()
			return &kmsg.LeaveGroupRequest{Version: 5, Group: e.classic, Members: []kmsg.LeaveGroupRequestMember{{MemberID: e.member}}}
		}}},
		kmsg.ConsumerGroupHeartbeat: {{needs: []need{member[0], onTopic(auth.Describe)}, request: func(e *estate) kmsg.Request {
			return e.consumerBeat(e.fresh("member"))
		}}},
		kmsg.ConsumerGroupDescribe: {{needs: []need{describe, onTopic(auth.Describe)}, abroad: kerr.GroupIDNotFound, shows: "victim-orders", request: func(e *estate) kmsg.Request {
			e.admin.succeed(e.consumerBeat("first"))
			return &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{e.consumers}}
		}}},
		kmsg.DescribeGroups: {{needs: []need{describe}, abroad: kerr.GroupIDNotFound, shows: "victim-metadata", request: func(e *estate) kmsg.Request {
			return &kmsg.DescribeGroupsRequest{Version: 6, Groups: []string{e.joinClassic().classic}}
		}}},
		kmsg.ListGroups: {{
			needs: []need{describe.or(auth.Describe, auth.NamespaceKind).toList()}, shows: "victim-sharers", request: always(&kmsg.ListGroupsRequest{Version: 5}),
		}},
		kmsg.DeleteGroups: {{needs: []need{onGroup(auth.Delete)}, abroad: kerr.GroupIDNotFound, audited: true, request: func(e *estate) kmsg.Request {
			return &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{e.commit().idle}}
		}}},
		kmsg.OffsetCommit: {{needs: []need{member[0], onTopic(auth.Read)}, abroad: kerr.UnknownTopicOrPartition, audited: true, request: func(e *estate) kmsg.Request {
			return e.commitRequest()
		}}},
		kmsg.OffsetFetch: {
			{needs: []need{describe, onTopic(auth.Describe)}, request: fetchOffsets(1, true)},
			{needs: []need{describe, onTopic(auth.Describe)}, request: fetchOffsets(9, true)},
			{needs: []need{describe, onTopic(auth.Describe).toList()}, shows: "victim-orders", request: fetchOffsets(9, false)},
		},
		kmsg.OffsetDelete: {{needs: []need{onGroup(auth.Delete), onTopic(auth.Read)}, abroad: kerr.GroupIDNotFound, audited: true, request: func(e *estate) kmsg.Request {
			return &kmsg.OffsetDeleteRequest{Group: e.commit().idle, Topics: []kmsg.OffsetDeleteRequestTopic{{
				Topic: e.name(), Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}},
			}}}
		}}},
	}
}

func shareCases() map[kmsg.Key][]accessCase {
	consumes, describe := []need{onGroup(auth.Read), onTopic(auth.Read)}, onGroup(auth.Describe)
	describeOffsets := func(topics ...kmsg.DescribeShareGroupOffsetsRequestGroupTopic) func(*estate) kmsg.Request {
		return func(e *estate) kmsg.Request {
			return &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: e.moveShare().idleSharers, Topics: topics}}}
		}
	}
	return map[kmsg.Key][]accessCase{
		kmsg.ShareGroupHeartbeat: {{needs: []need{consumes[0], onTopic(auth.Describe)}, request: func(e *estate) kmsg.Request { return e.shareBeat(e.fresh("member")) }}},
		kmsg.ShareGroupDescribe: {{needs: []need{describe, onTopic(auth.Describe)}, abroad: kerr.GroupIDNotFound, shows: "victim-orders", request: func(e *estate) kmsg.Request {
			return &kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: []string{e.joinSharers().sharers}}
		}}},
		kmsg.ShareFetch: {{
			needs: consumes, abroad: kerr.UnknownTopicID, shows: "victim-work",
			request: func(e *estate) kmsg.Request {
				e.admin.succeed(e.joinSharers().shareFetch("first", openingEpoch)) // from when the group gets what is written
				e.write("work")
				return e.shareFetch("", openingEpoch)
			},
			prelude: func(e *estate, _ *testConn, req kmsg.Request) { *req.(*kmsg.ShareFetchRequest).MemberID = e.fresh("m") },
		}},
		kmsg.ShareAcknowledge: {{
			needs: consumes, abroad: kerr.UnknownTopicID,
			request: func(e *estate) kmsg.Request {
				return &kmsg.ShareAcknowledgeRequest{Version: 2, GroupID: &e.joinSharers().sharers, MemberID: new(""), ShareSessionEpoch: 1, Topics: []kmsg.ShareAcknowledgeRequestTopic{{
					TopicID: e.topic.ID, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{}},
				}}}
			},
			prelude: func(e *estate, conn *testConn, req kmsg.Request) {
				member := req.(*kmsg.ShareAcknowledgeRequest).MemberID
				*member = e.fresh("m")
				call[kmsg.Response](conn, e.shareFetch(*member, openingEpoch))
			},
		}},
		kmsg.DescribeShareGroupOffsets: {
			{needs: []need{describe, onTopic(auth.Describe).toList()}, shows: "victim-orders", request: describeOffsets()},
			{needs: []need{describe, onTopic(auth.Describe)}, request: describeOffsets(kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: "victim-orders", Partitions: []int32{0}})},
		},
		kmsg.AlterShareGroupOffsets: {{needs: consumes, abroad: kerr.UnknownTopicOrPartition, audited: true, request: func(e *estate) kmsg.Request {
			return e.moveShare().moveShareRequest(2)
		}}},
		kmsg.DeleteShareGroupOffsets: {{needs: []need{onGroup(auth.Delete), consumes[1]}, abroad: kerr.GroupIDNotFound, audited: true, request: func(e *estate) kmsg.Request {
			return &kmsg.DeleteShareGroupOffsetsRequest{GroupID: e.moveShare().idleSharers, Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: e.name()}}}
		}}},
	}
}

func txnCases() map[kmsg.Key][]accessCase {
	owns := onTxn(auth.Write)
	return map[kmsg.Key][]accessCase{
		kmsg.InitProducerID: {
			{needs: []need{onCluster(auth.IdempotentWrite).or(auth.Write, auth.TopicKind)}, request: always(initRequest(nil))},
			{needs: []need{owns}, request: func(e *estate) kmsg.Request {
				e.begin()
				return initRequest(&e.txn)
			}},
		},
		kmsg.AddPartitionsToTxn: {{needs: []need{owns, onTopic(auth.Write)}, abroad: kerr.UnknownTopicOrPartition, request: func(e *estate) kmsg.Request {
			p := e.begin()
			return &kmsg.AddPartitionsToTxnRequest{Version: 3, TransactionalID: e.txn, ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{
				Topic: e.topicNamed("growing").Name.Name, Partitions: []int32{0},
			}}}
		}}},
		kmsg.AddOffsetsToTxn: {{needs: []need{owns, onGroup(auth.Read)}, abroad: kerr.InvalidProducerIDMapping, request: func(e *estate) kmsg.Request {
			p := e.begin()
			return &kmsg.AddOffsetsToTxnRequest{Version: 4, TransactionalID: e.txn, ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch, Group: e.idle}
		}}},
		kmsg.TxnOffsetCommit: {{needs: []need{owns, onGroup(auth.Read), onTopic(auth.Read)}, abroad: kerr.UnknownTopicOrPartition, request: func(e *estate) kmsg.Request {
			p := e.commit().begin()
			return &kmsg.TxnOffsetCommitRequest{
				Version: 5, TransactionalID: e.txn, ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch, Group: e.idle, Generation: -1,
				Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: e.name(), Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{}}}},
			}
		}}},
		kmsg.EndTxn: {{needs: []need{owns}, abroad: kerr.InvalidProducerIDMapping, request: func(e *estate) kmsg.Request {
			p := e.begin()
			return &kmsg.EndTxnRequest{Version: 5, TransactionalID: e.txn, ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch, Commit: true}
		}}},
		kmsg.WriteTxnMarkers: {{
			needs: []need{onCluster(auth.Alter).or(auth.ClusterAction, auth.NamespaceKind)}, abroad: kerr.UnknownTopicOrPartition, audited: true,
			request: func(e *estate) kmsg.Request {
				p := e.begin()
				return &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
					ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: e.name(), Partitions: []int32{0}}},
				}}}
			},
		}},
		kmsg.DescribeProducers: {{needs: []need{onTopic(auth.Read)}, abroad: kerr.UnknownTopicOrPartition, request: func(e *estate) kmsg.Request {
			return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: e.name(), Partitions: []int32{0}}}}
		}}},
		kmsg.DescribeTransactions: {{
			needs: []need{onTxn(auth.Describe), onTopic(auth.Describe).toList()}, abroad: kerr.TransactionalIDNotFound, shows: "victim-orders",
			request: func(e *estate) kmsg.Request {
				e.begin()
				return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{e.txn}}
			},
		}},
		kmsg.ListTransactions: {{
			needs: []need{onTxn(auth.Describe).toList()}, shows: "victim-txn", request: always(&kmsg.ListTransactionsRequest{Version: 2, DurationFilterMillis: -1}),
		}},
	}
}
