package kafkaproto

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// api is one row of the handler table.
type api struct {
	key      kmsg.Key
	min, max int16
	// handle is nil for Produce, which is served in two stages.
	handle func(*session, context.Context, kmsg.Request) kmsg.Response
	// parks marks a request that waits for as long as its client chooses.
	parks bool
}

func (a *api) serves(version int16) bool { return a.min <= version && version <= a.max }

// apiTable is indexed by key.
type apiTable []*api

func (t apiTable) find(key kmsg.Key) *api {
	if key < 0 || int(key) >= len(t) {
		return nil
	}
	return t[key]
}

// newAPITable lists all that is served. ApiVersions is answered from it, and a
// test holds docs/kafka-support.md to it.
func newAPITable() apiTable {
	rows := []*api{
		// Versions 0 to 2 are refused, but librdkafka compresses only if they are listed.
		{key: kmsg.Produce, min: 0, max: 13},
		parking(row(4, 18, (*session).fetch)),
		row(1, 11, (*session).listOffsets),
		row(0, 13, (*session).metadata),
		row(2, 4, (*session).offsetForLeaderEpoch),
		row(0, 5, (*session).initProducerID),
		row(0, 4, (*session).apiVersions),
		row(0, 1, (*session).saslHandshake),
		row(0, 2, (*session).saslAuthenticate),

		row(0, 6, (*session).findCoordinator),
		parking(row(0, 9, (*session).joinGroup)),
		parking(row(0, 5, (*session).syncGroup)),
		row(0, 4, (*session).heartbeat),
		row(0, 5, (*session).leaveGroup),
		row(0, 1, (*session).consumerGroupHeartbeat),
		row(0, 1, (*session).consumerGroupDescribe),
		row(2, 9, (*session).offsetCommit),
		row(1, 9, (*session).offsetFetch),
		row(0, 6, (*session).describeGroups),
		row(0, 5, (*session).listGroups),
		row(0, 2, (*session).deleteGroups),
		row(0, 0, (*session).offsetDelete),

		// Version 0 of the first four was an early access that Kafka has withdrawn.
		row(1, 1, (*session).shareGroupHeartbeat),
		row(1, 1, (*session).shareGroupDescribe),
		parking(row(1, 2, (*session).shareFetch)),
		row(1, 2, (*session).shareAcknowledge),
		row(0, 1, (*session).describeShareGroupOffsets),
		row(0, 0, (*session).alterShareGroupOffsets),
		row(0, 0, (*session).deleteShareGroupOffsets),

		row(0, 3, (*session).addPartitionsToTxn),
		row(0, 4, (*session).addOffsetsToTxn),
		row(0, 5, (*session).txnOffsetCommit),
		row(0, 5, (*session).endTxn),
		row(1, 1, (*session).writeTxnMarkers),
		row(0, 0, (*session).describeProducers),
		row(0, 0, (*session).describeTransactions),
		row(0, 2, (*session).listTransactions),

		row(2, 7, (*session).createTopics),
		row(1, 6, (*session).deleteTopics),
		row(0, 3, (*session).createPartitions),
		row(0, 2, (*session).deleteRecords),
		row(1, 4, (*session).describeConfigs),
		row(0, 2, (*session).alterConfigs),
		row(0, 1, (*session).incrementalAlterConfigs),
		row(0, 2, (*session).describeCluster),
		row(0, 2, (*session).electLeaders),
		row(0, 1, (*session).alterPartitionReassignments),
		row(0, 0, (*session).listPartitionReassignments),
		row(0, 1, (*session).listConfigResources),
		row(0, 0, (*session).describeTopicPartitions),
		row(1, 4, (*session).describeLogDirs),
		row(0, 2, (*session).updateFeatures),

		row(1, 3, (*session).describeACLs),
		row(1, 3, (*session).createACLs),
		row(1, 3, (*session).deleteACLs),
		row(0, 0, (*session).describeUserSCRAMCredentials),
		row(0, 0, (*session).alterUserSCRAMCredentials),
		row(0, 1, (*session).describeClientQuotas),
		row(0, 1, (*session).alterClientQuotas),
	}
	table := make(apiTable, kmsg.MaxKey+1)
	for _, a := range rows {
		table[a.key] = a
	}
	return table
}

// row takes an API's key from the type of its handler's request.
func row[R kmsg.Request](minVersion, maxVersion int16, handle func(*session, context.Context, R) kmsg.Response) *api {
	var none R
	return &api{
		key: kmsg.Key(none.Key()),
		min: minVersion,
		max: maxVersion,
		handle: func(s *session, ctx context.Context, req kmsg.Request) kmsg.Response {
			return handle(s, ctx, req.(R))
		},
	}
}

func parking(a *api) *api {
	a.parks = true
	return a
}
