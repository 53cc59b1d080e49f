package proxy

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// route sends a request on its way, and sets its call's finish unless it has answered it.
type route func(*call) error

// newRoutes says where each API goes. A test holds it to the gateway's table of handlers.
func newRoutes() map[kmsg.Key]route {
	routes := map[kmsg.Key]route{}

	// The proxy's own.
	add(routes, (*call).apiVersions)
	add(routes, (*call).saslHandshake)
	add(routes, (*call).saslAuthenticate)

	// Split by partition.
	add(routes, (*call).produce)
	add(routes, (*call).fetch)
	add(routes, (*call).shareFetch)
	add(routes, (*call).shareAcknowledge)
	add(routes, (*call).listOffsets)
	add(routes, (*call).offsetForLeaderEpoch)
	add(routes, (*call).deleteRecords)
	add(routes, (*call).describeProducers)
	add(routes, (*call).writeTxnMarkers)

	// To the coordinator of one group or transaction.
	keyed(routes, func(r *kmsg.JoinGroupRequest) string { return r.Group })
	keyed(routes, func(r *kmsg.SyncGroupRequest) string { return r.Group })
	keyed(routes, func(r *kmsg.HeartbeatRequest) string { return r.Group })
	keyed(routes, func(r *kmsg.LeaveGroupRequest) string { return r.Group })
	keyed(routes, func(r *kmsg.ConsumerGroupHeartbeatRequest) string { return r.Group })
	keyed(routes, func(r *kmsg.OffsetCommitRequest) string { return r.Group })
	keyed(routes, func(r *kmsg.OffsetDeleteRequest) string { return r.Group })
	keyed(routes, func(r *kmsg.TxnOffsetCommitRequest) string { return r.Group })
	keyed(routes, func(r *kmsg.ShareGroupHeartbeatRequest) string { return r.GroupID })
	keyed(routes, func(r *kmsg.AlterShareGroupOffsetsRequest) string { return r.GroupID })
	keyed(routes, func(r *kmsg.DeleteShareGroupOffsetsRequest) string { return r.GroupID })
	keyed(routes, func(r *kmsg.AddPartitionsToTxnRequest) string { return r.TransactionalID })
	keyed(routes, func(r *kmsg.AddOffsetsToTxnRequest) string { return r.TransactionalID })
	keyed(routes, func(r *kmsg.EndTxnRequest) string { return r.TransactionalID })
	add(routes, (*call).initProducerID)

	// Split by group or transaction.
	add(routes, (*call).offsetFetch)
	add(routes, (*call).describeGroups)
	add(routes, (*call).deleteGroups)
	add(routes, (*call).consumerGroupDescribe)
	add(routes, (*call).shareGroupDescribe)
	add(routes, (*call).describeShareGroupOffsets)
	add(routes, (*call).describeTransactions)

	// To every gateway.
	add(routes, (*call).listGroups)
	add(routes, (*call).listTransactions)
	add(routes, (*call).describeLogDirs)

	for _, key := range []kmsg.Key{
		kmsg.Metadata, kmsg.FindCoordinator, kmsg.DescribeCluster, kmsg.DescribeTopicPartitions, kmsg.UpdateFeatures,
		kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions,
		kmsg.DescribeConfigs, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs, kmsg.ListConfigResources,
		kmsg.ElectLeaders, kmsg.AlterPartitionAssignments, kmsg.ListPartitionReassignments,
		kmsg.DescribeACLs, kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.DescribeClientQuotas, kmsg.AlterClientQuotas,
		kmsg.DescribeUserSCRAMCredentials, kmsg.AlterUserSCRAMCredentials,
	} {
		routes[key] = (*call).toAny
	}
	return routes
}

// add takes an API's key from the type of its request.
func add[R kmsg.Request](routes map[kmsg.Key]route, send func(*call, R) error) {
	var none R
	routes[kmsg.Key(none.Key())] = func(c *call) error { return send(c, c.Body.(R)) }
}

func keyed[R kmsg.Request](routes map[kmsg.Key]route, key func(R) string) {
	add(routes, func(c *call, req R) error { return c.toOwner(key(req)) })
}

func (c *call) toAny() error {
	l, err := c.anyLink()
	if err == nil {
		c.forward(l)
	}
	return err
}

func (c *call) toOwner(key string) error {
	l, err := c.ownerOfKey(key)
	if err == nil {
		c.forward(l)
	}
	return err
}

func (c *call) initProducerID(req *kmsg.InitProducerIDRequest) error {
	if req.TransactionalID == nil {
		return c.toAny()
	}
	return c.toOwner(*req.TransactionalID)
}
