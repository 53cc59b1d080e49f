package proxy

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// offsetFetch takes many groups from version 8.
func (c *call) offsetFetch(req *kmsg.OffsetFetchRequest) error {
	if req.Version < 8 {
		return c.toOwner(req.Group)
	}
	return byKeys(c, &req.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group },
		func(into, from *kmsg.OffsetFetchResponse) { into.Groups = append(into.Groups, from.Groups...) })
}

func (c *call) describeGroups(req *kmsg.DescribeGroupsRequest) error {
	return byKeys(c, &req.Groups, itself, func(into, from *kmsg.DescribeGroupsResponse) { into.Groups = append(into.Groups, from.Groups...) })
}

func (c *call) deleteGroups(req *kmsg.DeleteGroupsRequest) error {
	return byKeys(c, &req.Groups, itself, func(into, from *kmsg.DeleteGroupsResponse) { into.Groups = append(into.Groups, from.Groups...) })
}

func (c *call) consumerGroupDescribe(req *kmsg.ConsumerGroupDescribeRequest) error {
	return byKeys(c, &req.Groups, itself, func(into, from *kmsg.ConsumerGroupDescribeResponse) {
		into.Groups = append(into.Groups, from.Groups...)
	})
}

func (c *call) shareGroupDescribe(req *kmsg.ShareGroupDescribeRequest) error {
	return byKeys(c, &req.GroupIDs, itself, func(into, from *kmsg.ShareGroupDescribeResponse) {
		into.Groups = append(into.Groups, from.Groups...)
	})
}

func (c *call) describeShareGroupOffsets(req *kmsg.DescribeShareGroupOffsetsRequest) error {
	return byKeys(c, &req.Groups, func(g kmsg.DescribeShareGroupOffsetsRequestGroup) string { return g.GroupID },
		func(into, from *kmsg.DescribeShareGroupOffsetsResponse) {
			into.Groups = append(into.Groups, from.Groups...)
		})
}

func (c *call) describeTransactions(req *kmsg.DescribeTransactionsRequest) error {
	return byKeys(c, &req.TransactionalIDs, itself, func(into, from *kmsg.DescribeTransactionsResponse) {
		into.TransactionStates = append(into.TransactionStates, from.TransactionStates...)
	})
}

// listGroups and listTransactions fail with the codes that a gateway does, which clients retry.
func (c *call) listGroups(*kmsg.ListGroupsRequest) error {
	return toAll(c, func(into, from *kmsg.ListGroupsResponse) {
		into.ErrorCode, into.Groups = cmp.Or(into.ErrorCode, from.ErrorCode), append(into.Groups, from.Groups...)
	}, func(resp *kmsg.ListGroupsResponse) { resp.ErrorCode = kerr.CoordinatorNotAvailable.Code })
}

func (c *call) listTransactions(*kmsg.ListTransactionsRequest) error {
	return toAll(c, func(into, from *kmsg.ListTransactionsResponse) {
		into.ErrorCode, into.TransactionStates = cmp.Or(into.ErrorCode, from.ErrorCode), append(into.TransactionStates, from.TransactionStates...)
	}, func(resp *kmsg.ListTransactionsResponse) { resp.ErrorCode = kerr.CoordinatorLoadInProgress.Code })
}
